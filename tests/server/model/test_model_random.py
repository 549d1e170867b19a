"""Random calls go through the real agent, socket and store, and every answer must equal the naive model's.

HEAPWIRE_TEST_SEED chooses other calls and questions."""
import contextlib
import gc
import os
import random
import sqlite3

import pytest

from examiner import Examiner
from harness import wait_until
from harness.breakage import Breakage
from harness.wire import Client
from naive_model import Model
from scripted_title import ScriptedTitle

SEED = int(os.environ.get("HEAPWIRE_TEST_SEED", 1))
BLOCKS_PER_CHECKPOINT = 32


@pytest.fixture(autouse=True)
def no_garbage_collection():
    """Python would spend most of its time walking the model's millions of objects."""
    gc.disable()
    yield
    gc.enable()


def is_whole(status):
    """The capture is started by hand, and the pools' random frees have more than one reading."""
    return not status.live and set(status.caveats) <= {"began_late", "frees_ambiguous"}


class Trial:
    def __init__(self, title):
        self.title, self.model = title, Model()

    def run(self, server, event_count):
        self.model.feed(self.title.run(event_count))
        wait_until(lambda: server.cli.json("info")["event_count"] >= self.model.counts["event_count"], "the events")

    def examine(self, server, round_count):
        """Returns the session's Status."""
        with Client(server.address) as client:
            Examiner(client, self.model, self.title.thread_ids, SEED + len(self.model.events)).examine(round_count)
            return client.ask(unfreed={}).status


@pytest.fixture
def trial(spawn, server, tmp_path):
    return lambda seed, rarity: Trial(ScriptedTitle(spawn, server, tmp_path / "log", seed, rarity))


def test_calls_of_every_kind_match_the_model_live_and_ended(server, trial):
    trial = trial(SEED, rarity=1)
    trial.run(server, 25_000)
    assert trial.examine(server, 15).live
    trial.run(server, 35_000)
    trial.title.exit()
    server.cli("wait")
    status = trial.examine(server, 40)
    assert is_whole(status) and status.block_count >= 4


@pytest.mark.slow
def test_a_session_of_several_checkpoints_matches_the_model(server, trial):
    trial = trial(SEED + 1000, rarity=50)
    trial.run(server, 1_150_000)
    trial.title.exit()
    server.cli("wait")
    status = trial.examine(server, 8)
    assert is_whole(status) and status.block_count > 2 * BLOCKS_PER_CHECKPOINT

    # The collector sorts 512 Ki rows in one pass, so these rows come from the end of one and the start of the next.
    offset, by_size = (1 << 19) - 50, sorted(trial.model.allocations, key=lambda made: made.size)
    with Client(server.address) as client:
        rows = client.ask(allocations={"sort": "SORT_SIZE", "offset": offset, "limit": 100}).allocations
    assert [row.id for row in rows] == [by_size[offset + index].id for index in range(100)]

    # SQL keeps 32 blocks, so here it has to let some go, also while a cursor stands in them.
    made = trial.model.allocations
    lives = [(one, trial.model.events[one.ended].time_ns) for one in made if one.left == 0 and one.frees]
    with Client(server.address) as client:
        for order in "ASC", "DESC":
            assert client.sql("SELECT count(*), sum(unfreed_bytes), sum(freed_ns - time_ns) FROM "
                              f"(SELECT * FROM allocations ORDER BY id {order} LIMIT 1e9)") == [
                (len(made), sum(one.left for one in made), sum(at - one.event.time_ns for one, at in lives))]
        assert client.sql("SELECT sum(address & 0xffffff) FROM frees") == [
            (sum(free.address & 0xffffff for one in made for free in one.frees + one.late),)]
        assert client.sql("SELECT (SELECT count(*) FROM allocations b WHERE b.id >= a.id), size FROM allocations a "
                          "WHERE id <= 2") == [(len(made), made[0].size), (len(made) - 1, made[1].size)]


@pytest.mark.slow
def test_a_session_matches_the_model_before_and_after_its_collector_is_killed(server, serve, trial):
    trial = trial(SEED + 2000, rarity=20)
    trial.run(server, 560_000)
    assert trial.examine(server, 3).live
    trial.run(server, 20_000)
    with contextlib.closing(sqlite3.connect(f"file:{server.cli.json('info')['path']}?mode=ro", uri=True)) as file:
        wait_until(lambda: file.execute("SELECT event_count FROM session").fetchall() ==
                   [(trial.model.counts["event_count"],)], "the last events to be committed")
    server.kill()
    status = trial.examine(serve(), 5)
    assert not status.live and not status.complete and status.block_count > BLOCKS_PER_CHECKPOINT


def test_calls_that_are_delivered_through_resets_stops_and_kills_match_the_model(server, serve, trial, tmp_path):
    trial = trial(SEED + 3000, rarity=1)
    for _ in range(30):
        trial.model.feed(trial.title.run(700))
    trial.title.exit()
    messages, chance = trial.title.relay.messages, random.Random(SEED)
    process = {field.name: value for field, value in trial.title.relay.process.ListFields()}
    breakage = Breakage(lambda *flags: serve(*flags, store=tmp_path / "broken"), messages, chance,
                        **{**process, "host": b"devkit"})
    breakage.deliver(chance.sample(range(1, len(messages)), 20))
    assert is_whole(trial.examine(breakage.server, 15))
