"""Names a failed request by what the provider said, since the HTTP status does not tell whose fault it is."""

import re
from typing import Literal, TypeAlias

from pydantic_ai import exceptions as errors
from pydantic_ai.messages import ModelResponse

Failure: TypeAlias = Literal[
    "unavailable",
    "unreachable",
    "provider_timeout",
    "rate_limited",
    "quota",
    "wrong_key",
    "unknown_model",
    "no_tools",
    "rejected",
    "context_limit",
    "malformed_output",
    "refused",
]

RAISE_CONTEXT = (
    "Raise the server's context length (Ollama: OLLAMA_CONTEXT_LENGTH; llama.cpp: --ctx-size; "
    "vLLM: --max-model-len), or use a harness with a shorter prompt."
)
SMALLEST_CONTEXT = 1024
"""A count of input tokens below this is not taken for the size of a context."""

_BY_WORDS: dict[Failure, str] = {
    "malformed_output": (
        r"error parsing tool call|failed to parse tool call|tool_use_failed|json_validate_failed"
        r"|output_parse_failed"
    ),
    "no_tools": (
        r"support tool use|does not support tools|requires --jinja|--enable-auto-tool-choice"
        r"|unsupported param: tools|function calling is not enabled"
    ),
    "context_limit": r"exceed_context_size|context size has been exceeded|maximum context length",
    "refused": r"content (filtering|management) policy|content_policy_violation|(prompt|input) was flagged",
}
_DAILY_QUOTA = re.compile(r"per[-_ ]?day", re.IGNORECASE)
_BROKEN_OFF = re.compile(
    r'"(?:finish|stop)_reason"\s*:\s*"(?:error|abort|insufficient_system_resource|pause_turn)"'
)
# A gateway that gave up waiting does not know whether the model went on working.
_GAVE_UP = (408, 499, 504, 520, 524)


def classify(error: Exception, body: str) -> Failure:
    """`body` is the provider's reply, if one came."""
    if isinstance(error, TimeoutError | errors.ModelTimeoutError | errors.ModelRequestTimeout):
        return "provider_timeout"
    # A reply with choices holds the model's own words, which must not choose the failure's name.
    said = str(error) if isinstance(error, errors.ModelHTTPError) else "" if '"choices"' in body else body
    for failure, words in _BY_WORDS.items():
        if re.search(words, said, re.IGNORECASE):
            return failure
    if isinstance(error, errors.ModelContextWindowExceededError):
        return "context_limit"
    limited = isinstance(error, errors.ModelQuotaExceededError | errors.ModelRateLimitError)
    if limited and _DAILY_QUOTA.search(said):
        return "quota"  # Gemini gives a delay of seconds even for a quota that lasts all day.
    if isinstance(error, errors.ModelQuotaExceededError):
        return "quota" if retry_after(error) is None else "rate_limited"
    kinds: list[tuple[type[Exception], Failure]] = [
        (errors.ModelRateLimitError, "rate_limited"),
        (errors.ModelAuthenticationError, "wrong_key"),
        (errors.ModelNotFoundError, "unknown_model"),
        (errors.ModelRequestRejectedError, "rejected"),
        (errors.UserError, "rejected"),
        (errors.ModelConnectionError, "unreachable"),
    ]
    refused = isinstance(error, errors.ModelHTTPError) and error.status_code < 500
    otherwise: Failure = "rejected" if refused else "unavailable"
    return next((failure for kind, failure in kinds if isinstance(error, kind)), otherwise)


def failure_in(response: ModelResponse, body: str) -> tuple[Failure, str] | None:
    """The failure that a reply with HTTP status 200 stands for, if any, and its description."""
    if "MALFORMED" in str((response.provider_details or {}).get("finish_reason")):
        return "malformed_output", "the provider could not parse the model's tool call"
    if response.finish_reason == "error" or _BROKEN_OFF.search(body):
        return "unavailable", "it broke off its answer with an error"
    said = response.text or response.thinking or response.tool_calls or response.usage.output_tokens
    if not said and response.finish_reason not in ("length", "content_filter"):
        return "unavailable", "its answer was empty, with no output tokens"
    return None


def unbilled(error: Exception, body: str) -> bool:
    """Whether a failure was certainly free. A request with no clear answer may have been billed."""
    if isinstance(error, errors.ModelConnectionError) and error.phase in ("connect", "pool"):
        return True
    statuses = [getattr(error, "status_code", 0), *map(int, re.findall(r'"code"\s*:\s*(\d{3})\b', body))]
    written = classify(error, body) == "malformed_output" or "output blocked" in body.lower()
    if written or any(status in _GAVE_UP for status in statuses):
        return False
    refused = isinstance(error, errors.ModelHTTPError | errors.UserError) or '"error"' in body
    return refused and '"usage' not in body and '"choices"' not in body


def retry_after(error: Exception) -> float | None:
    if not isinstance(error, errors.ModelAPIError):
        return None
    in_body = re.search(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s", str(error.body))  # Gemini sends no header.
    return float(in_body[1]) if error.retry_after is None and in_body else error.retry_after
