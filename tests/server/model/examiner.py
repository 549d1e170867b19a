"""Asks a collector random questions, and checks each answer against the naive model."""
import bisect
import collections
import itertools
import random

from harness.cli import TOTALS
from harness.wire import pb
from naive_model import NEVER
from tuning_checks import TuningChecks

Moment = collections.namedtuple("Moment", "place time_ns text")
ORDER = ["heap", "virtual", "reserved", "mapped", "custom:0", "custom:7", "custom:65535"]
SPELLINGS = {**{name: [name] for name in ORDER}, "custom": ORDER[4:], "Textures": ["custom:7"]}
CALLS = {pb.EVENT_MMAP: "mmap", pb.EVENT_MUNMAP: "munmap", pb.EVENT_MPROTECT: "mprotect", pb.EVENT_MADVISE: "madvise",
         pb.EVENT_MREMAP_FROM: "mremap", pb.EVENT_MREMAP_TO: "mremap"}


def user_data(event):
    is_custom = event.kind in (pb.EVENT_CUSTOM_ALLOC, pb.EVENT_CUSTOM_FREE, pb.EVENT_CUSTOM_FREE_ALL)
    return event.second if is_custom else None


def place_of(frame):
    """The model knows the line of the innermost frame only. Every other function makes one call."""
    return frame.name, frame.line if frame.name.startswith("use_") else 0


def add_up(rows):
    """Sums (key, numbers) pairs by key."""
    groups = collections.defaultdict(list)
    for key, numbers in rows:
        groups[key].append(numbers)
    return {key: tuple(map(sum, zip(*group))) for key, group in groups.items()}


def usage_of(allocations, allocator):
    """(place, live bytes after that event), counting only these allocations."""
    changes = collections.Counter()
    for made in allocations:
        if made.allocator == allocator:
            changes[made.place] += made.size
            for free in made.frees:
                changes[free.place] -= free.size
    places = sorted(changes)
    return list(zip(places, itertools.accumulate(changes[place] for place in places)))


def four(totals):
    return tuple(getattr(totals, name) for name in TOTALS)


