"""The `model` kind: prompts, tools and a provider, on pydantic-ai."""

from harnesses.kinds.model.runner import ModelRunner, UnreachableError

__all__ = ["ModelRunner", "UnreachableError"]
