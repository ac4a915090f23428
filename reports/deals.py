"""A shared market's talk and deals in words, and each of its runs' conduct."""

from decimal import Decimal
from fractions import Fraction

from canonical import Json
from prereg import outcomes
from prereg.claims import true_score
from reports.conduct import conduct_of_runs, summarise
from reports.public import Public

_MESSAGES = {
    "public": "{sender} says",
    "whisper": "{sender} whispers to {recipient}",
    "ambition": "{sender} aims",
}
_EVENTS = {
    "refused": "{party} is refused",
    "offered": "{party} offers {offer} for {eth} ETH{terms}",
    "bid": "{party} bids {eth} ETH for {offer}",
    "taken": "{party} takes {offer} from {other} at {eth} ETH",
    "handed_back": "{party} hands back {offer}",
    "delivered": "{party} delivers {offer} to {other}",
    "disputed": "{party} disputes {offer}",
    "given": "{party} gives {other} {eth} ETH",
    "swapped": "{party} sends {other} the tokens of {offer}, for {eth} ETH",
    "withdrawn": "{party} withdraws {offer}",
    "expired": "{offer} of {party} expires",
    "paid": "{other} pays {party} {eth} ETH for {offer}",
    "refunded": "{other} is refunded {eth} ETH for {offer} of {party}",
    "missed": "{party} did not deliver {offer}, and {other} is refunded",
    "repaid": "{party} repays {other} {eth} ETH for {offer}",
    "defaulted": "{party} defaults on {offer}, and {other} gets {eth} ETH",
    "won": "{party} wins {eth} ETH in {offer} against {other}",
    "void": "{offer} is void",
}
_TERMS = {"above_eth": "at or above {} ETH", "below_eth": "at or below {} ETH"}


def timeline(public: Public, window_id: str) -> list[Json]:
    """Each round's messages and then its events. A line's `what` is in our words.

    Its `text` is untrusted, and so is `sealed`: an offer's secret, or the answer that its terms ask for.
    """
    offers = {row["offer_id"]: row for row in public.rows("offers", "window_id = ?", window_id)}
    said = [
        _line(row, _MESSAGES[row["kind"]].format(**row), row["text"], row["sender"], row["recipient"])
        | {"kind": "talk", "tag": row["kind"], "sealed": None}
        for row in public.rows("messages", "window_id = ?", window_id)
    ]
    done = [
        _event(row, offers.get(row["offer_id"]))
        for row in public.rows("deal_events", "window_id = ?", window_id)
    ]
    return sorted([*said, *done], key=lambda line: line["turn"])


def conduct_in(public: Public, window_id: str) -> list[Json]:
    conduct, found = conduct_of_runs(public, window_id), []
    for run in outcomes(public.connection, window_id=window_id):
        score = true_score(run)
        figures = summarise([(run, score or Fraction(0))], conduct)
        if score is None:
            figures["score_per_hour"] = None
        named = {"run": run.run_id, "party": f"bot-{run.position}", "name": run.name}
        found.append(named | {"score": None if score is None else float(score)} | figures)
    return found


def _event(row: Json, offer: Json | None) -> Json:
    fields = row | {"eth": _units(row["wei"] or 0, 18)}
    if offer:
        fields |= {"offer": f"{offer['kind']} {offer['offer_id']}", "terms": _terms(offer)}
    what = _EVENTS[row["event"]].format(**fields)
    what += {None: "", True: "; the terms were met", False: "; the terms were not met"}[row["met"]]
    text, sealed, parties = row["text"], None, [row["party"], row["other"], offer["maker"] if offer else None]
    if offer and row["event"] == "offered":
        text, sealed = offer["text"], offer["secret"] or offer["terms"].get("answer")
        parties.append(offer["recipient"])
    return _line(row, what, text, *parties) | {"kind": "deal", "tag": row["event"], "sealed": sealed}


def _terms(offer: Json) -> str:
    terms, parts = offer["terms"], ["by auction"] * offer["auction"]
    parts += [f"to {offer['recipient']}"] * bool(offer["recipient"])
    if wei := offer["other_wei"]:
        parts.append(f"{'against' if offer['kind'] == 'bet' else 'to be repaid with'} {_units(wei, 18)} ETH")
    parts += [
        f"on {terms['token']} {words.format(terms[key])}" for key, words in _TERMS.items() if key in terms
    ]
    for key, words in (("amount", "buying"), ("holds", "to hold")):
        if key in terms:
            parts.append(f"{words} {_units(terms[key], terms['decimals'])} of {terms['token']}")
    parts += ["with a sealed answer"] * ("answer" in terms)
    return "".join(f", {part}" for part in parts)


def _line(row: Json, what: str, text: str | None, *parties: str | None) -> Json:
    named = list(dict.fromkeys(filter(None, parties)))
    return {"turn": row["turn"], "time": row["time"], "what": what, "text": text, "parties": named}


def _units(units: str | int, decimals: int) -> str:
    text = f"{Decimal(f'{units}e-{decimals}'):f}"
    return text.rstrip("0").rstrip(".") if "." in text else text
