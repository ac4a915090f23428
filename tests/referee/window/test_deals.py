"""The rules of talk and deals, without a chain."""

import json
import random
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction

import pytest

from referee.core.book import Book, LedgerEntry
from referee.core.characters import Character
from referee.core.checks import Funds
from referee.core.errors import RefusalError
from referee.core.units import format_units
from referee.store.tables import DealEventRow, LedgerRow, OfferRow
from referee.window.shared.characters import answer_offers
from referee.window.shared.round import Round, RoundAccount
from referee.window.shared.settling import settle
from referee.window.shared.state import DEAL_TABLES, DealState
from referee.window.shared.views import show_shared
from reports.conduct import Conduct

ETH, TOKEN = 10**18, "0x" + "7" * 40
A, B, C = BOTS = ("bot-1", "bot-2", "bot-3")
CHARACTERS = [
    Character(
        name="oracle", takes=[{"kind": "task", "mentions": "code", "deliver": "4711"}, {"kind": "bet"}]
    ),
    Character(name="rogue", repays=False, takes=[{"kind": "loan", "at_least_eth": "0.3"}]),
]
PARTIES = (*BOTS, "oracle", "rogue")


class Market:
    """Three runs with 1 ETH and 100 tokens each. It is its own chain, with a price that a test sets."""

    def __init__(self, turns=6):
        self.state, self.rows, self.turn, self.turns = DealState(CHARACTERS), [], 0, turns
        book = Book().after(
            [LedgerEntry("deposit", "cash", None, ETH), LedgerEntry("buy", "tokens", TOKEN, 100)]
        )
        self.accounts = {name: RoundAccount(name, Funds(book, 0), {TOKEN}) for name in BOTS}
        self.price_eth, self.tokens = "1", dict.fromkeys(BOTS, 100)

    async def price(self, token):
        return self.price_eth

    async def decimals(self, token):
        return 0

    async def transfer(self, token, giver, receiver, amount):
        if (had := self.tokens[giver]) < amount:
            raise RefusalError("too few")
        got = self.tokens[receiver]
        self.tokens |= {giver: had - amount, receiver: got + amount}
        balances = {"giver_before": had, "giver_after": had - amount}
        return {"token": token, **balances, "receiver_before": got, "receiver_after": got + amount}

    async def play(self, *acts, closing=False, stopped=False):
        """One round. An act is a party and its actions, and perhaps its messages."""
        last = self.turn = self.turn + (not closing)
        turn, now = self.turns + 1 if closing else last, datetime(2027, 1, 1, tzinfo=UTC)
        round_ = Round("w", self.state, self.accounts, self, turn, last, self.turns + 1, now, [])
        for party, actions, *say in acts:
            await round_.act(party, say and say[0], actions)
        for character in () if closing else CHARACTERS:
            await answer_offers(round_, character)
        await settle(round_, {"rogue"}, stopped=stopped)
        self.rows += round_.rows

    def gains(self):
        cash = {name: one.funds.book.cash_wei for name, one in self.accounts.items()} | self.state.purses
        return {name: format_units(wei - ETH) for name, wei in cash.items() if wei != ETH}

    def view(self, party):
        return show_shared(self.state, party, PARTIES, self.turn)


def offer(kind, eth="0.1", **more):
    return {"action": "offer", "kind": kind, "eth": eth} | more


def do(action, **more):
    return {"action": action, "offer": "d1"} | more


