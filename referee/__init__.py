"""Plays windows, and stores and verifies their results. Its public interface is the `referee` command."""

import aliases

__all__ = ["__version__"]

__version__ = "0.1.0"

aliases.install(__name__)
