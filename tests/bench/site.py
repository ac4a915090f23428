"""Times `referee report` on a store of many runs, made by copying one real window's rows.

python -m tests.bench.site [--runs 10000] [--home DIR]
"""

import argparse
import json
import math
import resource
import shutil
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from referee.store.published import PUBLIC
from tests.support.commands import REFEREE, referee

SETUPS_APART = 20
"""The copies take this many sets of setups in turn, so that the board has many rows."""


def multiply(path, runs):
    """Copy the store's one window until it has that many runs. The digests no longer hold."""
    with duckdb.connect(path) as store:
        ((window, each),) = store.execute("SELECT window_id, count(*) FROM runs GROUP BY 1").fetchall()
        ((records,),) = store.execute("SELECT count(*) FROM records").fetchall()
        changes = {
            **{
                key: f"replace({key}, '{window}', '{window}-' || lpad(n::VARCHAR, 5, '0'))"
                for key in ("window_id", "run_id", "order_id", "subject")
            },
            "seed": "seed + n",
            "setup_id": f"sha256(setup_id || n % {SETUPS_APART})",
        }
        for name, table in PUBLIC.items():
            own = changes | ({"number": f"number + n * {records}"} if name == "records" else {})
            cells = [f"{own[one.name]} AS {one.name}" for one in table.columns if one.name in own]
            last = SETUPS_APART + 1 if name == "setups" else math.ceil(runs / each)
            if cells:
                copies = f"SELECT t.* REPLACE ({', '.join(cells)}) FROM {name} t, range(1, {last}) r(n)"
                store.execute(f"INSERT INTO {name} {copies} ORDER BY {', '.join(table.key)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--home", type=Path, help="A home that holds one demo; else one is played.")
    arguments = parser.parse_args()
    with TemporaryDirectory() as name:
        home, site = Path(name), Path(name) / "out"
        if arguments.home:
            shutil.copy(arguments.home / "referee.duckdb", home)
        else:
            referee("demo", "--home", home)
        multiply(home / "referee.duckdb", arguments.runs)
        before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
        command = [REFEREE, "report", "--home", str(home), "--out", str(site), "--json"]
        built = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
        board = site / built["boards"][0]
        found = {
            "runs": built["runs"],
            "setups": len(json.loads(board.read_text())["verified"]),
            "seconds": round(seconds, 1),
            "cpu_seconds": round(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, 1),
            "board_json_bytes": board.stat().st_size,
            "board_page_bytes": board.with_suffix(".html").stat().st_size,
            "site_megabytes": sum(path.stat().st_size for path in site.rglob("*")) >> 20,
        }
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main()
