"""The form of documents: the type of a JSON object here, and the form that is hashed in `model`."""

from typing import Any

__all__ = ["Json"]

Json = dict[str, Any]
