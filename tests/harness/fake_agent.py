"""An agent that sends exactly the events that a test chooses, as heapwire.proto's "Recording" section lays them out.

    with FakeAgent(server.address) as agent:
        session = agent.begin("level1")
        stack = agent.stack(0x20, 0x10)          # game+0x20, called from game+0x10
        agent.heap_alloc(100, 0x1000, 64, stack=stack)
        agent.heap_free(200, 0x1000, thread=2)
        agent.end()
    server.cli.json("wait", session)

Nothing is sent before flush() or end(). The test keeps each thread's times in order, and those of one flush before the
next. No heartbeats are sent unless it asks for them.
"""
from harness.wire import Peer, pb

ALL_KINDS = pb.CAPTURE_HEAP | pb.CAPTURE_VIRTUAL | pb.CAPTURE_CUSTOM
MASK_64 = (1 << 64) - 1


def varint(value):
    out = bytearray()
    while value > 0x7f:
        out.append(value & 0x7f | 0x80)
        value >>= 7
    out.append(value)
    return out


def zigzag_difference(value, before):
    difference = (value - before) & MASK_64
    return varint(((difference << 1) ^ -(difference >> 63)) & MASK_64)


def encoded(text):
    return text if isinstance(text, bytes) else text.encode()


class Run:
    """One thread's events, as the columns of an EventRun."""

    def __init__(self, thread):
        self.thread = thread
        self.columns = {name: bytearray() for name in ("kinds", "times", "stacks", "addresses", "sizes", "extras")}
        self.texts = []
        self.time_ns = self.address = 0
        self.stacks = [0, 0]

    def add(self, kind, time_ns, address=0, size=0, extras=(), stack=0, text=None):
        assert time_ns >= self.time_ns, "a thread's events must be in time order"
        self.columns["kinds"].append(kind | len(extras) << 5)
        self.columns["times"] += varint(time_ns - self.time_ns)
        self.columns["stacks"] += zigzag_difference(stack, self.stacks[kind & 1])
        self.columns["addresses"] += zigzag_difference(address, self.address)
        if kind != pb.EVENT_HEAP_FREE:
            self.columns["sizes"] += varint(size)
        for value in extras:
            self.columns["extras"] += varint(value)
        if text is not None:
            self.texts.append(encoded(text))
        self.time_ns, self.address, self.stacks[kind & 1] = time_ns, address, stack

    def message(self):
        return pb.EventRun(thread=self.thread, texts=self.texts,
                           **{name: bytes(column) for name, column in self.columns.items()})


