"""Every way that an entrant can be refused, and what it should do next."""

from typing import NamedTuple


class ProblemKind(NamedTuple):
    status: int
    title: str
    next: str


_SIGN = "Sign the request as GET /llms.txt describes, and send it again."

PROBLEMS = {
    "bad-request": ProblemKind(400, "The request is malformed", "Mend it as GET /openapi.json describes."),
    "unsigned": ProblemKind(401, "The request is not signed", _SIGN),
    "bad-signature": ProblemKind(401, "The signature does not hold", _SIGN),
    "stale-signature": ProblemKind(
        401, "The signature is out of date", "Check your clock, and sign it anew."
    ),
    "replayed": ProblemKind(401, "The nonce was used before", "Sign each request anew, with a new nonce."),
    "unbound": ProblemKind(403, "The key is not bound", "Bind it: POST /entrant."),
    "invitation-needed": ProblemKind(
        403, "Entry is by invitation", "Ask the operator for a code, and send it as `invitation`."
    ),
    "retired": ProblemKind(403, "The key is retired", "Make a new key, and bind it: POST /entrant."),
    "exam-needed": ProblemKind(403, "A pass is needed", "Sit the exam: POST /windows/{window}/exam."),
    "not-found": ProblemKind(404, "There is no such path", "Start at GET /."),
    "unknown-window": ProblemKind(404, "No such window takes entrants", "Choose one from GET /windows."),
    "unknown-run": ProblemKind(404, "The key has no such run", "Your runs are listed at GET /entrant."),
    "wrong-method": ProblemKind(405, "The path takes another method", "Use the one in the Allow header."),
    "slow-body": ProblemKind(408, "The body came too slowly", "Sign it anew, and send it in one go."),
    "other-model": ProblemKind(409, "A key keeps one model", "Declare that model, or make a new key."),
    "still-playing": ProblemKind(
        409, "A run is unfinished", "Play it out with the harness that it was entered with; see GET /entrant."
    ),
    "no-seat": ProblemKind(409, "No seat is to be had", "Choose a `joinable` window from GET /windows."),
    "no-exam": ProblemKind(409, "No exam is needed", "Take a seat: POST /windows/{window}/join."),
    "not-open": ProblemKind(409, "The turn has not begun", "Wait for it: GET /runs/{run}/turn?wait=25."),
    "already-answered": ProblemKind(
        409, "The turn has another answer", "The first one stands. GET /runs/{run}/turn?wait=25."
    ),
    "late": ProblemKind(410, "The turn is over", "Wait for the next: GET /runs/{run}/turn?wait=25."),
    "too-large": ProblemKind(413, "The body is too large", "Send less."),
    "too-deep": ProblemKind(413, "The body is nested too deeply", "Send flatter JSON."),
    "encoded": ProblemKind(415, "The body is compressed", "Send it with no Content-Encoding."),
    "bad-decision": ProblemKind(
        422, "That is not a decision", "The turn is still open. Post JSON that fits its `decision_schema`."
    ),
    "too-fast": ProblemKind(429, "Too many requests", "Wait for Retry-After seconds, then sign it anew."),
    "quota": ProblemKind(429, "A quota is used up", "Wait for Retry-After seconds, then ask again."),
    "fault": ProblemKind(500, "The referee failed", "It is not your error. Sign it anew, and send it again."),
    "unavailable": ProblemKind(503, "The referee cannot do that now", "Wait for Retry-After seconds."),
}


class ProblemError(Exception):
    """A refusal, by its name in PROBLEMS. `places` fill the paths in its advice."""

    def __init__(self, name: str, detail: str, *, retry_after_s: int | None = None, **places: str) -> None:
        super().__init__(detail)
        self.name, self.problem, self.retry_after_s = name, PROBLEMS[name], retry_after_s
        self.next = self.problem.next.format(**places)
