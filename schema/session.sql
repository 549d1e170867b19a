-- A heapwire session file, format 2. docs/file-format.md describes the blobs.
--
-- Times are nanoseconds since the capture began. A "record" is one allocation, or one step in freeing one, and a
-- "position" counts the records before a point in the session's one order. Numbers of 2^63 and more, such as some
-- addresses, are stored as the negative number with the same bits.

PRAGMA application_id = 1752656242; -- "hwir"
PRAGMA user_version = 2;

-- ---------------------------------------------------------------------------------------------------------------------
-- Plain tables, for people as well
-- ---------------------------------------------------------------------------------------------------------------------

-- One row.
CREATE TABLE session (
    id                      INTEGER NOT NULL, -- in the store that recorded it
    name                    TEXT NOT NULL,
    program                 TEXT NOT NULL,
    program_path            TEXT NOT NULL,
    host                    TEXT NOT NULL,
    os                      TEXT NOT NULL,
    architecture            TEXT NOT NULL,
    process_id              INTEGER NOT NULL,
    run_id                  TEXT NOT NULL,
    started_unix_ns         INTEGER NOT NULL,
    kinds                   INTEGER NOT NULL, -- captured: 1 heap, 2 virtual, 4 custom
    free_stacks             INTEGER NOT NULL,
    began_late              INTEGER NOT NULL, -- the title ran before the capture did
    previous_session_id     INTEGER NOT NULL, -- or 0
    end_cause               TEXT,             -- NULL while live
    end_detail              TEXT,
    complete                INTEGER NOT NULL DEFAULT 0, -- as `heapwire info` says
    exit_code               INTEGER,
    signal                  INTEGER,
    duration_ns             INTEGER NOT NULL DEFAULT 0,
    event_count             INTEGER NOT NULL DEFAULT 0,
    lost_event_count        INTEGER NOT NULL DEFAULT 0,
    unmatched_free_count    INTEGER NOT NULL DEFAULT 0,
    superseded_count        INTEGER NOT NULL DEFAULT 0,
    custom_superseded_count INTEGER NOT NULL DEFAULT 0, -- the custom allocators' part of superseded_count
    late_free_count         INTEGER NOT NULL DEFAULT 0,
    frame_count             INTEGER NOT NULL DEFAULT 0,
    wait_ns                 INTEGER NOT NULL DEFAULT 0,
    unrecorded_child_count  INTEGER NOT NULL DEFAULT 0,
    failed_allocation_count INTEGER NOT NULL DEFAULT 0,
    record_count            INTEGER NOT NULL DEFAULT 0,
    resolved_code_count     INTEGER NOT NULL DEFAULT 0, -- code addresses whose symbols have been looked up
    summarized              INTEGER NOT NULL DEFAULT 0  -- the survivors and unfreed_stacks have been written
);

-- One row: what else it takes to judge how much of the title the session covers. A file of format 1 lacks the table.
CREATE TABLE evidence (
    unmatched_heap_free_count INTEGER NOT NULL DEFAULT 0, -- 0 if the capture began late
    unmatched_heap_free_stack INTEGER NOT NULL DEFAULT 0, -- of the first
    superseded_heap_count     INTEGER NOT NULL DEFAULT 0,
    superseded_heap_stack     INTEGER NOT NULL DEFAULT 0, -- that made the first of those blocks
    older_heap_bytes          INTEGER NOT NULL DEFAULT 0, -- freed, of blocks from before the capture
    ambiguous_free_count      INTEGER NOT NULL DEFAULT 0, -- of custom allocators
    private_growth_bytes      INTEGER NOT NULL DEFAULT 0, -- from the first sample to the highest
    static_bytes              INTEGER NOT NULL DEFAULT 0, -- how much of that static data and stacks can be
    has_other_malloc          INTEGER NOT NULL DEFAULT 0, -- the recorded heap is not the C library's
    peak_resident_bytes       INTEGER NOT NULL DEFAULT 0, -- these three are 0 unless children ran unrecorded
    child_peak_resident_bytes INTEGER NOT NULL DEFAULT 0,
    running_child_count       INTEGER NOT NULL DEFAULT 0
);

-- Each custom allocator whose functions are hooked, with the signs that the hooks miss calls. A file may lack the table.
CREATE TABLE hooked_allocators (
    key                  INTEGER PRIMARY KEY, -- the custom id
    unmatched_free_count INTEGER NOT NULL,    -- 0 if the capture began late
    unmatched_free_stack INTEGER NOT NULL,    -- of the first
    superseded_count     INTEGER NOT NULL,
    superseded_stack     INTEGER NOT NULL     -- that made the first of those blocks
);

