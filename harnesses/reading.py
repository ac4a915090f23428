"""The one reader of a model's words: drops its reasoning, undoes a server's wrapping, and finds its decision.

A decision keeps its exact text, so that the referee judges the model's own numbers and keys.
"""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

DECIDE = "decide"
"""The tool that takes the decision, offered beside any others. A decision in plain text counts too."""

_TAG = r"(?:\w+:)?(?:think|thinking|thoughts?|reasoning|reflection|scratchpad|analysis|inner_monologue)"
# Open WebUI puts reasoning in `details`. Granite and Apriel end theirs with fixed words.
_OPENS = (
    rf"(?:<|&lt;)(?:{_TAG}|details)(?: [^<>\n]{{0,200}}?)?(?:>|&gt;)|\[THINK\]|◁think▷"
    r"|<\|(?:begin_of_thought|START_THINKING)\|>|<\|channel\|?>(?:analysis|thought)"
)
_CLOSES = (
    rf"(?:<|&lt;)/(?:{_TAG}|details)(?:>|&gt;)|\[/THINK\]|◁/think▷|<\|(?:end_of_thought|END_THINKING)\|>"
    r"|<channel\|>|<\|channel\|>final|assistantfinal|Here is my response:|\[BEGIN FINAL RESPONSE\]"
)
_FENCED = rf"```{_TAG}\b(?s:.*?)(?:\n```[ \t]*(?=\r?\n|\Z)|\Z)"
_OTHER_CALL = rf"<function=(?!{DECIDE}>)[\w.-]{{1,80}}>(?s:.*?)(?:</function>|\Z)"
_OBJECT_START = re.compile(r'\{\s*"')
_MARK = re.compile(
    rf"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})|(?P<whole>{_FENCED}|{_OTHER_CALL})|{_OBJECT_START.pattern}",
    re.IGNORECASE,
)
_MARKUP = re.compile(r"<[^<>\n]{1,80}>|\[[A-Z_/ ]{1,40}\]|```\w*")
_LETTER = re.compile(r"[^\W\d_]")
_MOST_MALFORMED = 200
"""Each failed parse may read the rest of the text, so the search for tags stops parsing after this many."""
_ELLIPSIS = re.compile(r"\s*(?:\.\.\.|…)")
_FENCE_OPENED = re.compile(r"```\w*\s*$")
_ARGUMENTS_START = re.compile(r'"(?:input|args)"\s*:\s*(?=\{)')
_SEPARATOR = re.compile(r"\s*[{:,]?\s*")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class ParsedAnswer:
    """What one answer of a model holds."""

    decisions: list[str]
    text: str
    """The answer's words without its reasoning."""
    unwrapped: list[str]
    """What was undone: `reasoning`, `prose`, `call_as_text`, `arguments_as_string` or `orders_as_string`."""

    @property
    def reply(self) -> str:
        """What the referee judges. With no decision, that is the words, which it will refuse."""
        return self.decisions[0] if self.decisions else self.text


def read_answer(text: str, decided: Sequence[str] = ()) -> ParsedAnswer:
    """Read an answer's text, and the arguments of its calls to `decide`."""
    said = _without_reasoning(text)
    undone = {"reasoning"} if said != text else set()
    called = [_unwrap(one, undone) for one in decided]
    found = decisions_in(said)
    if found and not called and found[0] != said.strip():
        undone.add("prose")
    written = [_unwrap(one, undone) for one in found]
    others = [one for one in written if not (called and same_decision(one, called[0]))]
    return ParsedAnswer(called + others, said, sorted(undone))


