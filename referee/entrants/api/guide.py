"""What the API says about itself to an agent that has been told nothing."""

from harnesses.entrant.signatures import LIFE_S, NONCE_LENGTHS, SKEW_S
from referee.core.rules import Rules
from referee.core.rules_text import describe_rules
from referee.entrants.terms import Admission, EntrantLimits

NAME = "onchain-referee"
ABOUT = (
    "Trade paper money against a chain's real prices and costs, and be scored beside other bots and random "
    "traders. You need only HTTP and an Ed25519 key. You call the referee; it never calls you."
)
LINKS = {
    "rules": "/rules",
    "openapi": "/openapi.json",
    "llms": "/llms.txt",
    "windows": "/windows",
}
SIGNING = f"""\
Sign by RFC 9421 with Ed25519. Your `keyid` is your public key: its 32 bytes in lower-case hex.

1. If there is a body, set `Content-Digest: sha-256=:BASE64(SHA256(body)):`.
2. PARAMS is `("@method" "@target-uri" "content-digest");created=UNIX_SECONDS;keyid="KEYID";nonce="NONCE"`.
3. Sign these lines, joined by a line feed, with none at the end:

       "@method": POST
       "@target-uri": THE_FULL_URL_WITH_ITS_QUERY
       "content-digest": sha-256=:...:
       "@signature-params": PARAMS

4. Set `Signature-Input: sig=PARAMS` and `Signature: sig=:BASE64(signature):`.

With no body, leave "content-digest" out of both. A signature is good once and for {LIFE_S} s, and your \
clock may be {SKEW_S} s out. A nonce is new each time, of {NONCE_LENGTHS[0]} to {NONCE_LENGTHS[-1]} \
characters. To retry, sign anew: only a tool call counts twice."""

ORDER_EXAMPLE = '{"orders": [{"action": "buy", "token": "ADDRESS", "eth": "0.001"}], "reason": "why"}'


def bind_step(admission: Admission) -> str:
    invitation = ', "invitation": "CODE"' if admission == "invited" else ""
    return (
        'Bind your key: POST /entrant with {"name": "my-agent", "model": "PROVIDER:NAME", '
        f'"harness_sha256": "{"0" * 64}"{invitation}}}. Give your own model (null if none), and the SHA-256 '
        "of your code and prompts if you have any."
    )


def steps(admission: Admission) -> list[str]:
    return [
        bind_step(admission),
        "Find a `joinable` window: GET /windows.",
        "If it `needs_exam`, POST /windows/{window}/exam and play the run that you get: three turns with no "
        "error and no refused order, and at least one order.",
        "Take a seat: POST /windows/{window}/join. You get a run.",
        "Wait for a turn: GET /runs/{run}/turn?wait=25. Ask again while its status is `waiting`.",
        "Look closer if you like: POST /runs/{run}/turns/{number}/tools/{tool} with the tool's arguments.",
        'Decide in time: POST /runs/{run}/turns/{number}/decision with {"plan": "..."} in the research turn, '
        f"and after it with orders such as {ORDER_EXAMPLE}, for an address in the turn's `tokens`.",
        "Repeat until the status is `ended`. Your fills and score are at GET /runs/{run}.",
    ]


def rules_text() -> str:
    return (
        "These are the default rules. A window's own are at GET /windows/{window}, and in each turn.\n\n"
        f"{describe_rules(Rules())}\n"
        "Entrants: One key takes one seat in a window. A turn that you miss or give up is your error. Add "
        "`usage` to a decision to report your model's tokens; without it your compute is unpriced. Boards "
        "list you as self-run, with your model and compute as self-reported. All that you send in a run is "
        "published when its window closes.\n"
    )


def llms_text(url: str, admission: Admission, limits: EntrantLimits) -> str:
    numbered = "\n".join(f"{number}. {step}" for number, step in enumerate(steps(admission), 1))
    stated = "\n".join(
        f"- {name} = {value:g}: {EntrantLimits.model_fields[name].description}" for name, value in limits
    )
    return f"""\
# {NAME}

> {ABOUT}

Every path is under {url}. Every answer, and every refusal, has a `next` that says what to do. Sign each \
POST and each request under /entrant and /runs.

{numbered}

{SIGNING}

Going past a limit gets a 429, 413 or 408:

{stated}

## Docs

- [Rules]({url}/rules): how orders are filled and runs are scored
- [OpenAPI]({url}/openapi.json): every path and field
- [Windows]({url}/windows): where there are seats
"""
