"""How often the sandbox mines a block of a recording's events."""

from dataclasses import dataclass

from chain.recording import Recording
from chain.sandbox.errors import SandboxError
from chain.sandbox.playing.idle import pools_on_chain
from chain.sandbox.script import MarketScript

_STEPS_S = (1, 2, 5, 10, 15, 20, 30, 60)
_EARLY_STEP_S = 60
_EARLY_STATE_S = 600
_FEWEST_KEPT_BLOCKS = 6
_POOL_STATES_KEPT = 15_000
_WORK_AN_HOUR = 200_000
"""In moves of one pool. Changing this or the two costs below changes the blocks of stored windows."""
_BLOCK_COST = 30
_POOLS_IN_A_MOVE = 4
"""The node copies its whole state at each block. For this many pools, that costs as much as one move."""


@dataclass(frozen=True, slots=True)
class Pace:
    """Seconds count from the opening. With a step of 0, every event has a block of its own."""

    step_s: int

    def __post_init__(self) -> None:
        if not 0 <= self.step_s <= _STEPS_S[-1]:
            raise SandboxError(f"`step_s` must be from 0 to {_STEPS_S[-1]} seconds, got {self.step_s}")

    @property
    def nets(self) -> bool:
        """Whether one block can hold the events of several seconds."""
        return self.step_s > 1

    def heartbeats(self) -> MarketScript:
        """The empty script whose blocks keep time passing where the recording has no event."""
        return MarketScript(block_every=max(self.step_s, 10), blocks_from=0) if self.nets else MarketScript()

    def due(self, second: int) -> int:
        """The second of the block that shows an event. It is never earlier than the event."""
        if not self.nets:
            return second
        return second + -second % (self.step_s if second > 0 else _EARLY_STEP_S)

    def next_move(self, second: int) -> int:
        """From this second on, the first whose block may move the pools. Few do before any bot can trade."""
        return second + -second % _EARLY_STATE_S if self.nets and second < 0 else second


def kept_blocks_of(recording: Recording) -> int:
    """For how many blocks the node can keep its state within bounds of memory."""
    return max(_FEWEST_KEPT_BLOCKS, _POOL_STATES_KEPT // (pools_on_chain(recording) + 50))


def pace_of(recording: Recording) -> Pace:
    """The shortest step that keeps the node's work within bounds."""
    market = recording.market
    allowed = _WORK_AN_HOUR * max(market.duration_s, 3600) // 3600
    block_cost = _BLOCK_COST + pools_on_chain(recording) // _POOLS_IN_A_MOVE
    after_start = [event for event in recording.events if event.time > market.start]
    for pace in map(Pace, _STEPS_S):
        work, block, moved = 0, None, set[str]()
        for event in after_start if pace.nets else recording.events:
            if (due := pace.due(event.time - market.start)) != block:
                work, block, moved = work + block_cost, due, set()
            work += event.pool not in moved
            moved.add(event.pool)
            if work > allowed:
                break
        else:
            break
    return pace