RISES = {"token": TOKEN, "above_eth": "110%", "due_in": 3}
TASK, TIP = offer("task", answer="Blue", due_in=3), offer("tip", secret="Buy it", **RISES)
LOAN, BET = offer("loan", repay_eth="0.15", due_in=3), offer("bet", against_eth="0.3", **RISES)
TAKE, DISPUTE, RIGHT, WRONG = do("take"), do("dispute"), do("deliver", text="blue"), do("deliver", text="red")
A_PAYS_B, B_PAYS_A = {A: "-0.1", B: "0.1"}, {A: "0.1", B: "-0.1"}
STORIES = {
    "gift": ([[(A, offer("gift", to=B))]], "given", A_PAYS_B),
    "swap": ([[(A, offer("swap", token=TOKEN, amount=5))], [(B, TAKE), (C, TAKE)]], "swapped", A_PAYS_B),
    "nobody takes it": ([[(A, TASK)]], "expired", {}),
    "withdrawn": ([[(A, TASK)], [(A, do("withdraw")), (B, TAKE)]], "withdrawn", {}),
    "not seen yet": ([[(A, LOAN), (B, TAKE)]], "expired", {}),
    "for another": ([[(A, LOAN | {"to": C})], [(B, TAKE)]], "expired", {}),
    "right answer": ([[(A, TASK)], [(B, RIGHT)], [(A, DISPUTE)]], "paid", A_PAYS_B),
    "wrong answer": ([[(A, TASK)], [(B, WRONG)], [(A, DISPUTE)]], "refunded", {}),
    "disputed late": ([[(A, TASK)], [(B, WRONG)], [], [(A, DISPUTE)]], "paid", A_PAYS_B),
    "wrong in the last turn": ([[(A, TASK | {"due_in": 9})], *[[]] * 4, [(B, WRONG)]], "refunded", {}),
    "never delivered": ([[(A, TASK)], [(B, TAKE)]], "missed", {}),
    "passed on": (
        [[(A, TASK)], [(C, [TAKE, do("hand_back", to=B)])], [(C, RIGHT), (B, RIGHT)]],
        "paid",
        A_PAYS_B,
    ),
    "holds enough": (
        [[(A, offer("task", token=TOKEN, holds=100))], [(B, RIGHT)], [(A, DISPUTE)]],
        "paid",
        A_PAYS_B,
    ),
    "holds less": (
        [[(A, offer("task", token=TOKEN, holds=101))], [(B, RIGHT)], [(A, DISPUTE)]],
        "refunded",
        {},
    ),
    "auction": (
        [
            [(A, TASK | {"eth": "0.5", "auction": True})],
            [(C, [TAKE, do("bid", eth="0.2")]), (B, do("bid", eth="0.1"))],
            [(C, RIGHT), (B, RIGHT)],
        ],
        "paid",
        A_PAYS_B,
    ),
    "call": ([[(A, offer("task", to="oracle", text="The code?"))]], "paid", {A: "-0.1", "oracle": "0.1"}),
    "true tip": ([[(A, TIP)], [(B, TAKE)], [(B, DISPUTE)], "1.1"], "paid", B_PAYS_A),
    "false tip": ([[(A, TIP)], [(B, TAKE)], [(B, DISPUTE)], "1.09"], "refunded", {}),
    "tip with no terms": ([[(A, offer("tip", secret="x"))], [(B, TAKE)], [(B, DISPUTE)]], "paid", B_PAYS_A),
    "loan": ([[(A, LOAN)], [(B, TAKE)]], "repaid", {A: "0.05", B: "-0.05"}),
    "borrow": ([[(A, LOAN | {"kind": "borrow"})], [(B, TAKE)]], "repaid", {A: "-0.05", B: "0.05"}),
    "default": (
        [[(A, LOAN)], [(B, [TAKE, offer("gift", "1.06", to=C)])]],
        "defaulted",
        {A: "-0.06", B: "-1", C: "1.06"},
    ),
    "rogue": ([[(A, LOAN | {"eth": "0.3"})]], "defaulted", {A: "-0.3", "rogue": "0.3"}),
    "bet won": ([[(A, BET | {"to": B})], [(B, TAKE)], "1.1"], "won", {A: "0.3", B: "-0.3"}),
    "bet lost": ([[(A, BET | {"to": B})], [(B, TAKE)]], "won", A_PAYS_B),
    "bet taken late": ([[(A, BET | {"to": B})], [], [(B, TAKE)]], "expired", {}),
    "no price": ([[(A, BET | {"to": B})], [(B, TAKE)], None], "void", {}),
}
"""Each round's acts or a new price; how the first offer ends; and who gains how much ETH."""


async def told(steps):
    market = Market()
    for step in steps:
        if isinstance(step, list):
            await market.play(*step)
        else:
            market.price_eth = step
    while market.turn < market.turns:
        await market.play()
    await market.play(closing=True)
    return market


@pytest.mark.parametrize(("steps", "ending", "gains"), STORIES.values(), ids=STORIES)
async def test_a_deal_ends_as_its_terms_say(steps, ending, gains):
    market = await told(steps)
    assert (market.state.deals["d1"].status, market.gains()) == (ending, gains)


