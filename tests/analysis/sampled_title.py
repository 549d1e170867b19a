"""Scripted titles whose heap is sampled by the rule in heapwire.proto, with seeded random numbers of Python's own."""
import math
import random

from harness.fake_agent import FakeAgent


def picks(rng, interval, count, size):
    """Which of so many allocations are sampled. Each has the same chance, so the gaps are geometric."""
    if not interval:
        return range(count)
    rate, at, chosen = max(size, 1) / interval, -1, []
    while (at := at + 1 + math.floor(rng.expovariate(rate))) < count:
        chosen.append(at)
    return chosen


class Title:
    """An interval of 0 records everything. A stack is any number, which also serves to find it in an answer."""

    def __init__(self, server, interval, seed, **begin):
        self.server, self.interval, self.rng = server, interval, random.Random(seed)
        self.agent = FakeAgent(server.address, process_id=1000 + seed)
        self.session = self.agent.begin(sample_bytes=interval, **begin)
        self.game = self.agent.module("/titles/game", b"build")
        self.now = self.address = self.frame_count = 0

    def tick(self):
        self.now += 1
        if self.now % 20000 == 0:
            self.agent.flush()
        return self.now

    def node(self, stack):
        """A stack may also be a tuple of frames, innermost first."""
        return self.agent.stack(*((self.game, frame) for frame in (stack if isinstance(stack, tuple) else (stack,))))

    def allocate(self, stack, count, *sizes):
        """Makes `count` blocks of each size, in turn. Returns the addresses of those that were sampled."""
        node, made = self.node(stack), []
        for _, _, size in sorted((at, turn, size) for turn, size in enumerate(sizes)
                                 for at in picks(self.rng, self.interval, count, size)):
            self.address += 16
            self.agent.heap_alloc(self.tick(), self.address, size, stack=node)
            made.append(self.address)
        return made

    def free(self, addresses):
        for address in addresses:
            self.agent.heap_free(self.tick(), address)

    def mark(self, name="cycle"):
        self.agent.mark(self.tick(), name)

    def frame(self):
        self.agent.frame(self.tick(), self.frame_count)
        self.frame_count += 1

    def end(self):
        """Returns the session, once it is finished."""
        self.agent.end(time_ns=self.tick())
        self.server.cli("wait", self.session)
        return str(self.session)


def stack_number(name):
    """Of a frame such as "game+0x20"."""
    return int(name.partition("+")[2], 16)
