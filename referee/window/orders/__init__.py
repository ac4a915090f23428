"""A run's orders: their state, their execution, and the watching of standing orders."""

__all__: list[str] = []
