"""What `frames` makes of waits, gaps and heaps. test_model_random.py checks its totals."""
from harness.cli import totals
from harness.wire import pb


def columns(answer, *names):
    return [tuple(frame[name] for name in names) for frame in answer["frames"]]


def test_waits_are_split_among_frames_and_count_once_where_threads_overlap(title):
    for number in range(4):
        title.frame(1000 * (number + 1), number)
    title.event(pb.EVENT_WAIT, 1100, size=600, thread=2)  # From before the first frame.
    title.event(pb.EVENT_WAIT, 1500, size=200, thread=2)
    title.event(pb.EVENT_WAIT, 1600, size=200, thread=3)  # Half of it with the one before.
    title.event(pb.EVENT_WAIT, 3250, size=1350, thread=3)  # Through all of frame 1.
    assert columns(title.json("frames"), "frame", "wait_ns") == [(0, 100 + 300 + 100), (1, 1000), (2, 250), (3, 0)]
    assert columns(title.json("frames", "--sort", "wait", "--limit", 1), "frame") == [(1,)]
    assert "The agent made 3 frames wait" in title.server.cli("frames", title.session).stdout


def test_last_frame_is_open_and_is_not_called_the_slowest(title):
    for number, time_ns in enumerate((100, 200, 500, 600)):
        title.frame(time_ns, number)
    title.heap_alloc(9000, 0x1000, 8)
    assert columns(title.json("frames", "--to", "frame:3"), "duration_ns", "open") == \
        [(100, False), (300, False), (100, False)]
    assert columns(title.json("frames", "--at", "550ns", "--from", "frame:2"), "duration_ns", "open") == [(50, True)]
    assert columns(title.json("frames", "--sort", "duration"), "frame") == [(3,), (1,), (0,), (2,)]
    text = title.server.cli("frames", title.session, "--sort", "duration").stdout
    assert "the slowest, frame 1," in text and "--from frame:1 --to frame:2" in text


def test_windows_heaps_count_apart_and_under_heap(title):
    title.frame(10, 0)
    title.heap_alloc(11, 0x1000, 8, heap=0x10)
    title.heap_alloc(12, 0x2000, 32, heap=0x20)
    title.heap_free(13, 0x1000)
    (frame,) = title.json("frames")["frames"]
    assert {entry["allocator"]: tuple(totals(entry).values()) for entry in frame["allocators"]} == \
        {"heap": (2, 40, 1, 32), "heap:0x10": (1, 8, 0, 0), "heap:0x20": (1, 32, 1, 32)}


def test_command_suggested_for_a_frame_before_a_gap_runs(title):
    title.frame(100, 0)
    title.frame(200, 1)
    title.heap_alloc(210, 0x1000, 8)
    title.gap(300, 800, 5)
    title.frame(900, 5)
    title.frame(1000, 6)
    assert columns(title.json("frames", "--to", "frame:6"), "frame", "duration_ns") == [(0, 100), (1, 700), (5, 100)]
    text = title.server.cli("frames", title.session).stdout
    command = text[text.index("heapwire tree"):].splitlines()[0].split()
    assert "8 B" in title.server.cli(*command[1:]).stdout


def test_session_without_frames_says_how_to_get_them(title):
    title.heap_alloc(1, 0x1000, 8)
    assert title.json("frames")["frames"] == []
    assert "heapwire_frame()" in title.server.cli("frames", title.session).stdout