CREATE TABLE notes (
    -- 'started_as', 'argument' (in order), 'label' (KEY=VALUE), 'notice' (a warning from the agent), 'unseen' (one
    -- that says that calls are not recorded), 'unseen_frees' ('heap' or 'custom': whose frees may be among those),
    -- 'page_bytes' (the title's page size), 'reallocs' ('heap' or 'custom': whose reallocs are all in list 13),
    -- or 'requires' (a part of the format that a reader must know)
    kind TEXT NOT NULL,
    text TEXT NOT NULL
);

-- Each load of an executable or library.
CREATE TABLE modules (
    id           INTEGER PRIMARY KEY,
    path         TEXT NOT NULL,
    raw_path     BLOB NOT NULL, -- as the agent gave it, which need not be UTF-8
    build_id     BLOB NOT NULL,
    load_address INTEGER NOT NULL,
    symbols      TEXT NOT NULL DEFAULT 'none',
    problem      TEXT -- why its frames have no names
);

CREATE TABLE threads (
    id    INTEGER PRIMARY KEY,
    os_id INTEGER NOT NULL,
    name  TEXT NOT NULL
);

-- Allocators overlap, so do not add their totals up.
CREATE TABLE allocators (
    id               INTEGER PRIMARY KEY, -- 0 heap, 1 virtual, 2 reserved, 3 mapped, then in order of first use
    allocator        TEXT NOT NULL,       -- 'heap', 'custom:7', 'heap:0x…' (a part of 'heap')
    name             TEXT,                -- given by the title
    kind             INTEGER NOT NULL,    -- 0 to 3 as above, 4 custom, 5 one Windows heap
    key              INTEGER NOT NULL,    -- the custom id or the heap handle
    allocation_count INTEGER NOT NULL,
    allocated_bytes  INTEGER NOT NULL,
    unfreed_count    INTEGER NOT NULL,
    unfreed_bytes    INTEGER NOT NULL,
    peak_bytes       INTEGER NOT NULL,
    peak_ns          INTEGER NOT NULL,
    peak_position    INTEGER NOT NULL,
    peak_next_id     INTEGER NOT NULL -- the first allocation after the peak
);

-- One row if the heap was sampled. Heap figures in all tables are then estimates. A file may lack this table.
CREATE TABLE sampling (
    interval_bytes INTEGER NOT NULL, -- one allocation was recorded in so many bytes, on average
    seed           INTEGER NOT NULL  -- for rounding weights
);

-- Each allocator that was sampled. An error is half the width of a 95% interval. A file may lack this table.
CREATE TABLE allocator_errors (
    id                        INTEGER PRIMARY KEY, -- as in `allocators`
    allocation_count_error    INTEGER NOT NULL,
    allocated_bytes_error     INTEGER NOT NULL,
    unfreed_count_error       INTEGER NOT NULL,
    unfreed_bytes_error       INTEGER NOT NULL,
    peak_bytes_error          INTEGER NOT NULL,
    allocation_count_variance INTEGER NOT NULL,
    allocated_bytes_variance  INTEGER NOT NULL, -- those of bytes are in 65,536ths of the interval squared
    unfreed_count_variance    INTEGER NOT NULL,
    unfreed_bytes_variance    INTEGER NOT NULL,
    peak_bytes_variance       INTEGER NOT NULL
);

CREATE TABLE marks (
    name     TEXT NOT NULL,
    time_ns  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    next_id  INTEGER NOT NULL -- the first allocation after it
);

-- Where each of the title's frames starts.
CREATE TABLE frames (
    number   INTEGER PRIMARY KEY,
    time_ns  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    next_id  INTEGER NOT NULL
);

-- Where events are missing.
CREATE TABLE gaps (
    from_ns     INTEGER NOT NULL,
    to_ns       INTEGER NOT NULL,
    event_count INTEGER, -- NULL if unknown
    cause       TEXT NOT NULL
);

-- When the agent made a thread wait for room in its buffer, or all of them for a snapshot.
CREATE TABLE waits (
    from_ns INTEGER NOT NULL,
    to_ns   INTEGER NOT NULL,
    thread  INTEGER NOT NULL -- 0 for all
);

-- A file may lack this table and the next four. List 12 has the verdict on each block.
CREATE TABLE snapshots (
    number         INTEGER PRIMARY KEY, -- from 1
    time_ns        INTEGER NOT NULL,
    position       INTEGER NOT NULL,
    next_id        INTEGER NOT NULL, -- the first allocation after it
    pause_ns       INTEGER NOT NULL,
    cause          TEXT NOT NULL,    -- 'exit', 'title' or 'command'
    resident_bytes INTEGER NOT NULL, -- of the whole process, by the OS's count
    problem        TEXT              -- why its verdicts are in doubt
);

-- Those that could not be taken.
CREATE TABLE failed_snapshots (
    time_ns  INTEGER NOT NULL,
    pause_ns INTEGER NOT NULL,
    cause    TEXT NOT NULL,
    problem  TEXT NOT NULL
);

-- Each allocator whose blocks a snapshot has judged. Direct is a part of lost.
CREATE TABLE snapshot_totals (
    snapshot     INTEGER NOT NULL,
    allocator_id INTEGER NOT NULL, -- Windows heaps count as 0
    kept_count   INTEGER NOT NULL,
    kept_bytes   INTEGER NOT NULL,
    lost_count   INTEGER NOT NULL,
    lost_bytes   INTEGER NOT NULL,
    direct_count INTEGER NOT NULL,
    direct_bytes INTEGER NOT NULL
);

-- Where the chains of pointers start. Several rows may have the same kind and name, and then mean one root.
CREATE TABLE snapshot_roots (
    snapshot  INTEGER NOT NULL,
    id        INTEGER NOT NULL, -- from 1 in each snapshot
    kind      TEXT NOT NULL,    -- 'global', 'thread', 'thread_local' or 'mapping'
    name      TEXT NOT NULL,
    module_id INTEGER NOT NULL, -- of a global, or 0
    address   INTEGER NOT NULL, -- of a global within its module, or of a mapping
    stack_id  INTEGER NOT NULL, -- that made a mapping, or 0
    PRIMARY KEY (snapshot, id)
) WITHOUT ROWID;

-- The address map. A region's live_bytes count as the part 'heap_live', and its other resident bytes as its own part.
CREATE TABLE snapshot_regions (
    snapshot             INTEGER NOT NULL,
    address              INTEGER NOT NULL,
    size                 INTEGER NOT NULL,
    protection           TEXT NOT NULL,    -- such as 'rw-'
    part                 TEXT NOT NULL,    -- as `heapwire footprint` names them, but never 'heap_live'
    name                 TEXT NOT NULL,    -- of its file or thread, or empty
    stack_id             INTEGER NOT NULL, -- that mapped it, or 0
    resident_bytes       INTEGER NOT NULL,
    live_bytes           INTEGER NOT NULL, -- those of them that are in live heap blocks
    untouched_bytes      INTEGER NOT NULL, -- it is writable, and these take no memory yet
    live_untouched_bytes INTEGER NOT NULL, -- those of them that are in live heap blocks
    PRIMARY KEY (snapshot, address)
) WITHOUT ROWID;

-- Each path of tags under which something was recorded, and the paths above it.
CREATE TABLE tags (
    id     INTEGER PRIMARY KEY, -- from 1
    parent INTEGER NOT NULL,    -- a lower id, or 0
    name   TEXT NOT NULL        -- the path's last part
);

-- Calls that found no memory: the first 100 of each allocator and stack, and then its latest at each commit.
CREATE TABLE failed_allocations (
    number       INTEGER PRIMARY KEY, -- among all of the session's, from 1
    time_ns      INTEGER NOT NULL,
    position     INTEGER NOT NULL,
    next_id      INTEGER NOT NULL,
    allocator_id INTEGER NOT NULL,
    size         INTEGER NOT NULL,
    thread       INTEGER NOT NULL,
    stack_id     INTEGER NOT NULL,
    tag_id       INTEGER NOT NULL,    -- or 0
    repeat       INTEGER NOT NULL     -- its place among those of its allocator and stack, from 1
);

-- What the OS said that the whole process used, ten times a second.
CREATE TABLE process_memory (
    time_ns        INTEGER PRIMARY KEY,
    resident_bytes INTEGER NOT NULL,
    private_bytes  INTEGER NOT NULL
);

-- One row if the session was recorded with --keep or cut from another. Before its time the session is folded: `blocks`,
-- `frames`, `waits` and `virtual_calls` have no rows, and `process_memory` has few. A file may lack this table and the
-- next two.
CREATE TABLE window (
    id                  INTEGER PRIMARY KEY, -- 1
    keep_ns             INTEGER NOT NULL,    -- as --keep gave them, or 0
    keep_bytes          INTEGER NOT NULL,
    time_ns             INTEGER NOT NULL,    -- 0 if nothing is folded
    position            INTEGER NOT NULL,
    next_id             INTEGER NOT NULL,
    block_number        INTEGER NOT NULL,    -- of the first row of `blocks`
    mark_count          INTEGER NOT NULL,    -- the marks before that position
    counter_step_ns     INTEGER NOT NULL,    -- no interval of folded_counters has a multiple of this within it
    history_step_ns     INTEGER NOT NULL,    -- list 11 has the totals at each multiple of this
    least_rank          INTEGER NOT NULL,    -- 0 if it has them at every mark too
    removed_chunk_count INTEGER NOT NULL,    -- the holes in chunks.id
    older_frees_ns      INTEGER NOT NULL,    -- list 9 is whole from this time on
    join_bytes          INTEGER NOT NULL     -- if not 0, list 17 has joined stretches up to this far apart
);

-- What each allocator did in each interval before the window. A Windows heap is also counted under `heap`.
CREATE TABLE folded_counters (
    position         INTEGER NOT NULL, -- of the interval's start; it lasts up to the next
    allocator_id     INTEGER NOT NULL,
    next_id          INTEGER NOT NULL, -- the first allocation in it
    first_ns         INTEGER NOT NULL, -- of its first and last record, whatever their allocator
    last_ns          INTEGER NOT NULL,
    allocation_count INTEGER NOT NULL,
    free_count       INTEGER NOT NULL,
    end_bytes        INTEGER NOT NULL, -- live after it
    peak_bytes       INTEGER NOT NULL, -- the most that were live after one of its allocations, or 0
    peak_ns          INTEGER NOT NULL,
    peak_position    INTEGER NOT NULL,
    peak_next_id     INTEGER NOT NULL,
    PRIMARY KEY (position, allocator_id)
) WITHOUT ROWID;

-- The sizes of the calls that gained pages, among those that have left virtual_calls.
CREATE TABLE folded_virtual_calls (
    stack_id    INTEGER PRIMARY KEY,
    size        REAL NOT NULL,
    break_size  REAL NOT NULL -- the part of sbrk and brk
);

-- Every virtual memory call that gained or gave up pages.
CREATE TABLE virtual_calls (
    time_ns       INTEGER NOT NULL,
    thread        INTEGER NOT NULL,
    call          TEXT NOT NULL,
    address       INTEGER NOT NULL, -- the call's range, rounded to pages
    size          INTEGER NOT NULL,
    flags         TEXT NOT NULL,
    allocation_id INTEGER, -- its row in `heapwire virtual`, or NULL if it only gave pages up
    stack_id      INTEGER NOT NULL
);

-- One row if the agent can resume the capture after a broken link, and otherwise none. A file may lack the table.
CREATE TABLE delivery (
    capture_key   BLOB NOT NULL,
    message_count INTEGER NOT NULL,           -- how many of the agent's messages the file holds
    beginning     BLOB,                       -- the CaptureBegin, or NULL once the session cannot go on
    goodbye       BLOB,                       -- the Goodbye, if that is the last of those messages
    stop_wanted   INTEGER NOT NULL DEFAULT 0, -- `heapwire stop` has yet to reach the title
    reopen_count  INTEGER NOT NULL DEFAULT 0
);

-- Each stack with unfreed bytes. Written when the session ends.
CREATE TABLE unfreed_stacks (
    allocator        TEXT NOT NULL,
    stack_id         INTEGER NOT NULL,
    allocation_count INTEGER NOT NULL,
    allocated_bytes  INTEGER NOT NULL,
    unfreed_count    INTEGER NOT NULL,
    unfreed_bytes    INTEGER NOT NULL,
    frames           TEXT NOT NULL -- a JSON list of named_frames.id, innermost first
);

-- Each row of unfreed_stacks that is an estimate. A file may lack this table.
CREATE TABLE unfreed_stack_errors (
    allocator              TEXT NOT NULL,
    stack_id               INTEGER NOT NULL,
    allocation_count_error INTEGER NOT NULL,
    allocated_bytes_error  INTEGER NOT NULL,
    unfreed_count_error    INTEGER NOT NULL,
    unfreed_bytes_error    INTEGER NOT NULL,
    PRIMARY KEY (allocator, stack_id)
) WITHOUT ROWID;

-- The frames that unfreed_stacks uses.
CREATE TABLE named_frames (
    id     INTEGER PRIMARY KEY,
    name   TEXT NOT NULL,
    module TEXT NOT NULL,
    file   TEXT,
    line   INTEGER
);

-- A row per frame of each stack with unfreed bytes. Depth 0 is the innermost.
CREATE VIEW leak_frames AS
SELECT s.allocator, s.stack_id, s.unfreed_bytes, j.key AS depth, f.name, f.module, f.file, f.line,
       coalesce(e.unfreed_bytes_error, 0) AS unfreed_bytes_error
FROM unfreed_stacks s LEFT JOIN unfreed_stack_errors e USING (allocator, stack_id),
     json_each(s.frames) j JOIN named_frames f ON f.id = j.value;

-- Each stack with unfreed bytes, largest first, with its functions on one line.
CREATE VIEW leaks AS
SELECT allocator, unfreed_bytes, unfreed_count, allocated_bytes, allocation_count, stack_id,
       (SELECT group_concat((SELECT name FROM named_frames WHERE id = j.value), ' < ')
        FROM json_each(s.frames) j) AS stack,
       coalesce(unfreed_bytes_error, 0) AS unfreed_bytes_error,
       coalesce(allocated_bytes_error, 0) AS allocated_bytes_error
FROM unfreed_stacks s LEFT JOIN unfreed_stack_errors USING (allocator, stack_id)
ORDER BY unfreed_bytes DESC;

-- ---------------------------------------------------------------------------------------------------------------------
-- Column blobs, for heapwire. Each blob is kept apart from its directory row, so that a directory is quick to read.
-- ---------------------------------------------------------------------------------------------------------------------

-- A block has up to 16,384 records, and starts where the one before ends.
CREATE TABLE blocks (
    number           INTEGER PRIMARY KEY, -- from 0
    record_count     INTEGER NOT NULL,
    allocation_count INTEGER NOT NULL,
    first_ns         INTEGER NOT NULL,
    last_ns          INTEGER NOT NULL,
    summary          BLOB NOT NULL,   -- what the block does to each allocator's counters
    checksum         INTEGER NOT NULL -- of the columns above
);

CREATE TABLE block_data (
    number INTEGER PRIMARY KEY,
    data   BLOB NOT NULL
);

-- What lets a scan pass a block over. A least value above the greatest means that there is none. A block may lack its
-- row, and a file the table.
CREATE TABLE block_bounds (
    number          INTEGER PRIMARY KEY,
    min_size        INTEGER NOT NULL, -- of its allocations
    max_size        INTEGER NOT NULL,
    min_lifetime_ns INTEGER NOT NULL, -- from one of those to a free in the same block
    max_lifetime_ns INTEGER NOT NULL,
    min_detail      INTEGER NOT NULL, -- of its records that have one
    max_detail      INTEGER NOT NULL,
    threads         INTEGER NOT NULL, -- for each of its threads, the bit of the id modulo 64
    checksum        INTEGER NOT NULL  -- of the columns above
);

-- The pieces of the other long lists.
CREATE TABLE chunks (
    -- 1 code addresses, 2 stack nodes, 3 sites, 4 symbol texts, 5 symbols, 6 far frees, 7 checkpoints, 8 survivors,
    -- 9 older frees, 10 kept allocations, 11 history, 12 verdicts, 13 reallocs, 14 function starts, 15 ended
    -- allocations, 16 kept frees, 17 extents
    list      INTEGER NOT NULL,
    id        INTEGER NOT NULL, -- in chunk_data: from 1, with only window.removed_chunk_count left out
    row_count INTEGER NOT NULL,
    low_id    INTEGER NOT NULL, -- far frees, survivors, verdicts and reallocs: the lowest and highest allocation
    high_id   INTEGER NOT NULL,
    position  INTEGER NOT NULL, -- far frees: of the last; checkpoints: where it holds; verdicts: the snapshot
    checksum  INTEGER NOT NULL, -- of the columns above
    PRIMARY KEY (list, id)
) WITHOUT ROWID;

CREATE TABLE chunk_data (
    id   INTEGER PRIMARY KEY,
    data BLOB NOT NULL
);

-- What a collector needs beside the blocks to go on recording. No reader needs it, and a file may lack the table.
CREATE TABLE ingest_state (
    id   INTEGER PRIMARY KEY, -- the part times 2^32, plus the piece's number from 1
    data BLOB NOT NULL
);
