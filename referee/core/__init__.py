"""Rules, orders, checks and books: pure, with no I/O."""

__all__: list[str] = []
