"""The model providers: where their keys and addresses come from, and what they allow."""

from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, Field

from harnesses.errors import HarnessError


@dataclass(frozen=True, slots=True)
class Provider:
    """One prefix of a model's name, as in `openrouter:qwen/qwen3-32b`."""

    name: str
    key_variables: tuple[str, ...]
    url_variable: str
    default_url: str
    needs_key: bool = True
    """At its default address. A server of the operator's own may need none."""


PROVIDERS = {
    provider.name: provider
    for provider in (
        Provider("openai", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1"),
        Provider("anthropic", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"),
        Provider(
            "google",
            ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
            "GOOGLE_GEMINI_BASE_URL",
            "https://generativelanguage.googleapis.com",
        ),
        Provider(
            "openrouter", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"
        ),
        Provider("ollama", ("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://127.0.0.1:11434/v1", False),
        Provider("local", ("LOCAL_API_KEY",), "LOCAL_BASE_URL", "http://127.0.0.1:8080/v1", False),
    )
}

KEY_VARIABLES = frozenset(name for provider in PROVIDERS.values() for name in provider.key_variables)


class ProviderLimits(BaseModel):
    """What one provider allows this referee, over all its runs. None is no limit."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    concurrency: int = Field(4, ge=1, le=10_000)
    calls_per_minute: int | None = Field(None, ge=1)
    calls_per_day: int | None = Field(None, ge=1)


def split_model(model: str) -> tuple[Provider, str]:
    """The provider, and the name by which it knows the model."""
    prefix, _, name = model.partition(":")
    if prefix not in PROVIDERS or not name:
        raise HarnessError(
            f"expected a model as PROVIDER:NAME, such as openrouter:qwen/qwen3-32b, got {model[:80]!r}; "
            f"the providers are {', '.join(PROVIDERS)}"
        )
    return PROVIDERS[prefix], name
