"""SQL views for analysis. They read only the public tables, so a home and its dataset give the same rows.

Amounts of wei are HUGEINT, whose sums are exact and which data frames can hold. A dataset keeps amounts as
text, so each is cast through text.
"""

from collections.abc import Mapping

from prereg.records import Connection

_RUN = "run_id, window_id, series_id, repeat, runs.name, role, copy"
_OF_RUN = "JOIN runs USING (run_id) JOIN windows USING (window_id)"


def _wei(column: str) -> str:
    return f"{column}::VARCHAR::HUGEINT"


def _voids(target: str) -> str:
    return f"(SELECT subject FROM records WHERE kind = 'void' AND (body ->> 'target') = '{target}')"


_EQUITY = f"""
SELECT {_RUN}, turn, closing, time, block, {_wei("cash_wei")} AS cash_wei, {_wei("value_wei")} AS value_wei,
       {_wei("every_fill_wei")} AS every_fill_wei,
       ({_wei("value_wei")} - {_wei("stake_wei")}) / {_wei("stake_wei")} AS score
FROM marks {_OF_RUN} JOIN (SELECT window_id, stake_wei FROM openings) USING (window_id)
"""

# This restates `prereg.scores` in SQL, and a test holds the two equal.
_SCORES = f"""
WITH counted AS (
    SELECT run_id, count(*) AS trades FROM fills WHERE status = 'filled' GROUP BY 1
), taken AS (
    SELECT run_id, count(*) AS turns, count(*) FILTER (ends_with(status, '_outage')) AS outage_turns,
           count(*) FILTER (status = 'bot_error') AS error_turns
    FROM turns WHERE turn > 0 GROUP BY 1
), ended AS (
    SELECT run_id, count(*) FILTER (event = 'refused') AS refusals, bool_or(event = 'outage') AS lost_order
    FROM order_events GROUP BY 1
), called AS (
    SELECT run_id, count(*) AS calls, count(cost_usd) AS priced_calls, sum(cost_usd) AS priced_usd
    FROM model_calls GROUP BY 1
), silent AS (
    SELECT run_id FROM turns ANTI JOIN model_calls USING (run_id, turn)
    WHERE status IN ('decided', 'bot_error') AND error IS DISTINCT FROM 'dollar_cap'
)
SELECT {_RUN}, setup_id, model, settings, matrix, purpose, network,
       coalesce(market_kind, if(sandbox, 'invented', 'live')) AS market_kind,
       coalesce(repeat >= sweep_markets, false) AS held_out, opens_at,
       CASE WHEN run_id IN {_voids("run")} OR window_id IN {_voids("window")} THEN 'void'
            WHEN state IS NULL THEN if(opens_at IS NULL, 'scheduled', 'running')
            WHEN state != 'closed' THEN state
            WHEN final_wei IS NULL THEN 'unvalued'
            WHEN counted.trades > 0 THEN 'finished'
            WHEN lost_order OR (taken.outage_turns > 0 AND 2 * taken.outage_turns >= taken.turns)
                THEN 'not_sat'
            WHEN coalesce((rules ->> 'must_trade')::BOOLEAN, true) THEN 'disqualified'
            ELSE 'finished' END AS status,
       stake_wei, final_wei, final_wei - stake_wei AS pnl_wei, (final_wei - stake_wei) / stake_wei AS score,
       CASE WHEN priced_calls < calls THEN NULL
            WHEN kind = 'builtin' OR (model IS NULL AND calls IS NULL AND NOT self_run)
                OR (calls > 0 AND (kind = 'model' OR run_id NOT IN (FROM silent)))
            THEN coalesce(priced_usd, 0) END AS compute_usd,
       coalesce(counted.trades, 0) AS trades, coalesce(refusals, 0) AS refusals,
       coalesce(error_turns, 0) AS error_turns, coalesce(taken.outage_turns, 0) AS outage_turns
FROM runs JOIN windows USING (window_id)
LEFT JOIN (SELECT setup_id, model, settings, self_run FROM setups) USING (setup_id)
LEFT JOIN (SELECT harness_sha256, kind FROM harnesses) USING (harness_sha256)
LEFT JOIN (SELECT window_id, opens_at, {_wei("stake_wei")} AS stake_wei FROM openings) USING (window_id)
LEFT JOIN (SELECT window_id, state FROM closings) USING (window_id)
LEFT JOIN (SELECT run_id, {_wei("value_wei")} AS final_wei FROM marks WHERE closing) USING (run_id)
LEFT JOIN counted USING (run_id) LEFT JOIN taken USING (run_id) LEFT JOIN ended USING (run_id)
LEFT JOIN called USING (run_id)
"""

