"""The entrants' API: signed HTTP that explains itself, on a listener of its own."""

__all__: list[str] = []
