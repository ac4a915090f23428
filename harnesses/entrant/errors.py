"""What can go wrong for an entrant. Each message is fit to print."""

from canonical import Json


class EntrantError(Exception):
    """The referee is out of reach, or cannot be played on."""


class RefusedError(EntrantError):
    """The referee answered with a problem."""

    def __init__(self, problem: Json) -> None:
        super().__init__(f"{problem.get('detail')} {problem.get('next', '')}".strip())
        self.name = str(problem.get("type")).rpartition("/")[2]
        self.detail = str(problem.get("detail"))
