"""The errors that an entrant can meet. Each message can be shown to the user as it is."""

from canonical import Json


class EntrantError(Exception):
    """The referee is out of reach, or cannot be played on."""


class RefusedError(EntrantError):
    """The referee refused the request with an RFC 9457 problem."""

    def __init__(self, problem: Json) -> None:
        super().__init__(f"{problem.get('detail')} {problem.get('next', '')}".strip())
        self.name = str(problem.get("type")).rpartition("/")[2]
        self.detail = str(problem.get("detail"))