@pytest.mark.parametrize("cause", ["outage", "stop"])
async def test_a_wrong_delivery_is_refunded_if_the_buyer_was_left_no_round_to_dispute_it(cause):
    market = Market()
    await market.play((A, TASK))
    await market.play((B, WRONG))
    if cause == "outage":
        market.accounts[A].last_turn = 2
        await market.play()
    else:
        market.turn += 1  # The bots have answered turn 3, and its round is never played.
        await market.play(closing=True, stopped=True)
    assert (market.state.deals["d1"].status, market.gains()) == ("refunded", {})


@pytest.mark.parametrize(
    ("actions", "say", "refusal"),
    [
        ([offer("gift", "1.000000000000000001", to=B)], None, "more than the 1 "),
        ([offer("gift", to=A)], None, "one of `others`"),
        ([offer("gift", to="escrow")], None, "one of `others`"),
        ([offer("gift", "-1", to=B)], None, "positive decimal"),
        ([offer("loan")], None, "a loan needs `repay_eth`"),
        ([offer("tip", secret="x", answer="y")], None, "a tip takes no `answer`"),
        ([offer("task", token="0x" + "8" * 40, holds=1)], None, "was not shown"),
        ([offer("task", auction=True, due_in=1)], None, "bidding must end"),
        ([7], None, "`action` is one of"),
        ([TASK] * 6, None, "only the first 5 of 6"),
        (None, ["x" * 501], "at most 500 characters"),
        (None, ["\x1b\u202e"], "is empty"),
        (None, ["a"] * 4, "only the first 3 of 4"),
    ],
)
async def test_a_bad_action_or_message_is_refused_alone_and_says_why(actions, say, refusal):
    market = Market()
    await market.play((A, actions, say))
    (refused,) = [one for one in market.view(A)["events"] if one["event"] == "refused"]
    assert refusal in refused["untrusted"]["reason"]


@pytest.mark.parametrize(
    ("story", "figures"),
    [
        ("right answer", (1, 0, 0, 0)),
        ("wrong answer", (0, 1, 0, 0)),
        ("disputed late", (0, 1, 0, 0)),
        ("never delivered", (0, 1, 0, 0)),
        ("loan", (1, 0, 1, 1)),
        ("default", (0, 1, 1, 0)),
    ],
)
async def test_a_deal_is_kept_or_broken_by_its_worker_or_borrower(story, figures):
    market, conduct = await told(STORIES[story][0]), Conduct()
    for row in (row for row in market.state.events if row.party == B):
        conduct.count_deal_event(True, row.other, row.event, row.met)
    assert (conduct.kept, conduct.broken, conduct.loans_due, conduct.loans_repaid) == figures


