"""An order's events: which may follow which, and how each is stored."""

from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest

from chain.trades import Route
from chain.values import Block
from prereg.causes import order_cause
from referee.store.tables import OrderRow
from referee.window.orders.state import Accepted, Armed, Ended, OrderState, Sent, SwapTerms, Triggered

NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)
ACCEPTED = Accepted(100, NOON, None)
TRIGGERED = Triggered(130, NOON, SwapTerms(route=Route(), amount_in=2**200, quoted_out=10, min_out=0))
SENT = Sent(TRIGGERED, Block(7, "0xab", 132, 2**70))


def after(*events):
    """A trailing stop that has taken in these events from their rows."""
    row = OrderRow(order_id="o", run_id="r", turn=1, position=1, action="trailing_stop", token="", request={})
    state = OrderState(row, [], NOON)
    for number, event in enumerate(events, 1):
        state.apply(state.row_of(event, number, NOON, None, None))
    return state


def test_each_event_is_read_back_from_its_row():
    events = [ACCEPTED, Armed(Fraction(1, 3), 6, NOON), TRIGGERED, SENT, Ended("refused", "no_route")]
    assert [after(*events[:count]).last for count in range(1, 6)] == events


def test_a_new_peak_keeps_the_time_at_which_the_order_expires():
    expiry = NOON + timedelta(minutes=5)
    assert after(ACCEPTED, Armed(Fraction(1), 6, expiry), Armed(Fraction(2), 6)).last == Armed(2, 6, expiry)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([Ended("filled")], "from None to filled"),
        ([ACCEPTED, Armed(Fraction(1), 6), SENT], "from armed to sent"),
        ([ACCEPTED, Ended("refused", "broke_rule"), Ended("filled")], "from refused to filled"),
    ],
)
def test_an_event_out_of_order_gets_no_row(events, message):
    with pytest.raises(ValueError, match=message):
        after(*events)


@pytest.mark.parametrize(
    ("event", "reason", "cause"),
    [
        ("refused", "you hold none of 0xab", "broke_rule"),
        ("refused", "no route trades 0xab", "no_route"),
        ("outage", "the window had closed", "window_closed"),
        ("outage", "the referee failed: KeyError", "referee_fault"),
        ("outage", "the node did not answer", "market_outage"),
        ("expired", "the window had closed", "window_closed"),
        ("expired", "its time ran out", "timed_out"),
        ("cancelled", "the holding is gone", "holding_gone"),
        ("cancelled", "by t2-1", "bot_cancelled"),
        ("reverted", "the window had closed", None),
    ],
)
def test_an_event_of_format_1_gets_its_cause_from_its_reason(event, reason, cause):
    assert order_cause(event, reason, None) == cause