class FakeAgent(Peer):
    """`process` overrides fields of the Hello's Process. Event methods also take `stack` and `thread`."""

    def __init__(self, address, token="", **process):
        super().__init__(address)
        process = {"path": b"/titles/game", "process_id": 4242, "host": b"devkit", "os": "linux",
                   "architecture": "x86_64", "page_bytes": 4096, **process}
        welcome = self.hello(pb.ROLE_AGENT, token, process=pb.Process(**process))
        assert welcome is not None and not welcome.HasField("error"), welcome
        self.welcome = welcome
        self.commands = []  # Those that arrived while command() waited for another.

    def command(self, name):
        """Waits for an AgentCommand with this field, and returns the field."""
        while (command := self.receive(pb.AgentCommand)) is not None:
            if command.HasField(name):
                return getattr(command, name)
            self.commands.append(command)
        raise AssertionError(f"the collector closed the connection before `{name}`, after {self.commands}")

    def begin(self, name="", kinds=ALL_KINDS, **fields):
        """Begins a capture, and returns its session's id."""
        self.time_ns = 0
        self._definitions = pb.Definitions()
        self._modules, self._codes, self._nodes, self._threads, self._runs = {}, {}, {}, set(), {}
        self._tags = {}
        self.send(pb.AgentMessage(begin=pb.CaptureBegin(name=encoded(name), kinds=kinds, **fields)))
        return self.command("session_id")

    def find_functions(self, module, symbols=(), functions=(), candidates=(), **fields):
        """Asks about a ModuleLoad. Returns two dicts, of symbols and of functions, from a name to its FoundFunction."""
        question = pb.FindFunctions(id=len(symbols) + 7, module=module, symbols=map(encoded, symbols),
                                    functions=map(encoded, functions), candidates=candidates, **fields)
        self.send(pb.AgentMessage(find_functions=question))
        answer = self.command("found_functions")
        assert answer.id == question.id and answer.ByteSize() <= 16 << 10
        return ({symbols[entry.index]: entry for entry in answer.symbols},
                {functions[entry.index]: entry for entry in answer.functions})

    def hooked_functions(self, module, heap=(), custom=()):
        self.send(pb.AgentMessage(hooked_functions=pb.HookedFunctions(module=module, heap=heap, custom=custom)))

    def module(self, path, build_id=b"", load_address=0):
        """The number of this module, which is defined on first use."""
        key = (path, build_id, load_address)
        if key not in self._modules:
            self._definitions.modules.add(path=encoded(path), build_id=build_id, load_address=load_address)
            self._modules[key] = len(self._modules) + 1
        return self._modules[key]

    def stack(self, *frames):
        """The node of a stack, innermost frame first. A frame is (module number, address), or an address in `game`."""
        node = 0
        for frame in reversed(frames):
            code = self._code(*(frame if isinstance(frame, tuple) else (self.module("/titles/game"), frame)))
            if (node, code) not in self._nodes:
                self._nodes[node, code] = number = len(self._nodes) + 1
                self._definitions.node_parents.append(number - node if node else 0)
                self._definitions.node_codes.append(code)
            node = self._nodes[node, code]
        return node

    def tagged(self, stack, *names):
        """The node of a stack under these pushes of tags, outermost first."""
        tag = 0
        for name in names:
            if (tag, name) not in self._tags:
                self._tags[tag, name] = len(self._tags) + 1
                self._definitions.tags.add(parent=tag, name=encoded(name))
            tag = self._tags[tag, name]
        if tag and (stack, -tag) not in self._nodes:
            self._nodes[stack, -tag] = number = len(self._nodes) + 1
            self._definitions.node_parents.append(number - stack if stack else 0)
            self._definitions.node_codes.append(0)
            self._definitions.node_tags.append(tag)
        return self._nodes[stack, -tag] if tag else stack

    def _code(self, module, address):
        if (module, address) not in self._codes:
            self._codes[module, address] = len(self._codes) + 1
            self._definitions.code_modules.append(module)
            self._definitions.code_addresses.append(address)
        return self._codes[module, address]

    def name_thread(self, thread, name):
        self._threads.add(thread)
        self._definitions.threads.add(id=thread, os_id=1000 + thread, name=encoded(name))

    def name_allocator(self, allocator, name):
        self._definitions.allocator_names.add(id=allocator, name=encoded(name))

    def event(self, kind, time_ns, address=0, size=0, extras=(), stack=0, thread=1, text=None):
        """Any EventKind."""
        if thread not in self._threads:
            self.name_thread(thread, f"thread{thread}")
        if thread not in self._runs:
            self._runs[thread] = Run(thread)
        self._runs[thread].add(kind, time_ns, address, size, extras, stack, text)
        self.time_ns = max(self.time_ns, time_ns)

    def heap_alloc(self, time_ns, address, size, heap=None, **where):
        self.event(pb.EVENT_HEAP_ALLOC, time_ns, address, size, () if heap is None else (heap,), **where)

    def heap_free(self, time_ns, address, **where):
        self.event(pb.EVENT_HEAP_FREE, time_ns, address, **where)

    def custom_alloc(self, time_ns, allocator, address, size, user_data=0, **where):
        self.event(pb.EVENT_CUSTOM_ALLOC, time_ns, address, size, (allocator, user_data), **where)

    def custom_free(self, time_ns, allocator, address, size=0, user_data=0, **where):
        self.event(pb.EVENT_CUSTOM_FREE, time_ns, address, size, (allocator, user_data), **where)

    def custom_free_all(self, time_ns, allocator, **where):
        self.event(pb.EVENT_CUSTOM_FREE_ALL, time_ns, extras=(allocator,), **where)

    def mmap(self, time_ns, address, size, protection=0x3, flags=0x22, **where):
        """By default PROT_READ | PROT_WRITE and MAP_PRIVATE | MAP_ANONYMOUS."""
        self.event(pb.EVENT_MMAP, time_ns, address, size, (protection, flags), **where)

    def munmap(self, time_ns, address, size, **where):
        self.event(pb.EVENT_MUNMAP, time_ns, address, size, **where)

    def alloc_failed(self, time_ns, size, allocator=pb.FAILED_HEAP, key=0, **where):
        self.event(pb.EVENT_ALLOC_FAILED, time_ns, size=size, extras=(allocator, key), **where)

    def mark(self, time_ns, name, **where):
        self.event(pb.EVENT_MARK, time_ns, text=name, **where)

    def frame(self, time_ns, number, **where):
        self.event(pb.EVENT_FRAME, time_ns, size=number, **where)

    def flush(self):
        """Sends the new definitions, then the events so far as one message."""
        if self._definitions.ByteSize():
            self.send(pb.AgentMessage(definitions=self._definitions))
        if self._runs:
            self.send(pb.AgentMessage(events=pb.Events(runs=[run.message() for run in self._runs.values()])))
        self._definitions, self._runs = pb.Definitions(), {}

    def gap(self, from_ns, to_ns, event_count=0, cause="buffer_full"):
        self.flush()
        self.send(pb.AgentMessage(gap=pb.Gap(from_ns=from_ns, to_ns=to_ns, event_count=event_count, cause=cause)))
        self.time_ns = max(self.time_ns, to_ns)

    def sample(self, time_ns, resident_bytes, private_bytes):
        self.send(pb.AgentMessage(sample=pb.MemorySample(time_ns=time_ns, resident_bytes=resident_bytes,
                                                         private_bytes=private_bytes)))

    def snapshot_begin(self, time_ns, **fields):
        """Sends the events so far, and returns the SnapshotBegin."""
        self.flush()
        begin = pb.SnapshotBegin(id=1, time_ns=time_ns, **fields)
        self.send(pb.AgentMessage(snapshot_begin=begin))
        return begin

    def snapshot_end(self, begin, holders, **part):
        """`holders` has a pair for each block: whether it is lost, and a block's index, ("root", NUMBER) or None."""
        verdicts = bytearray()
        for index, (is_lost, holder) in enumerate(holders):
            if isinstance(holder, int):
                coded = (holder - index) * 4 if holder >= index else (index - holder) * 4 - 2
            else:
                coded = holder[1] * 2 + 1 if holder else 0
            verdicts += varint(coded * 4 + is_lost)
        self.send(pb.AgentMessage(snapshot_part=pb.SnapshotPart(verdicts=bytes(verdicts), **part)))
        self.send(pb.AgentMessage(snapshot_end=pb.SnapshotEnd(begin=begin, pause_ns=5, resident_bytes=1 << 20)))

    def heartbeat(self, time_ns):
        self.flush()
        self.send(pb.AgentMessage(heartbeat=pb.Heartbeat(time_ns=time_ns)))
        self.time_ns = max(self.time_ns, time_ns)

    def goodbye(self, cause=pb.Goodbye.CAUSE_EXIT, time_ns=None, **fields):
        """Sends what is left and a Goodbye, by default at the last event's time, and waits for the receipt.

        Without a resume key, that says only that all has arrived. A live query may not see it yet."""
        self.flush()
        if cause == pb.Goodbye.CAUSE_EXIT:
            fields.setdefault("status", pb.ExitStatus(exit_code=0))
        time_ns = self.time_ns if time_ns is None else time_ns
        self.send(pb.AgentMessage(goodbye=pb.Goodbye(cause=cause, time_ns=time_ns, **fields)))
        self.command("goodbye_received")

    def end(self, **goodbye):
        """Ends as a title that exits does. `heapwire wait` tells when the session is finished."""
        self.goodbye(**goodbye)
        self.close()
