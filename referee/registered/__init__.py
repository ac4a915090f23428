"""Registered tests: their files, their records, and the scheduling of their windows. `prereg` judges them."""

__all__: list[str] = []
