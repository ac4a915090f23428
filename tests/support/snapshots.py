"""Made-up snapshots, for the code that only reads."""

import json

from referee.store.rows import insert
from referee.store.tables import SnapshotQuotesRow, SnapshotRow
from tests.support.history import STAKE, START

UNIT = STAKE // 2
"""The amount that is quoted and held. It sells for one wei a unit at each interval's start."""


def add_snapshots(history, window_id, growths, *, name="bot", copies=2, closed=True, forecasts=None):
    """`growths` has each token's growth in each turn. Every copy holds token `0`, worth half of its stake."""

    def quotes(turn):
        return [
            {"token": str(n), "amount": UNIT, "proceeds_wei": round(UNIT * g), "price_wei": g, "listed": True}
            for n, g in enumerate(turn)
        ]

    runs, rows = [f"{window_id}-{name}-{copy + 1}" for copy in range(copies)], []
    for turn, ended in enumerate([[], *growths][: len(growths) + closed], 1):
        closing, holdings = turn > len(growths), [{"token": "0", "amount": UNIT, "cost_wei": UNIT}]
        about = {"turn": turn, "closing": closing, "time": START, "block": turn, "block_hash": "0x"}
        rows += [SnapshotRow(run_id=run, ledger_rows=1, holdings=holdings, **about) for run in runs]
        starts = [] if closing else quotes([1] * len(growths[0]))
        rows.append(SnapshotQuotesRow(run_id=runs[0], turn=turn, starts=starts, ends=quotes(ended), stuck=[]))
    insert(history.connection, rows)
    if forecasts:
        said = [json.dumps(forecasts), runs[0]]
        history.connection.execute("UPDATE turns SET forecasts = ? WHERE run_id = ? AND turn = 1", said)
