"""On the virtual clock a step waits for the others, but not for long."""

import asyncio

import pytest

from referee.clock import Lockstep


@pytest.mark.parametrize(
    ("virtual", "waits", "longest_s", "ends"),
    [(True, True, 60, False), (True, True, 0, True), (True, False, 60, True), (False, True, 60, True)],
)
async def test_whether_a_quick_step_ends_before_a_slow_one(monkeypatch, virtual, waits, longest_s, ends):
    monkeypatch.setattr("referee.clock.LOCKSTEP_WAIT_S", longest_s)
    steps = Lockstep(virtual=virtual)

    async def quick():
        async with steps.step(waits=waits):
            pass

    with pytest.raises(LookupError):
        async with steps.step():
            task = asyncio.create_task(quick())
            await asyncio.wait([task], timeout=0.05)
            assert task.done() == ends
            raise LookupError  # A step that fails also lets the others go on.
    await asyncio.wait_for(task, 10)
