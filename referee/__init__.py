"""Keeps the books. The `referee` command is its public face."""

__all__ = ["__version__"]

__version__ = "0.1.0"
