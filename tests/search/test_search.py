"""The short form of the search for paper money, and the parts that the long one rests on."""

from tests.search.play import Case, both_ways
from tests.search.search import search, summary


async def test_a_round_trip_in_a_quiet_pair_loses_what_uniswaps_formula_says(sandbox):
    steps = [{"order": "buy", "token": "T", "eth": "0.01"}, {"wait": 60}, {"order": "sell", "token": "T"}]
    launch = [{"do": "launch", "pool": "A", "depth": "1", "tokens": "1000"}]
    compared = await both_ways(sandbox, Case({"T": {}}, {"A": {"token": "T", "venue": "v2"}}, launch, steps))
    wei, tokens = 10**16, 10**21
    bought = wei * 997 * tokens // (10**18 * 1000 + wei * 997)
    back = bought * 997 * (10**18 + wei) // ((tokens - bought) * 1000 + bought * 997)
    assert [fill.amount_out for fill in compared.mined.values()] == [bought, back]
    assert abs(compared.lead_bp) < 1


async def test_a_short_search_finds_no_paper_money(sandbox):
    found = summary([await search(sandbox, seed, walks=2) for seed in (0, 2)])["all"]
    assert found["sequences"] > 15
    assert "no flag" not in found["past_the_limit"]


def test_the_figures_of_seed_ranges_add_up():
    one = {"seed": 1, "walks": 1, "ordinary": True, "leads_bp": [-1, 0, 7], "fills": 3, "unchecked": 0}
    other = {"seed": 2, "walks": 1, "ordinary": False, "leads_bp": [-90, -2], "fills": 1, "unchecked": 1}
    one["past_the_limit"], other["past_the_limit"] = [{"flags": [], "lead_bp": 7, "count": 1}], []
    found = summary([one, other, one])
    assert found["all"] == {
        "markets": 2,
        "walks": 2,
        "sequences": 5,
        "largest_lead_bp": 7,
        "past_the_limit": {"no flag": {"count": 1, "largest_bp": 7}},
        "harsh_median_bp": 1,
        "harsh_99th_bp": 90,
        "fills": 4,
        "unchecked_share": 0.25,
    }
    assert (found["ordinary"]["sequences"], found["ordinary"]["unchecked_share"]) == (3, 0)