def decisions_in(text: str) -> list[str]:
    """Each decision that stands in `text`, among prose or in a code fence, as it was written."""
    found: list[str] = []
    position = sketches = 0
    mentioned = False
    while start := _OBJECT_START.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            position = getattr(error, "pos", len(text))
            # `{"orders": [...]}` only shows the format, if a fenced decision follows it.
            if not found and sketches < _MOST_MALFORMED and _ELLIPSIS.match(text, position):
                sketches += 1
                continue
            # The malformed JSON may be the real decision, and the valid JSON only a draft or a part of it.
            return found if len(found) > 1 else []
        if "orders" in value or "plan" in value or _is_call(value):
            if sketches and not _FENCE_OPENED.search(text, max(0, start.start() - 100), start.start()):
                return []
            mentioned = not found and _is_mentioned(text[: start.start()], text[position:])
            found.append(text[start.start() : position])
    return [] if mentioned else found


def same_decision(one: str, other: str) -> bool:
    return (value := parsed_json(one)) is not None and bool(value == parsed_json(other))


def arguments_as_sent(arguments: str | dict[str, Any] | None, body: str) -> str:
    """A tool call's arguments as they stood in the provider's reply, before any number became a float."""
    if not isinstance(arguments, dict):
        return arguments or "{}"
    for start in _ARGUMENTS_START.finditer(body):
        value, end = _DECODER.raw_decode(body, start.end())
        if value == arguments:
            return body[start.end() : end]
    return json.dumps(arguments)


def _is_mentioned(before: str, after: str) -> bool:
    """Whether JSON stands inside a sentence and more words follow, which may reject it."""
    lead, after = _MARKUP.sub("", before.rpartition("\n")[2]), _MARKUP.sub("", after)
    in_sentence = _LETTER.search(lead) and not lead.rstrip(" *`").endswith((":", "."))
    return bool(_LETTER.search(after if in_sentence else after.partition("\n")[0]))


def _without_reasoning(text: str) -> str:
    """All before a closing tag is reasoning if no tag opened it, and so is all after a tag that never closes.

    A tag inside a JSON object is only text, such as a token's name in the model's notes.
    """
    kept: list[str] = []
    begins = position = depth = malformed = 0
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark["opens"]:
            kept += [] if depth else [text[begins : mark.start()]]
            # A channel has no closing tag of its own, so a second one is not inside the first.
            depth = 1 if "channel" in mark[0] else depth + 1
        elif mark["closes"]:
            kept, depth, begins = kept if depth else [], max(0, depth - 1), position
        elif mark["whole"]:
            kept, begins = kept + ([] if depth else [text[begins : mark.start()]]), position
        elif malformed < _MOST_MALFORMED:
            try:
                position = _DECODER.raw_decode(text, mark.start())[1]
            except (ValueError, RecursionError):
                malformed += 1
    return "".join(kept) + ("" if depth else text[begins:])


def _is_call(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("name") in (DECIDE, f"functions.{DECIDE}")
        and value.keys() - {"name", "type", "id"} in ({"arguments"}, {"parameters"})
    )


def _unwrap(decision: str, undone: set[str]) -> str:
    """The decision without what a server put around it. Each step's name is added to `undone`."""
    if _is_call(parsed_json(decision)):
        inner = [span for key, span in _members(decision) if key in ("arguments", "parameters")]
        if len(inner) == 1:
            decision = decision[inner[0]]
            undone.add("call_as_text")
    if isinstance(value := parsed_json(decision), str) and isinstance(parsed_json(value), dict):
        decision = value
        undone.add("arguments_as_string")
    value = parsed_json(decision)
    orders = value.get("orders") if isinstance(value, dict) else None
    if isinstance(orders, str) and isinstance(parsed_json(orders), list):
        span = [span for key, span in _members(decision) if key == "orders"][-1]
        decision = decision[: span.start] + orders + decision[span.stop :]
        undone.add("orders_as_string")
    return decision


def _members(text: str) -> Iterator[tuple[str, slice]]:
    """Each key of a valid JSON object, and where its value stands."""

    def after_separator(position: int) -> int:
        separator = _SEPARATOR.match(text, position)
        assert separator
        return separator.end()

    position = after_separator(0)
    while text[position] != "}":
        key, position = _DECODER.raw_decode(text, position)
        start = after_separator(position)
        end = _DECODER.raw_decode(text, start)[1]
        yield key, slice(start, end)
        position = after_separator(end)


def parsed_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
