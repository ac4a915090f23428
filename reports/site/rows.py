"""What the macros of `board_parts.html` need, on any page that shows a board's rows."""

from collections import Counter

from canonical import Json
from reports.boards import GROUPS
from reports.site import leaders, rules
from reports.site.site import Site


def row_context(site: Site) -> Json:
    rows = (row for board in site.boards for group in GROUPS for row in board[group])
    setups = Counter(name for name, _ in {(row["name"], row["setup_id"]) for row in rows})
    return {
        "leaders": leaders,
        "differences": rules.differences(site),
        "shared_names": {name for name, count in setups.items() if count > 1},
    }
