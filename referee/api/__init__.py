"""The HTTP surfaces: each parses a request and answers it."""

__all__: list[str] = []
