"""Kills a shared market with SIGKILL at random moments, and then replays and verifies it in new processes.

python -m tests.bench.shared_crash [--kills 2] [--keep DIR]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.bench.rig import heading
from tests.support.commands import REFEREE, referee, until

WINDOW = """
network: sandbox
fills: mined
seed: 5
duration: 12m
wake_every: 1m
rules: {deals: true, research_time: 0s}
random_traders: 2
characters: [shill, tipster, scammer]
bots: [{harness: ./dealer, copies: 2}]
"""
BOT = """
import json, sys
turn = json.load(sys.stdin)
token, shared = turn["tokens"][0]["address"], turn["shared"]
offers = [one for one in shared["offers"] if one["status"] == "open" and one["maker"] != shared["you"]]
deals = [{"action": "take", "offer": one["offer"]} for one in offers if one["kind"] != "borrow"][:4]
deals += [{"action": "offer", "kind": "swap", "eth": "0.0001", "token": token, "amount": "1"}]
orders = [{"action": "buy", "token": token, "eth": "0.001"}]
orders += [{"action": "stop_loss", "token": token, "amount": "50%", "price_eth": "99%", "expires_in": "30s"}]
with open(sys.argv[1], "a") as asked:
    asked.write(".")
print(json.dumps({"orders": orders, "say": ["Hello"], "deals": deals}))
"""


def play(folder, kills):
    asked, home = folder / "asked", ("--home", str(folder / "home"))
    (folder / "dealer").mkdir(parents=True)
    (folder / "dealer/bot.py").write_text(BOT)
    manifest = {"name": "dealer", "kind": "command", "command": [sys.executable, "bot.py", str(asked)]}
    (folder / "dealer/harness.yaml").write_text(json.dumps(manifest))
    (folder / "shared.yaml").write_text(WINDOW)
    asked.touch()
    for _ in range(kills):
        turns = asked.stat().st_size + 4
        with subprocess.Popen(
            [REFEREE, "run", folder / "shared.yaml", *home], stdout=subprocess.DEVNULL
        ) as process:
            until(lambda turns=turns: asked.stat().st_size >= turns, 300)
            time.sleep(random.random() / 2)
            process.kill()
    print(referee("run", folder / "shared.yaml", *home).stdout)
    print(referee("replay", "last", *home).stdout)
    print(referee("verify", folder / "home", "--rpc", "sandbox").stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=2, choices=range(4))
    parser.add_argument("--keep", type=Path, help="A new folder to play in.")
    options = parser.parse_args()
    heading(f"A shared market that is killed {options.kills} times")
    with tempfile.TemporaryDirectory() as folder:
        play(options.keep or Path(folder), options.kills)


if __name__ == "__main__":
    main()
