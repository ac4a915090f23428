"""The HTTP routes for the operator, for bots' tools and for the public site."""

__all__: list[str] = []
