"""Keeps the books. The `referee` command is its public face."""

import aliases

__all__ = ["__version__"]

__version__ = "0.1.0"

aliases.install(__name__)
