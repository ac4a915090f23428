"""One turn runner for each kind of harness."""

__all__: list[str] = []
