"""The model providers: where their keys and addresses come from, and what they allow."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from pydantic import Field

from canonical.model import Strict
from harnesses.errors import HarnessError


@dataclass(frozen=True, slots=True)
class Provider:
    """One prefix of a model's name, as in `openrouter:qwen/qwen3-32b`."""

    name: str
    key_variables: tuple[str, ...]
    url_variable: str
    default_url: str
    hosted: bool = True
    """False for a server of the operator's own, which has no list price and may need no key."""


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
        Provider("ollama", ("OLLAMA_API_KEY",), "OLLAMA_BASE_URL", "http://127.0.0.1:11434/v1", hosted=False),
        Provider("local", ("LOCAL_API_KEY",), "LOCAL_BASE_URL", "http://127.0.0.1:8080/v1", hosted=False),
    )
}

KEY_VARIABLES = frozenset(name for provider in PROVIDERS.values() for name in provider.key_variables)


@dataclass(frozen=True, slots=True)
class ModelEndpoint:
    """Where one model is reached. Its `repr` holds no secret."""

    provider: Provider
    name: str
    url: str = field(repr=False)
    key: str = field(repr=False)

    @property
    def model(self) -> str:
        return f"{self.provider.name}:{self.name}"

    @property
    def host(self) -> str:
        return urlsplit(self.url).netloc.rpartition("@")[2]


class ProviderLimits(Strict):
    """What one provider allows this referee, over all its runs. None is no limit."""

    concurrency: int = Field(default=4, ge=1, le=10_000)
    calls_per_minute: int | None = Field(default=None, ge=1)
    calls_per_day: int | None = Field(default=None, ge=1)


def split_model(model: str) -> tuple[Provider, str]:
    """The provider, and the name by which it knows the model."""
    prefix, _, name = model.partition(":")
    if prefix not in PROVIDERS or not name:
        raise HarnessError(
            f"expected a model as PROVIDER:NAME, such as openrouter:qwen/qwen3-32b, got {model[:80]!r}; "
            f"the providers are {', '.join(PROVIDERS)}"
        )
    return PROVIDERS[prefix], name


def find_endpoint(model: str, environment: Mapping[str, str]) -> ModelEndpoint:
    """A model's address and key, from the usual variables."""
    provider, name = split_model(model)
    url = environment.get(provider.url_variable, provider.default_url).strip().rstrip("/")
    key = next((environment[one].strip() for one in provider.key_variables if one in environment), "")
    if not _is_http(url):
        raise HarnessError(f"{provider.url_variable} must be an address such as {provider.default_url}")
    if not key and provider.hosted and url == provider.default_url:
        raise HarnessError(f"{provider.key_variables[0]} is not set; export it, or put it in a .env file")
    if not (key.isascii() and key.isprintable()):
        raise HarnessError(f"{provider.key_variables[0]} holds a character that no key has; paste it again")
    return ModelEndpoint(provider, name, url, key)


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
