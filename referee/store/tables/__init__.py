"""The tables of facts about windows and runs. Rows are appended and never changed. Times are UTC."""

# mypy: implicit-reexport
from referee.store.rows import Row
from referee.store.tables.books import FillRow, LedgerRow, MarkRow, OrderEventRow, OrderRow
from referee.store.tables.deals import DealEventRow, MessageRow, OfferRow
from referee.store.tables.private import InvitationRow, PlanRow, RegistrationRow
from referee.store.tables.proofs import ProofPartRow, ProofRow
from referee.store.tables.record_log import RecordRow
from referee.store.tables.setups import HarnessFileRow, HarnessRow, SetupRow
from referee.store.tables.snapshots import SnapshotQuotesRow, SnapshotRow
from referee.store.tables.stamps import StampRow
from referee.store.tables.trials import PushRow, TrialRow
from referee.store.tables.turns import ModelCallRow, ToolCallRow, TurnRow, ViewRow, WakeRow
from referee.store.tables.windows import ClosingRow, IncidentRow, OpeningRow, RunRow, WindowRow

TABLES: tuple[type[Row], ...] = (
    *(HarnessRow, HarnessFileRow, SetupRow),
    *(PlanRow, RegistrationRow, InvitationRow),
    *(WindowRow, OpeningRow, ClosingRow, RunRow),
    *(ViewRow, WakeRow, TurnRow, ModelCallRow, ToolCallRow),
    *(OrderRow, OrderEventRow, FillRow, LedgerRow, MarkRow),
    *(MessageRow, OfferRow, DealEventRow),
    *(SnapshotRow, SnapshotQuotesRow),
    *(ProofRow, ProofPartRow, StampRow),
    *(IncidentRow, TrialRow, PushRow, RecordRow),
)
"""Every table, in the order in which exports and the documentation list them."""
