"""Records a sandbox of every venue and token kind through the strict proxy, and plays bots on both.

python -m tests.bench.recorded_scores
"""

import asyncio
import tempfile
from pathlib import Path

from tests.support.every_kind import compare_windows, every_kind, long_after, record


async def compare(folder):
    script = every_kind()
    async with long_after(script) as (sandbox, proxy):
        recording = await record(proxy.profile(sandbox.profile), folder)
    scores = await compare_windows(folder, script, recording, list(script.tokens))
    print(f"{'Token':<20}{'Original':>10}{'Recorded':>10}")
    for name, one in scores.items():
        print(f"{name:<20}{one.original:10.3f}{one.recorded:10.3f}{'  flagged' * one.flagged}")
    traded = [one for one in scores.values() if one.original or one.recorded]
    gaps = [abs(one.original - one.recorded) for one in traded if not one.flagged]
    print(f"{len(traded)} of {len(scores)} bots traded")
    print(f"{len(gaps)} of them have no flagged fill; their largest gap is {max(gaps):.4f} points")
    assert max(gaps) < 0.5


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(compare(Path(scratch)))
