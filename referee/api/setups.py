"""The operator's operations on setups: sitting the exam, and renaming a model."""

from canonical import Json
from prereg.records import iso
from referee.core.errors import InputError
from referee.core.replies import ExamSitting, ModelAlias
from referee.core.text import clean, suggestion
from referee.daemon import Referee
from referee.exam import exam_plan, sit
from referee.plan import Plan
from referee.store.tables import SetupRow


async def exam(referee: Referee, plan: Json, entry: int) -> ExamSitting:
    """Have one of a plan's entries sit the exam on the plan's network. Answers when it is over."""
    whole = Plan.from_json(plan)
    return await sit(referee, exam_plan(whole, whole.entries[entry]))


async def alias(referee: Referee, model: str, name: str) -> ModelAlias:
    """Record the name under which boards show a model. No row changes."""
    known = sorted({row.model for row in await referee.store.select(SetupRow) if row.model})
    if model not in known:
        mend = suggestion(model, known, "name it as its window file did")
        raise InputError(f"no setup has the model `{clean(model)}`; {mend}")
    if not (name := clean(name, 120)):
        raise InputError("the new name is empty")
    record = await referee.store.record("alias", model, {"name": name})
    return {"model": model, "name": name, "time": iso(record.time), "record": record.number}
