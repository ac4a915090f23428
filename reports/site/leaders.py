"""Who leads a board, and whether that could be luck, in words that need no statistics."""

from dataclasses import dataclass

from canonical import Json
from prereg.markets import MARKET_KINDS
from reports.boards import GROUPS, NO_VERDICT


@dataclass(frozen=True, slots=True)
class Lead:
    """The best row that has a result. It leads only if it is above holding ETH."""

    row: Json
    group: str
    leaders: int
    """How many setups are in first place. It is 0 if none is above holding ETH."""
    second: Json | None


def lead_of(board: Json) -> Lead | None:
    """Among the verified setups if any has a result, and otherwise among the self-run ones."""
    for group in GROUPS:
        if rows := [row for row in board[group] if row["mean"] is not None]:
            second = next((row for row in rows[1:] if row["place"]), None)
            return Lead(rows[0], group, len(board["leaders"][group]), second)
    return None


def by_evidence(boards: list[Json]) -> list[Json]:
    """Live boards first. Within a kind, those whose setups have results in the most windows come first."""

    def key(board: Json) -> tuple[int, int]:
        results = sum(row["mean_windows"] for group in GROUPS for row in board[group])
        return MARKET_KINDS.index(board["market_kind"]), -results

    return sorted(boards, key=key)


def is_adjusted(rows: list[Json]) -> bool:
    """Whether any place rests on another figure than the plain mean."""
    placed = (row for row in rows if row["adjusted_mean"] is not None)
    return any(abs(row["adjusted_mean"] - (row["mean"] or 0)) > 1e-6 for row in placed)


def luck(row: Json) -> tuple[str, str]:
    """A short answer to "Could it be luck?", and the reason for it. It follows `SetupStanding.words`."""
    passes = {name for name, test in row["tests"].items() if test and test["passes"]}
    if row["words"] == NO_VERDICT:
        return "No verdict.", "The season was named after it began."
    if row["mean"] is None:
        return "No result.", "None of its runs has a score that counts."
    if "after_compute" in passes:
        return "It is unlikely to be luck.", "It made money on these dates, even after its model's bill."
    if "before_compute" in passes:
        return (
            "It is unlikely to be luck.",
            "It gained on these dates, but a profit after its model's bill is not shown.",
        )
    answer = "It could be luck." if row["mean"] > 0 else "It made no gain."
    if row["windows"] < 2:
        return answer, "One window cannot show skill."
    if "picks_well" in passes:
        return answer, "Its tokens rose more than the listed ones, before costs; a profit is not shown."
    if "beats_random" in passes:
        return answer, "It wins more often than random traders, but a profit is not shown."
    if row["mean"] <= 0:
        return answer, ""
    if row["floor"] is None:
        return answer, "Only one copy of it played, so nothing shows how much its results vary by chance."
    return answer, "Its results so far are not enough to show skill."
