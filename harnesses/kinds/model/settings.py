"""The settings that a setup may give its model."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

DEFAULT_OUTPUT_TOKENS = 8192
NOT_SENT = {"api", "timeout"}


class ModelSettings(BaseModel):
    """A model's settings. They are published, so none holds a header. None selects another price tier."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, gt=0, le=1)
    top_k: int | None = Field(default=None, ge=1)
    seed: int | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    thinking: bool | Literal["minimal", "low", "medium", "high", "xhigh"] | None = None
    parallel_tool_calls: bool | None = None
    cache: bool | None = None
    extra_body: dict[str, Any] | None = None
    timeout: float | None = Field(default=None, gt=0)
    """Seconds for one request. Left out, half of the turn, so that a retry fits."""
    api: Literal["chat", "responses"] | None = None
    """Which of OpenAI's two APIs. Left out, Responses at OpenAI itself and Chat Completions elsewhere."""

    def for_request(self, output_tokens: int | None) -> dict[str, Any]:
        """As pydantic-ai takes them, within the harness's limit and with its hidden retries off."""
        limits = [limit for limit in (self.max_tokens, output_tokens) if limit]
        own = self.model_dump(exclude_none=True, exclude=NOT_SENT)
        return own | {"max_tokens": min(limits, default=DEFAULT_OUTPUT_TOKENS), "max_retries": 0}


def one_spelling(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they are sent, so that "0.2" and 0.2 hash alike. Invalid ones are left alone."""
    try:
        checked = ModelSettings.model_validate(settings).model_dump(exclude_none=True)
    except ValidationError:
        return dict(settings)
    # Canonical JSON cannot hold a larger integer.
    return {
        name: str(value) if isinstance(value, int) and abs(value) >= 2**53 else value
        for name, value in checked.items()
        if value != {}
    }
