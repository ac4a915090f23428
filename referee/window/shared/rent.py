"""What a bot keeps between the visits of a trial with deals, where its notes may cost rent."""

from collections import Counter

from canonical import Json
from referee.store.tables import DealEventRow


def rent_is_paid(rent: Json, events: list[DealEventRow], party: str, written_in: int, turn: int) -> bool:
    """Whether `party` gave the rent in every turn from the one that wrote its notes to the last."""
    given: Counter[int] = Counter()
    for row in events:
        if (row.event, row.party, row.other) == ("given", party, rent["to"]):
            given[row.turn] += row.wei or 0
    return all(given[night] >= int(rent["wei"]) for night in range(max(written_in, 1), turn))


def without_its_past(shared: Json) -> Json:
    """Its events and its own offers repeat text that it wrote, so they would serve it as free notes."""
    return shared | {
        "events": [],
        "offers": [one for one in shared["offers"] if one["maker"] != shared["you"]],
    }
