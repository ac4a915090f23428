"""Outside entrants: who they are, their exams and seats, and their turns."""

__all__: list[str] = []