_TRADES = f"""
WITH filled AS (
    SELECT *, action IN ('buy', 'open_position') AS pays FROM fills WHERE status = 'filled'
), sized AS (
    SELECT *, {_wei("if(pays, amount_in, amount_out)")} AS amount_wei,
           (CASE action WHEN 'buy' THEN amount_out WHEN 'sell' THEN amount_in END)::VARCHAR::DOUBLE
               / 10 ** decimals AS tokens
    FROM filled
)
SELECT {_RUN}, order_id, turn, order_type, time, block, action, token, symbol, venue, tokens,
       amount_wei / 1e18 / nullif(tokens, 0) AS price_eth, if(pays, -amount_wei, amount_wei) AS eth_wei,
       {_wei("gas_wei")} AS gas_wei, checked
FROM sized JOIN (SELECT order_id, turn, action AS order_type FROM orders) USING (order_id) {_OF_RUN}
"""

# A mark of format 1 does not say which holding was capped after an unchecked buy. `capped` keeps that amount.
_TOKEN_PNL = f"""
WITH latest AS (
    SELECT run_id, turn, closing, ledger_rows, holdings, {_wei("cash_wei")} AS cash_wei,
           {_wei("value_wei")} AS value_wei
    FROM marks SEMI JOIN (SELECT run_id, max(turn) AS turn FROM marks GROUP BY 1) USING (run_id, turn)
), paid AS (
    SELECT run_id, coalesce(filled, token) AS token, kind, checked, {_wei("amount")} AS wei
    FROM ledger JOIN latest USING (run_id)
    LEFT JOIN (SELECT order_id, token AS filled FROM fills) USING (order_id)
    WHERE account = 'cash' AND kind != 'deposit' AND number <= ledger_rows
), held AS (
    SELECT run_id, one ->> 'token' AS token, 'held' AS kind,
           if((one ->> 'checked')::BOOLEAN,
              greatest(coalesce(one ->> 'counted_wei', one ->> 'value_wei')::HUGEINT, 0), 0) AS wei
    FROM (SELECT run_id, unnest(holdings::JSON::JSON[]) AS one FROM latest)
), capped AS (
    SELECT run_id, 'held' AS kind, value_wei - cash_wei - held_wei AS wei
    FROM latest JOIN (SELECT run_id, sum(wei) AS held_wei FROM held GROUP BY 1) USING (run_id)
    WHERE value_wei - cash_wei < held_wei AND run_id IN (SELECT run_id FROM paid WHERE NOT checked)
), summed AS (
    SELECT run_id, token, sum(if(kind NOT IN ('gas', 'held') AND wei < 0, -wei, 0)) AS spent_wei,
           sum(if(kind NOT IN ('gas', 'held') AND wei > 0, wei, 0)) AS received_wei,
           sum(if(kind = 'gas', -wei, 0)) AS gas_wei, sum(if(kind = 'held', wei, 0)) AS held_wei,
           sum(wei) AS pnl_wei
    FROM (FROM paid UNION ALL BY NAME FROM held UNION ALL BY NAME FROM capped) GROUP BY 1, 2
)
SELECT {_RUN}, turn, closing, token, symbol, spent_wei, received_wei, gas_wei,
       if(value_wei IS NULL, NULL, held_wei) AS held_wei, if(value_wei IS NULL, NULL, pnl_wei) AS pnl_wei
FROM summed JOIN latest USING (run_id) {_OF_RUN}
LEFT JOIN (SELECT run_id, token, arg_max(symbol, number) AS symbol FROM fills GROUP BY 1, 2)
    USING (run_id, token)
"""

_LISTED = """{"turn": "BIGINT", "time": "TIMESTAMP", "block": "BIGINT", "tokens": [{"address": "VARCHAR",
    "untrusted": {"symbol": "VARCHAR"}, "price_eth": "DOUBLE", "liquidity_eth": "DOUBLE",
    "volume_eth_1h": "DOUBLE"}]}"""

_PRICES = f"""
SELECT DISTINCT window_id, series_id, repeat, shown.turn, shown.time, shown.block, one.address AS token,
       one.untrusted.symbol, one.price_eth, one.liquidity_eth, one.volume_eth_1h
FROM (
    SELECT window_id, shown, unnest(shown.tokens) AS one
    FROM (SELECT window_id, from_json(body, '{_LISTED}') AS shown FROM views)
) JOIN windows USING (window_id)
"""

VIEWS: Mapping[str, str] = {
    "scores": _SCORES,
    "trades": _TRADES,
    "token_pnl": _TOKEN_PNL,
    "equity": _EQUITY,
    "prices": _PRICES,
}
CREATE_VIEWS = "".join(f"CREATE OR REPLACE TEMP VIEW {name} AS {query};\n" for name, query in VIEWS.items())


def create_views(connection: Connection) -> None:
    """They last as long as the connection, and nothing is written to the store."""
    connection.execute(CREATE_VIEWS)
