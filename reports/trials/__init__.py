"""Scores trials: the recorded facts, the verifiers, the grades and the board."""

__all__: list[str] = []
