"""The menu: five entries, each with the pages that lie under it."""

MENU: dict[str, dict[str, str]] = {
    "Results": {"index": "Leaders", "seasons": "Seasons", "stats": "Every run counted"},
    "Windows": {"windows": "All windows", "compare": "Compare two runs"},
    "Setups": {"setups": "All setups", "trials": "Trials", "exams": "Exams"},
    "Tests": {"tests": "Registered tests"},
    "Method": {"method": "How it works", "rules": "Rules", "data": "Data"},
}
"""An entry leads to its first page."""

_FOLDERS = {"boards": "index", "missing": "index", "harnesses": "setups"}


def entry_of(path: str) -> str:
    """The entry that a page lies under. What is not listed, such as a run, lies under Windows."""
    top = path.partition("/")[0].removesuffix(".html")
    return next((entry for entry, pages in MENU.items() if _FOLDERS.get(top, top) in pages), "Windows")