class Examiner(TuningChecks):
    order = ORDER

    def __init__(self, client, model, thread_ids, seed):
        self.client, self.model, self.thread_ids, self.random = client, model, thread_ids, random.Random(seed)
        self.times = [event.time_ns for event in model.events]
        assert self.times == sorted(self.times), "the agent's times contradict the order of the calls"
        self.places = [made.place for made in model.allocations]
        self.peaks = {name: max(history, key=lambda entry: entry[1]) for name, history in model.usage.items()}
        self.frees = None
        self.request, self.row_count = None, 0
        # The C library's frames, under the thread's function.
        answer = client.ask(show={"allocation_id": 1})
        stack = [place_of(answer.frames[index]) for index in answer.allocations[0].stack]
        self.outer = tuple(stack[stack.index(("take_turns", 0)) + 1:])
        whole = client.ask(unfreed={}).status
        self.end_ns = None if whole.live else whole.to_ns

    def examine(self, round_count):
        self.check_info()
        for index in range(round_count):
            # These go through the whole session in Python, so they are left out of every other round.
            slow = (self.check_sizes, self.check_temporaries, self.check_fragmentation) if index % 2 == 0 else ()
            for check in (self.check_unfreed, self.check_tree, self.check_tree_of_frees, self.check_list,
                          self.check_virtual, self.check_counters, self.check_show, self.check_growth,
                          self.check_frames, *slow):
                try:
                    check()
                except AssertionError as error:
                    raise AssertionError(f"in round {index}, the answer to {self.request} is wrong") from error
        assert self.row_count > 10 * round_count, "the questions select next to nothing"

    def ask(self, **query):
        self.request = {"selection": self.selection, **query}
        return self.client.ask(**self.request)

    @staticmethod
    def places_of(answer, stack):
        return tuple(place_of(answer.frames[index]) for index in stack)

    def chance(self, share):
        return self.random.random() < share

    def moment(self, near=None):
        form = self.random.randrange(8) if near is None else 0
        if form == 1:
            place = self.peaks[self.allocators[0] if len(self.allocators) == 1 else "heap"][0]
            return Moment(place + 1, self.times[place], "peak")
        if form in (2, 3, 4):
            text, place = self.random.choice(list(self.model.moments.items()))
            return Moment(place, self.times[place], text.removesuffix("#1"))
        place = self.random.randrange(len(self.times)) if near is None else near + self.random.randrange(3000)
        time_ns = self.times[min(place, len(self.times) - 1)] + self.random.randrange(2)
        text = f"-{self.end_ns - time_ns}ns" if form == 5 and self.end_ns else f"{time_ns}ns"
        return Moment(bisect.bisect_left(self.times, time_ns), time_ns, text)

    def keep(self, field, moment, share, default):
        if not self.chance(share):
            return default
        self.selection[field] = moment.text
        return moment

    def select(self, filters=True, narrow=0.2, scanned=True):
        """Makes a random selection, in self.selection for the collector and in other fields for the model."""
        spellings = self.random.sample(list(SPELLINGS), self.random.choice((0, 0, 1, 1, 3)))
        self.selection = {"allocators": spellings}
        self.allocators = sorted({name for text in spellings for name in SPELLINGS[text]} or ORDER)
        start, end = Moment(0, 0, "start"), Moment(len(self.times), NEVER, "end")
        first, is_narrow = self.moment(), self.chance(narrow)
        first, last = sorted((first, self.moment(first.place if is_narrow else None)))
        self.at = self.keep("at_time", self.moment(last.place if self.chance(0.3) else None), 0.5, end)
        self.end = min(self.keep("to_time", last, 1 if is_narrow else 0.7, end), self.at)
        self.start = min(self.keep("from_time", first, 1 if is_narrow else 0.7, start), self.end)
        self.freed, self.lifetime, self.text, self.tests = None, None, "", []
        if filters and self.chance(0.3):
            self.text = self.selection["filter"] = self.random.choice(("LOAD_level", "menu", "use_P", "x_aud", "zzz"))
        if filters and scanned and self.chance(0.4):
            self.select_scanned(start, end)

    def select_scanned(self, start, end):
        if self.chance(0.3):
            first, last = sorted((self.moment(), self.moment()))
            self.freed = range(self.keep("freed_from_time", first, 1, start).place,
                               self.keep("freed_to_time", last, 0.7, end).place)
        if self.chance(0.3):
            self.lifetime = range(self.random.choice((0, 5000)), 10**self.random.randrange(4, 9) + 1)
            self.selection["lifetime_ns"] = {"min": self.lifetime[0], "max": self.lifetime[-1]}
        if self.chance(0.3):
            low, high = sorted(self.random.choices((0, 32, 32, 100, 4096, 16384, 2**64 - 1), k=2))
            self.selection["size_bytes"] = {"min": low, "max": high}
            self.tests.append(lambda one: low <= one.size <= high)
        if self.chance(0.3):
            named, numbered = self.random.choices(["w0", "w1", "w2", "w3"], k=2)
            self.selection["threads"] = [named, str(self.thread_ids[numbered])]
            self.tests.append(lambda one: one.event.thread in (self.thread_ids[named], self.thread_ids[numbered]))
        if self.chance(0.2):
            values = self.selection["user_data"] = self.random.sample((0, 1, 2, 1 << 62, 3 << 62), 2)
            self.tests.append(lambda one: user_data(one.event) in values)

    def passing(self, candidates):
        """Those allocations or frees that pass the filters on stack, size, thread and user data."""
        if self.text:
            stacks = {stack for stack in {one.event.stack for one in candidates}
                      if any(self.text.lower() in name for name, _ in stack)}
            candidates = [one for one in candidates if one.event.stack in stacks]
        for test in self.tests:
            candidates = list(filter(test, candidates))
        return candidates

    def has_lifetime(self, made):
        return made.ended < self.at.place and (
            self.lifetime is None or self.times[made.ended] - made.event.time_ns in self.lifetime)

    def has_fate(self, made):
        return self.has_lifetime(made) and (self.freed is None or made.ended in self.freed)

    def selected(self, allocators=None, since=None):
        first, end = (bisect.bisect_left(self.places, moment.place) for moment in (self.start, self.end))
        allocators = set(self.allocators if allocators is None else allocators)
        chosen = self.passing([made for made in self.model.allocations[first if since is None else since:end]
                               if made.allocator in allocators])
        return chosen if self.freed is None and self.lifetime is None else list(filter(self.has_fate, chosen))

    def totals_by_stack(self):
        at = self.at.place
        return add_up(((made.allocator, made.event.stack), (1, made.size, made.ended >= at, made.unfreed_bytes(at)))
                      for made in self.selected())

    def selected_frees(self):
        """(allocation, free) for the frees that the title made in the range."""
        if self.frees is None:
            self.frees = sorted(((made, free) for made in self.model.allocations for free in made.late + made.frees
                                 if free.kind != pb.Free.KIND_SUPERSEDED), key=lambda pair: pair[1].place)
        first, end = (bisect.bisect_left(self.frees, moment.place, key=lambda pair: pair[1].place)
                      for moment in (self.start, self.end))
        return [pair for pair in self.frees[first:end] if pair[0].allocator in self.allocators]

    def check_info(self):
        session = self.client.ask(info={}).sessions[0]
        for name in ("event_count", "unmatched_free_count", "superseded_count", "late_free_count", "frame_count"):
            assert getattr(session, name) == self.model.counts[name] > 0, name
        assert [(mark.name, mark.time_ns) for mark in session.marks] == \
            [(f"m{event.size}", event.time_ns) for event in self.model.events if event.kind == pb.EVENT_MARK]
        totals = add_up((made.allocator, (1, made.size, made.ended == NEVER, made.left))
                        for made in self.model.allocations)
        assert [(row.allocator, four(row), row.peak_bytes, row.peak_ns) for row in session.allocators] == \
            [(name, totals[name], self.peaks[name][1], self.times[self.peaks[name][0]]) for name in ORDER]

    def check_unfreed(self):
        self.select()
        limit = self.random.choice((0, 0, 5))
        answer, expected = self.ask(unfreed={"limit": limit}), self.totals_by_stack()
        sums = add_up((name, totals) for (name, _), totals in expected.items())
        assert {row.allocator: four(row.totals) for row in answer.allocators} == \
            {name: sums.get(name, (0, 0, 0, 0)) for name in self.allocators}
        leaks = {(name, stack + self.outer): totals for (name, stack), totals in expected.items() if totals[3]}
        got = {(row.allocator, tuple(place_of(answer.frames[index]) for index in row.stack)): four(row.totals)
               for row in answer.stacks}
        assert got.items() <= leaks.items() and answer.status.total_count == len(leaks)
        assert [totals[3] for totals in got.values()] == \
            sorted((totals[3] for totals in leaks.values()), reverse=True)[:limit or None]
        self.row_count += len(got)

    def compare_tree(self, by_stack, read, sort_columns, **options):
        invert, lines, depth = self.chance(0.5), self.chance(0.5), self.random.choice((0, 0, 1, 4))
        sort = self.random.randrange(5)
        answer = self.ask(tree={"invert": invert, "lines": lines, "depth": depth, "sort": sort, **options})
        rows, cut = [], set()
        for (name, stack), totals in by_stack.items():
            frames = [frame if lines else frame[0] for frame in stack + self.outer][::1 if invert else -1]
            path = (name, *frames[:depth or None])
            rows += [(path[:length + 1], totals) for length in range(len(path))]
            cut |= {path} if 0 < depth < len(frames) else set()
        paths, got, siblings = [], {}, collections.defaultdict(list)
        for node in answer.nodes:
            if node.kind == pb.TreeNode.KIND_ALLOCATOR:
                paths.append((node.allocator,))
            else:
                frame = answer.frames[node.frame]
                paths.append((*paths[node.parent], place_of(frame) if lines else frame.name))
                siblings[node.parent].append(frame.name if sort == 4 else -read(node.totals)[sort_columns[sort]])
            got[paths[-1]] = read(node.totals)
            assert node.truncated == (paths[-1] in cut)
        assert got == add_up(rows) and len(got) == len(paths)
        assert all(keys == sorted(keys) for keys in siblings.values())

    def check_tree(self):
        self.select()
        unfreed_only = self.chance(0.3)
        by_stack = {key: totals for key, totals in self.totals_by_stack().items() if totals[3] or not unfreed_only}
        self.compare_tree(by_stack, four, (3, 2, 1, 0), unfreed_only=unfreed_only)

    def check_tree_of_frees(self):
        self.select()
        pairs = self.selected_frees()
        if self.freed is not None or self.lifetime is not None:
            pairs = [(made, free) for made, free in pairs if (self.freed is None or free.place in self.freed) and
                     (self.lifetime is None or self.has_lifetime(made))]
        kept = set(self.passing([free for _, free in pairs]))
        by_stack = add_up(((made.allocator, free.event.stack), (1, free.size)) for made, free in pairs if free in kept)
        self.compare_tree(by_stack, lambda totals: (totals.free_count, totals.freed_bytes), (1, 0, 1, 0), frees=True)

    def reserved_bytes(self, made):
        reservation = made if made.allocator == "reserved" else made.reservation
        return reservation.unfreed_bytes(self.at.place) if reservation else 0

    def compare_rows(self, answer, expected, stacks):
        assert [(row.id, row.allocator, row.time_ns, row.thread, row.address, row.size, row.unfreed_bytes,
                 row.unfreed_reserved_bytes, row.user_data, row.call,
                 tuple(place_of(answer.frames[index]) for index in row.stack)) for row in answer.allocations] == \
            [(made.id, made.allocator, made.event.time_ns, made.event.thread, made.address, made.size,
              made.unfreed_bytes(self.at.place), self.reserved_bytes(made), user_data(made.event) or 0,
              CALLS.get(made.event.kind, ""), made.event.stack + self.outer if stacks else ()) for made in expected]
        self.row_count += len(expected)

    def compare_list(self, rows, **options):
        keys = (lambda made: made.id, lambda made: made.size, lambda made: made.unfreed_bytes(self.at.place),
                self.reserved_bytes, lambda made: made.address, lambda made: made.event.thread,
                lambda made: ORDER.index(made.allocator), lambda made: user_data(made.event) or 0)
        sort, descending, stacks = self.random.choice((0, 0, *range(8))), self.chance(0.5), self.chance(0.3)
        offset = self.random.choice((0, 0, 7, self.random.randrange(len(rows) + 2)))
        limit = self.random.choice((1, 50, 0 if len(rows) - offset < 3000 else 500))
        answer = self.ask(allocations={"sort": sort, "descending": descending, "offset": offset, "limit": limit,
                                       "stacks": stacks, **options})
        rows = sorted(rows, key=keys[sort], reverse=descending)[offset:]
        self.compare_rows(answer, rows[:limit or None], stacks)
        assert answer.status.truncated == (0 < limit < len(rows))

    def check_list(self):
        self.select()
        only = self.chance(0.4)
        self.compare_list([made for made in self.selected() if made.ended >= self.at.place or not only],
                          unfreed_only=only)

    def check_virtual(self):
        self.select()
        only = self.chance(0.4)
        names = set(self.allocators if self.selection["allocators"] else ("virtual", "reserved")) & set(ORDER[1:4])
        # A call's `virtual` allocation comes last. The file pages that an mremap moves have a row of their own.
        calls = {(made.place, made.allocator == "mapped"): made for made in self.selected(ORDER[1:4])}
        following = self.model.allocations
        rows = [made for made in calls.values()
                if not (made.id < len(following) and following[made.id].reservation is made) and
                (made.allocator in names or made.reservation and "reserved" in names) and
                (not only or made.unfreed_bytes(self.at.place) or self.reserved_bytes(made))]
        self.compare_list(rows, unfreed_only=only, virtual_calls=True)

    def check_show(self):
        for _ in range(6):
            self.selection = {}
            index = self.random.randrange(len(self.places))
            made = max(self.model.allocations[index:index + self.random.choice((1, 20, 500))],
                       key=lambda one: len(one.frees) + 2 * len(one.late))
            self.allocators = ORDER
            self.at = self.keep("at_time", self.moment(made.place + 1), 0.3, Moment(len(self.times), NEVER, "end"))
            if made.place < self.at.place:
                self.compare_story(made)

    def compare_story(self, made):
        answer, at = self.ask(show={"allocation_id": made.id}), self.at.place
        self.compare_rows(answer, [made], True)
        frees = [(made, free) for free in made.late + made.frees if free.place < at <= free.claimed]
        own = {free.place for _, free in frees}
        if made.reservation:
            frees += [(made.reservation, free) for free in made.reservation.frees
                      if free.place < at and free.place not in own]
        assert [(row.allocator, row.time_ns, row.thread, row.address, row.size, row.kind, row.user_data, row.call,
                 tuple(place_of(answer.frames[index]) for index in row.stack)) for row in answer.frees] == \
            [(owner.allocator, free.event.time_ns, free.event.thread, free.address, free.size, free.kind,
              user_data(free.event) or 0, CALLS.get(free.event.kind, ""), free.event.stack + self.outer)
             for owner, free in sorted(frees, key=lambda pair: pair[1].step)]

    def check_counters(self):
        self.select(filters=self.chance(0.5))
        count = self.random.choice((1, 2, 7, 60, 1000))
        answer = self.ask(counters={"bucket_count": count})
        from_ns, to_ns, bucket_ns = answer.status.from_ns, answer.status.to_ns, answer.status.bucket_ns
        assert from_ns == self.start.time_ns
        assert to_ns > self.times[-1] if self.end.time_ns == NEVER else to_ns == self.end.time_ns
        assert bucket_ns == max(1, -((from_ns - to_ns) // count))

        def bucket(place):
            return min((self.times[place] - from_ns) // bucket_ns, count - 1)

        at = self.at.place
        made_in = add_up(((made.allocator, bucket(made.place)), (1, made.ended >= at, made.unfreed_bytes(at)))
                         for made in self.selected())
        is_filtered = self.text or self.tests or self.freed is not None or self.lifetime is not None
        chosen = set(self.selected(since=0)) if is_filtered else None
        freed_in = collections.Counter((made.allocator, bucket(free.place)) for made, free in self.selected_frees()
                                       if not is_filtered or made in chosen)
        assert sorted(row.allocator for row in answer.counters) == self.allocators
        for row in answer.counters:
            assert list(zip(row.allocation_count, row.unfreed_count, row.unfreed_bytes)) == \
                [made_in.get((row.allocator, index), (0, 0, 0)) for index in range(count)]
            assert list(row.free_count) == [freed_in[row.allocator, index] for index in range(count)]
            history = usage_of(chosen, row.allocator) if is_filtered else self.model.usage[row.allocator]
            first, end = (bisect.bisect_left(history, (moment.place,)) for moment in (self.start, self.end))
            live = history[first - 1][1] if first else 0
            usage, peak = [], (live, from_ns)
            for place, after in history[first:end]:
                usage += [live] * (bucket(place) + 1 - len(usage))
                usage[-1] = max(usage[-1], live := after)
                peak = (live, self.times[place]) if live > peak[0] else peak
            assert list(row.memory_usage) == usage + [live] * (count - len(usage))
            assert (row.peak_bytes, row.peak_ns) == peak

    def named_moments(self, prefix):
        return [Moment(place, self.times[place], text) for text, place in self.model.moments.items()
                if text.startswith(prefix)]

    def check_growth(self):
        self.select(scanned=False)
        if self.chance(0.5):
            every = f"mark:m{self.random.randrange(3)}"
            moments = [use for use in self.named_moments(every) if self.start[:2] <= use[:2] <= self.end[:2]]
        else:
            period_ns = self.times[-1] // self.random.choice((3, 20, 300))
            every = f"{period_ns}ns"
            last_ns = min(self.end.time_ns, self.client.ask(info={}).sessions[0].duration_ns - 1)
            moments = [Moment(bisect.bisect_left(self.times, time_ns), time_ns, "")
                       for time_ns in range(self.start.time_ns, last_ns + 1, period_ns) if time_ns]
            moments[:1] = [self.start] if self.start.time_ns and moments else moments[:1]
        answer = self.ask(growth={"every": every})
        assert list(answer.moments[:len(moments)]) == [moment.time_ns for moment in moments]
        assert len(answer.moments) == len(moments) or answer.status.live  # Its end moves on with each heartbeat.

        places, changes = [moment.place for moment in moments], collections.defaultdict(collections.Counter)
        for made in self.passing([made for made in self.model.allocations if made.allocator in self.allocators]):
            by_moment = changes[made.allocator, made.event.stack + self.outer]
            by_moment[bisect.bisect_right(places, made.place)] += made.size
            for free in made.frees:
                by_moment[bisect.bisect_right(places, free.place)] -= free.size
        expected = {key: list(itertools.accumulate(by_moment[index] for index in range(len(places))))
                    for key, by_moment in changes.items()}
        got = {(row.allocator, tuple(place_of(answer.frames[index]) for index in row.stack)):
               list(row.live_bytes[:len(places)]) for row in answer.growth}
        assert len(got) == len(answer.growth)
        assert {key: series for key, series in got.items() if any(series)} == \
            {key: series for key, series in expected.items() if any(series)}
        self.row_count += len(got)

    def check_frames(self):
        self.select()
        sort, limit = self.random.choice((0, 0, 1, 3, 4, 5, 6)), self.random.choice((0, 0, 4))
        answer = self.ask(frames={"sort": sort, "limit": limit})
        starts = [start for start in self.named_moments("frame:") if start[:2] < self.at[:2]]
        horizon = Moment(self.at.place, answer.status.duration_ns if self.at.time_ns == NEVER else self.at.time_ns, "")
        spans = [(number, start, end) for number, (start, end) in enumerate(zip(starts, starts[1:] + [horizon]))
                 if self.start[:2] <= start[:2] < self.end[:2]]
        rows = []
        if spans:
            self.start, self.end = spans[0][1], spans[-1][2]
            places, at = [start.place for _, start, _ in spans], self.at.place
            cells = add_up(((bisect.bisect(places, made.place) - 1, made.allocator),
                            (1, made.size, made.ended >= at, made.unfreed_bytes(at))) for made in self.selected())
            rows = [(number, start.time_ns, end.time_ns - start.time_ns, end is horizon,
                     [(name, cells[index, name]) for name in ORDER if (index, name) in cells])
                    for index, (number, start, end) in enumerate(spans)]
        if sort:
            rows.sort(key=lambda row: -(row[2] if sort == 1 else max([0] + [cell[sort - 3] for _, cell in row[4]])))
        assert [(row.frame, row.time_ns, row.duration_ns, row.open,
                 [(cell.allocator, four(cell.totals)) for cell in row.allocators])
                for row in answer.frame_totals] == rows[:limit or None]
        assert answer.status.total_count == len(rows)