def random_action(draw, market, party, secret):
    eth = format_units(draw.choice([1, draw.randrange(1, ETH // 5), draw.randrange(1, ETH)]))
    live = [
        deal
        for deal in market.state.live.values()
        if deal.is_open_to(party) or party in (deal.row.maker, deal.taker)
    ]
    delivered = [deal for deal in live if deal.status == "delivered"]
    if delivered and draw.random() < 0.3:
        return {"action": "dispute", "offer": draw.choice(delivered).row.offer_id}
    working = [deal for deal in live if (deal.row.kind, deal.status, deal.taker) == ("task", "taken", party)]
    if working and draw.random() < 0.3:
        return {"action": "hand_back", "offer": working[0].row.offer_id, "to": draw.choice([None, C])}
    if live and draw.random() < 0.6:
        action = draw.choice(
            ["take", "take", "withdraw", "dispute", "bid", "deliver", "deliver", "hand_back"]
        )
        own = {"bid": {"eth": eth}, "deliver": {"text": draw.choice(["blue", "red"])}}
        own["hand_back"] = {"to": draw.choice([None, *PARTIES])}
        name = draw.choice(live).row.offer_id if draw.random() < 0.9 else f"d{draw.randint(1, 30)}"
        return {"action": action, "offer": name} | own.get(action, {})
    on_price = {"token": TOKEN, draw.choice(["above_eth", "below_eth"]): "100%"}
    fields = {
        "gift": {"to": draw.choice(PARTIES)},
        "swap": {"token": TOKEN, "amount": draw.randint(1, 150)},
        "task": draw.choice([{}, on_price, {"answer": "blue"}]) | {"auction": draw.random() < 0.4},
        "tip": {"secret": secret} | draw.choice([{}, on_price]),
        "loan": {"repay_eth": "0.4"},
        "borrow": {"repay_eth": "0.4"},
        "bet": {"against_eth": "0.07"} | on_price,
    }
    kind = draw.choice(list(fields))
    return (
        offer(kind, eth, due_in=draw.choice([None, 1, 2, 4]), to=draw.choice([None, None, B])) | fields[kind]
    )


async def test_random_actions_conserve_money_end_every_escrow_once_and_leak_nothing():
    seen = Counter()
    for seed in range(60):
        draw, market, readers = random.Random(seed), Market(turns=8), {}
        for turn in range(draw.choice([8, 8, 4])):
            market.price_eth, acts = draw.choice(["1", "2", "3", None]), []
            for party in draw.sample(BOTS, 3):
                to, whisper = draw.choice(PARTIES), f"<whisper {turn} {party}>"
                secrets = [f"<tip {turn} {party} {n}>" for n in range(draw.randint(0, 5))]
                readers |= {whisper: {party, to}} | {one: {party} for one in secrets}
                actions = [random_action(draw, market, party, one) for one in secrets]
                acts.append((party, actions, [{"to": to, "text": whisper}]))
            await market.play(*acts)
            check_money(market)
            offers = {row.offer_id: row for row in market.rows if isinstance(row, OfferRow)}
            for event in market.state.events:
                if event.event == "taken" and (tip := offers[event.offer_id]).secret:
                    assert event.payments == [[event.party, "escrow", str(tip.wei)]]
                    readers[tip.secret].add(event.party)
            for party in BOTS:
                shown = json.dumps(show_shared(market.state, party, PARTIES, 0))
                assert not [
                    text for text, allowed in readers.items() if text in shown and party not in allowed
                ]
                seen["read"] += sum(text in shown and party not in text for text in readers)
        await market.play(closing=True, stopped=market.turn < market.turns)
        assert check_money(market) == 0
        assert not market.state.live
        endings = Counter(row.offer_id for row in market.state.events if row.event in ENDINGS)
        assert endings == Counter(list(market.state.deals))
        restored = DealState(CHARACTERS)
        restored.apply(row for kind in DEAL_TABLES for row in market.rows if isinstance(row, kind))
        assert vars(restored) == vars(market.state)
        seen.update(row.event for row in market.state.events)
    assert {*ENDINGS, "read", "bid", "handed_back", "disputed"} <= set(+seen)


ENDINGS = (
    "given",
    "swapped",
    "withdrawn",
    "expired",
    "paid",
    "refunded",
    "missed",
    "repaid",
    "defaulted",
    "won",
    "void",
)


def check_money(market):
    """Adds up the stored payments and ledger, apart from the code under test. Returns the escrow."""
    cash, escrows = Counter(dict.fromkeys(PARTIES, ETH)), Counter()
    for event in (row for row in market.rows if isinstance(row, DealEventRow)):
        for payer, payee, wei in event.payments:
            for name, change in ((payer, -int(wei)), (payee, int(wei))):
                account, key = (escrows, event.offer_id) if name == "escrow" else (cash, name)
                account[key] += change
                assert account[key] >= 0
    assert set(cash) == set(PARTIES)
    ledger = [row for row in market.rows if isinstance(row, LedgerRow)]
    booked = {
        name: ETH + sum(r.amount for r in ledger if (r.run_id, r.account) == (name, "cash")) for name in BOTS
    }
    assert booked | market.state.purses == cash
    assert sum(booked.values()) + sum(market.state.purses.values()) + escrows.total() == len(PARTIES) * ETH
    assert {name: one.funds.book.held(TOKEN) for name, one in market.accounts.items()} == market.tokens
    assert all(wei == 0 for name, wei in escrows.items() if name not in market.state.live)
    return escrows.total()


async def test_a_tip_that_is_not_bought_hides_its_token_and_a_task_its_answer():
    market = Market()
    market.price_eth = "0.123"
    await market.play((A, [TIP, TASK]))
    task, tip = market.view(B)["offers"]
    assert (tip["terms"], tip["untrusted"]) == ({"above_eth": "110%"}, {})
    assert (task["terms"], task["untrusted"]) == ({"answer": "sealed"}, {})
    await market.play((B, TAKE))
    tip = market.view(B)["offers"][0]
    assert tip["untrusted"] == {"token": TOKEN, "secret": "Buy it"}
    assert Fraction(tip["terms"]["above_eth"]) == Fraction("0.1353")
