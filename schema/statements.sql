-- Every statement that the collector runs on a session file. The line "-- name: X" makes it STMT_X in C.

-- name: PREPARE_NEW_FILE
PRAGMA page_size = 8192;

-- For a file that is not yet a session, or never will be.
-- name: SYNC_OFF
PRAGMA synchronous = OFF;

-- With a log, a commit does not wait for the disk. A power cut may undo it, but leaves the file sound.
-- name: SYNC_NORMAL
PRAGMA synchronous = NORMAL;

-- A commit waits for the disk, also for the removal of its journal.
-- name: SYNC_EXTRA
PRAGMA synchronous = EXTRA;

-- name: JOURNAL_MEMORY
PRAGMA journal_mode = MEMORY;

-- name: JOURNAL_WAL
PRAGMA journal_mode = WAL;

-- name: JOURNAL_DELETE
PRAGMA journal_mode = DELETE;

-- name: JOURNAL_OFF
PRAGMA journal_mode = OFF;

-- It changes when another connection has committed.
-- name: DATA_VERSION
PRAGMA data_version;

-- name: BEGIN_READING
BEGIN DEFERRED;

-- name: BEGIN
BEGIN IMMEDIATE;

-- name: COMMIT
COMMIT;

-- name: ROLLBACK
ROLLBACK;

-- name: PAGE_COUNT
PRAGMA page_count;

-- name: PAGE_SIZE
PRAGMA page_size;

-- These three keep expressions in a forged file from running. The type is compared as loosely as SQLite itself reads it.
-- name: COUNT_COMPUTED_COLUMNS
SELECT count(*) FROM sqlite_master t, pragma_table_xinfo(t.name) c
WHERE CAST(t.type AS TEXT) LIKE 'table' AND (c.hidden OR instr(c.dflt_value, '('));

-- name: COUNT_COMPUTED_INDEXES
SELECT count(*) FROM sqlite_master t, pragma_index_list(t.name) i, pragma_index_xinfo(i.name) c
WHERE i.partial OR c.cid = -2;

-- name: IGNORE_CHECKS
PRAGMA ignore_check_constraints = ON;

-- name: INSERT_SESSION
INSERT INTO session (id, name, program, program_path, host, os, architecture, process_id, run_id, started_unix_ns,
                     kinds, free_stacks, began_late, previous_session_id)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: UPDATE_COUNTS
UPDATE session
SET duration_ns = ?, event_count = ?, lost_event_count = ?, unmatched_free_count = ?, superseded_count = ?,
    custom_superseded_count = ?, late_free_count = ?, frame_count = ?, wait_ns = ?, failed_allocation_count = ?,
    record_count = ?;

-- name: END_WITH_GOODBYE
UPDATE session SET end_cause = ?, exit_code = ?, signal = ?, unrecorded_child_count = ?;

-- name: END_WITHOUT_GOODBYE
UPDATE session SET end_cause = ?, end_detail = ? WHERE end_cause IS NULL;

-- name: INSERT_FINAL_GAP
INSERT INTO gaps SELECT duration_ns, duration_ns, NULL, ? FROM session WHERE end_cause IS NULL;

-- name: SET_SUMMARIZED
UPDATE session SET summarized = 1;

-- name: SET_COMPLETE
UPDATE session SET complete = ?;

-- name: SET_RESOLVED
UPDATE session SET resolved_code_count = ?;

-- name: RENAME
UPDATE session SET name = ?;

-- ?3 and ?4 are the causes after which the process goes on.
-- name: SET_EXIT
UPDATE session SET exit_code = ?1, signal = ?2
WHERE end_cause NOT IN (?3, ?4) AND (exit_code IS NOT ?1 OR signal IS NOT ?2);

-- name: REPLACE_END_CAUSE
UPDATE session SET end_cause = ?2 WHERE end_cause = ?1;

-- name: REPLACE_FINAL_GAP_CAUSE
UPDATE gaps SET cause = ?2 WHERE cause = ?1 AND (SELECT end_cause FROM session) = ?2;

-- name: SELECT_SESSION
SELECT id, name, program, program_path, host, os, architecture, process_id, run_id, started_unix_ns, kinds, free_stacks,
       previous_session_id, end_cause, end_detail, began_late, exit_code, signal, duration_ns, event_count,
       lost_event_count, unmatched_free_count, superseded_count, custom_superseded_count, late_free_count, frame_count,
       wait_ns, unrecorded_child_count, failed_allocation_count, record_count, resolved_code_count,
       (SELECT coalesce(max(number) + 1, 0) FROM blocks), summarized
FROM session LIMIT 1;

-- name: INSERT_DELIVERY
INSERT INTO delivery (capture_key, message_count, beginning) VALUES (?, 1, ?);

-- name: UPDATE_DELIVERY
UPDATE delivery SET message_count = ?, goodbye = ?, stop_wanted = ?;

-- name: SELECT_DELIVERY
SELECT capture_key, message_count, beginning, goodbye, stop_wanted, reopen_count, (SELECT end_cause FROM session)
FROM delivery LIMIT 1;

-- name: CLOSE_DELIVERY
UPDATE delivery SET beginning = NULL;

-- name: DELETE_DELIVERY
DELETE FROM delivery;

-- name: COUNT_REOPENING
UPDATE delivery SET reopen_count = reopen_count + 1;

-- 0 if the session cannot go on.
-- name: COUNT_OPENINGS
SELECT reopen_count + 1 FROM delivery WHERE beginning IS NOT NULL;

-- name: APPEND_STATE
INSERT INTO ingest_state
SELECT coalesce((SELECT max(id) FROM ingest_state WHERE id > ?1 AND id < ?1 + (1 << 32)), ?1) + 1, ?2;

-- name: COUNT_STATE_PIECES
SELECT count(*) FROM ingest_state WHERE id > ?1 AND id < ?1 + (1 << 32);

-- name: SELECT_STATE
SELECT data FROM ingest_state WHERE id = ?;

-- name: DELETE_STATE_PART
DELETE FROM ingest_state WHERE id > ?1 AND id < ?1 + (1 << 32);

-- name: DELETE_STATE
DELETE FROM ingest_state;

-- name: DELETE_FINAL_GAP
DELETE FROM gaps
WHERE rowid = (SELECT max(rowid) FROM gaps) AND event_count IS NULL AND cause = (SELECT end_cause FROM session);

-- name: UNDO_END
UPDATE session SET end_cause = NULL, end_detail = NULL, complete = 0, exit_code = NULL, signal = NULL,
                   unrecorded_child_count = 0, summarized = 0;

-- name: DELETE_UNFREED_STACK_ERRORS
DELETE FROM unfreed_stack_errors;

-- name: SELECT_RESOLVED
SELECT resolved_code_count FROM session;

-- name: COUNT_NOTE
SELECT count(*) FROM notes WHERE kind = ? AND text = ?;

-- name: FIRST_CHUNK_OF_LIST
SELECT min(id) FROM chunks WHERE list = ?;

-- name: LAST_CHUNK_POSITION
SELECT max(position) FROM chunks WHERE list = ?;

-- name: SELECT_NEXT_CHUNK
SELECT list, id, row_count, low_id, high_id, position, checksum FROM chunks WHERE id > ? ORDER BY id LIMIT 1;

-- name: DELETE_DATA_OF_LIST
DELETE FROM chunk_data WHERE id IN (SELECT id FROM chunks WHERE list = ?);

-- name: DELETE_CHUNKS_OF_LIST
DELETE FROM chunks WHERE list = ?;

-- name: RENUMBER_CHUNK
UPDATE chunks SET id = ?3, checksum = ?4 WHERE list = ?1 AND id = ?2;

-- name: RENUMBER_CHUNK_DATA
UPDATE chunk_data SET id = ?2 WHERE id = ?1;

-- name: FIRST_WHOLE_BLOCK
SELECT coalesce((SELECT min(number) FROM blocks), ?);

-- name: SELECT_BLOCK_ROW
SELECT number, record_count, allocation_count, first_ns, last_ns, summary, checksum FROM blocks WHERE number = ?;

-- name: INSERT_EVIDENCE
INSERT INTO evidence (has_other_malloc) VALUES (?);

-- name: SET_OTHER_MALLOC
UPDATE evidence SET has_other_malloc = 1;

-- name: SET_UNMATCHED
UPDATE evidence
SET unmatched_heap_free_count = ?, unmatched_heap_free_stack = ?, superseded_heap_count = ?, superseded_heap_stack = ?,
    older_heap_bytes = ?;

-- name: UPDATE_EVIDENCE
UPDATE evidence SET ambiguous_free_count = ?, private_growth_bytes = ?, static_bytes = ?;

-- name: SET_CHILDREN
UPDATE evidence SET peak_resident_bytes = ?, child_peak_resident_bytes = ?, running_child_count = ?;

-- name: SELECT_EVIDENCE
SELECT unmatched_heap_free_count, unmatched_heap_free_stack, superseded_heap_count, superseded_heap_stack,
       older_heap_bytes, ambiguous_free_count, private_growth_bytes, static_bytes, peak_resident_bytes,
       child_peak_resident_bytes, running_child_count, has_other_malloc
FROM evidence LIMIT 1;

-- name: PUT_HOOKED_ALLOCATOR
INSERT OR REPLACE INTO hooked_allocators VALUES (?, ?, ?, ?, ?);

-- name: SELECT_HOOKED_MISMATCHES
SELECT key, unmatched_free_count, unmatched_free_stack, superseded_count, superseded_stack
FROM hooked_allocators WHERE unmatched_free_count OR superseded_count LIMIT ?;

-- name: COUNT_TABLES_NAMED
SELECT count(*) FROM sqlite_master WHERE type = 'table' AND name = ?;

-- name: INSERT_NOTE
INSERT INTO notes VALUES (?, ?);

-- name: SELECT_NOTES
SELECT text FROM notes WHERE kind = ? ORDER BY rowid;

-- name: INSERT_MODULE
INSERT INTO modules (id, path, raw_path, build_id, load_address) VALUES (?, ?, ?, ?, ?);

-- name: UPDATE_MODULE_SYMBOLS
UPDATE modules SET symbols = ?2, problem = ?3 WHERE id = ?1;

-- name: SELECT_MODULES
SELECT path, lower(hex(build_id)), symbols, problem FROM modules ORDER BY id;

-- name: SELECT_MODULE_FILES
SELECT raw_path, build_id FROM modules ORDER BY id;

-- name: SELECT_MODULE_PROBLEMS
SELECT DISTINCT problem FROM modules WHERE problem IS NOT NULL ORDER BY id;

-- name: PUT_THREAD
INSERT OR REPLACE INTO threads VALUES (?, ?, ?);

-- name: SELECT_THREADS
SELECT id, os_id, name FROM threads ORDER BY id;

-- name: PUT_ALLOCATOR
INSERT OR REPLACE INTO allocators VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: SELECT_ALLOCATORS
SELECT id, name, kind, key, allocation_count, allocated_bytes, unfreed_count, unfreed_bytes, peak_bytes, peak_ns,
       peak_position, peak_next_id
FROM allocators ORDER BY id;

-- name: INSERT_SAMPLING
INSERT INTO sampling VALUES (?, ?);

-- name: COUNT_SAMPLED_NOTES
SELECT count(*) FROM notes WHERE kind = 'requires' AND text = 'sampled';

-- name: SELECT_SAMPLING
SELECT interval_bytes, seed FROM sampling LIMIT 1;

-- name: PUT_ALLOCATOR_ERRORS
INSERT OR REPLACE INTO allocator_errors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: SELECT_ALLOCATOR_VARIANCES
SELECT id, allocation_count_variance, allocated_bytes_variance, unfreed_count_variance, unfreed_bytes_variance,
       peak_bytes_variance
FROM allocator_errors;

-- name: PUT_UNFREED_STACK_ERRORS
INSERT OR REPLACE INTO unfreed_stack_errors VALUES (?, ?, ?, ?, ?, ?);

-- name: INSERT_MARK
INSERT INTO marks VALUES (?, ?, ?, ?);

-- name: SELECT_MARKS
SELECT name, time_ns FROM marks ORDER BY rowid;

-- name: FIND_MARK
SELECT time_ns, position, next_id FROM marks WHERE name = ? ORDER BY rowid LIMIT 1 OFFSET ?;

-- name: SELECT_MARK_USES
SELECT time_ns, position, next_id FROM marks WHERE name = ? ORDER BY rowid;

-- name: COUNT_MARK
SELECT count(*) FROM marks WHERE name = ?;

-- name: SELECT_MARK_NAMES
SELECT name FROM marks GROUP BY name ORDER BY min(rowid) LIMIT 8;

-- name: INSERT_FRAME
INSERT OR IGNORE INTO frames VALUES (?, ?, ?, ?);

-- name: FIND_FRAME
SELECT time_ns, position, next_id FROM frames WHERE number = ?;

-- name: SELECT_FRAMES
SELECT time_ns, position, next_id, number FROM frames WHERE position >= ?;

-- name: SELECT_WAITS
SELECT from_ns, to_ns FROM waits ORDER BY from_ns;

-- name: INSERT_GAP
INSERT INTO gaps VALUES (?, ?, nullif(?, 0), ?);

-- name: SELECT_GAPS
SELECT from_ns, to_ns, event_count, cause FROM gaps ORDER BY rowid;

-- name: INSERT_WAIT
INSERT INTO waits VALUES (?, ?, ?);

-- name: INSERT_TAG
INSERT INTO tags VALUES (?, ?, ?);

-- name: SELECT_TAGS
SELECT id, parent, name FROM tags ORDER BY id;

-- name: INSERT_FAILED_ALLOCATION
INSERT INTO failed_allocations VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: SELECT_FAILED_ALLOCATIONS
SELECT number, time_ns, allocator_id, size, thread, stack_id, tag_id, repeat, position FROM failed_allocations
WHERE number <= ? ORDER BY number;

-- name: FIND_FAILED_ALLOCATION
SELECT time_ns, position, next_id FROM failed_allocations WHERE number = ?;

-- name: PUT_PROCESS_MEMORY
INSERT OR REPLACE INTO process_memory VALUES (?, ?, ?);

-- From the last sample before a time.
-- name: SELECT_PROCESS_MEMORY
SELECT time_ns, resident_bytes, private_bytes FROM process_memory
WHERE time_ns >= coalesce((SELECT max(time_ns) FROM process_memory WHERE time_ns < ?), 0) ORDER BY time_ns;

-- The first of the highest samples up to a time: of private bytes if ?1, or else of resident bytes.
-- name: FIND_PROCESS_PEAK
SELECT time_ns FROM process_memory WHERE time_ns <= ?2
ORDER BY CASE WHEN ?1 THEN private_bytes ELSE resident_bytes END DESC, time_ns LIMIT 1;

-- name: INSERT_VIRTUAL_CALL
INSERT INTO virtual_calls VALUES (?, ?, ?, ?, ?, ?, nullif(?, 0), ?);

-- name: FIND_LARGEST_VIRTUAL_STACK
SELECT stack_id FROM virtual_calls WHERE allocation_id IS NOT NULL GROUP BY stack_id ORDER BY total(size) DESC LIMIT 1;

-- name: SUM_BREAK_BYTES
SELECT CAST(total(size) AS INTEGER) FROM virtual_calls WHERE allocation_id IS NOT NULL AND call IN ('sbrk', 'brk');

-- name: INSERT_UNFREED_STACK
INSERT INTO unfreed_stacks VALUES (?, ?, ?, ?, ?, ?, ?);

-- name: DELETE_UNFREED_STACKS
DELETE FROM unfreed_stacks;

-- name: DELETE_NAMED_FRAMES
DELETE FROM named_frames;

-- name: INSERT_NAMED_FRAME
INSERT INTO named_frames VALUES (?, ?, ?, nullif(?, ''), nullif(?, 0));

-- name: PUT_BLOCK
INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?, ?, ?, ?);

-- name: PUT_BLOCK_DATA
INSERT OR REPLACE INTO block_data VALUES (?, ?);

-- name: PUT_BLOCK_BOUNDS
INSERT OR REPLACE INTO block_bounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: SELECT_BLOCKS
SELECT number, record_count, allocation_count, first_ns, last_ns, summary, checksum FROM blocks
WHERE number >= ?1 ORDER BY number LIMIT ?2;

-- name: SELECT_BLOCK_BOUNDS
SELECT number, min_size, max_size, min_lifetime_ns, max_lifetime_ns, min_detail, max_detail, threads, checksum
FROM block_bounds WHERE number >= ?1 ORDER BY number LIMIT ?2;

-- name: SELECT_BLOCK_DATA
SELECT data FROM block_data WHERE number = ?;

-- name: INSERT_SNAPSHOT
INSERT INTO snapshots VALUES (?, ?, ?, ?, ?, ?, ?, ?);

-- name: INSERT_FAILED_SNAPSHOT
INSERT INTO failed_snapshots VALUES (?, ?, ?, ?);

-- name: INSERT_SNAPSHOT_TOTALS
INSERT INTO snapshot_totals VALUES (?, ?, ?, ?, ?, ?, ?, ?);

-- name: INSERT_SNAPSHOT_ROOT
INSERT INTO snapshot_roots VALUES (?, ?, ?, ?, ?, ?, ?);

-- name: INSERT_SNAPSHOT_REGION
INSERT INTO snapshot_regions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: SELECT_UNNAMED_GLOBALS
SELECT snapshot, id, module_id, address FROM snapshot_roots WHERE kind = 'global' AND name GLOB '*+0x*'
ORDER BY module_id, address;

-- name: NAME_SNAPSHOT_ROOT
UPDATE snapshot_roots SET name = ? WHERE snapshot = ? AND id = ?;

-- name: SELECT_SNAPSHOTS
SELECT time_ns, pause_ns, cause, problem, number, resident_bytes, position, next_id FROM snapshots ORDER BY number;

-- name: SELECT_FAILED_SNAPSHOTS
SELECT time_ns, pause_ns, cause, problem FROM failed_snapshots ORDER BY rowid;

-- name: SELECT_JUDGED_ALLOCATORS
SELECT allocator_id FROM snapshot_totals WHERE snapshot = ?;

-- name: COUNT_SNAPSHOT_ROOTS
SELECT count(*) FROM snapshot_roots WHERE snapshot = ?;

-- name: SELECT_SNAPSHOT_ROOTS
SELECT r.id, r.kind, r.name, m.path FROM snapshot_roots r LEFT JOIN modules m ON m.id = r.module_id
WHERE r.snapshot = ? ORDER BY r.id;

-- name: SELECT_SNAPSHOT_REGIONS
SELECT address, size, protection, part, name, stack_id, resident_bytes, live_bytes, untouched_bytes, live_untouched_bytes
FROM snapshot_regions WHERE snapshot = ? ORDER BY address < 0, address;

-- name: NEXT_CHUNK_ID
SELECT coalesce(max(id), 0) + 1 FROM chunk_data;

-- name: PUT_CHUNK
INSERT OR REPLACE INTO chunks VALUES (?, ?, ?, ?, ?, ?, ?);

-- name: PUT_CHUNK_DATA
INSERT OR REPLACE INTO chunk_data VALUES (?, ?);

-- name: SELECT_CHUNKS
SELECT id, row_count, low_id, high_id, position FROM chunks WHERE list = ?3 AND id >= ?1 ORDER BY id LIMIT ?2;

-- name: SELECT_ALL_CHUNKS
SELECT list, id, row_count, low_id, high_id, position, checksum FROM chunks;

-- name: SELECT_CHUNK_DATA
SELECT data FROM chunk_data WHERE id = ?;

-- The rest of the statements on a session file are for its window.
-- name: SELECT_WINDOW
SELECT keep_ns, keep_bytes, time_ns, position, next_id, block_number, mark_count, counter_step_ns, history_step_ns,
       least_rank, removed_chunk_count, older_frees_ns, join_bytes
FROM window LIMIT 1;

-- name: PUT_WINDOW
INSERT OR REPLACE INTO window VALUES (1, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: SELECT_FOLDED_COUNTERS
SELECT position, allocator_id, next_id, first_ns, last_ns, allocation_count, free_count, end_bytes, peak_bytes, peak_ns,
       peak_position, peak_next_id
FROM folded_counters ORDER BY position, allocator_id;

-- name: INSERT_FOLDED_COUNTER
INSERT INTO folded_counters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?);

-- name: DELETE_FOLDED_COUNTERS
DELETE FROM folded_counters;

-- name: SELECT_BLOCK_SIZES
SELECT record_count, allocation_count, first_ns, last_ns, (SELECT length(data) FROM block_data WHERE number = b.number)
FROM blocks b WHERE number >= ? ORDER BY number;

-- name: DELETE_EARLIER_BLOCKS
DELETE FROM blocks WHERE number < ?;

-- name: DELETE_EARLIER_BLOCK_DATA
DELETE FROM block_data WHERE number < ?;

-- name: DELETE_EARLIER_BLOCK_BOUNDS
DELETE FROM block_bounds WHERE number < ?;

-- The chunks of far frees that may have, from a position on, a free of an allocation before an id.
-- name: SELECT_FAR_CHUNKS
SELECT id, row_count, low_id, high_id, position FROM chunks WHERE list = 6 AND low_id < ? AND position >= ?;

-- name: SELECT_EARLIER_CHUNKS
SELECT id, row_count, low_id, high_id, position FROM chunks WHERE list = ? AND position < ?;

-- name: SELECT_FINISHED_CHUNKS
SELECT id, row_count, low_id, high_id, position FROM chunks
WHERE list = ?1 AND high_id < ?2 AND id <= ?3 AND id < (SELECT max(id) FROM chunks WHERE list = ?1);

-- name: SELECT_CHUNK_BYTES
SELECT length(data) FROM chunk_data WHERE id = ?;

-- name: DELETE_CHUNK
DELETE FROM chunks WHERE list = ? AND id = ?;

-- name: DELETE_CHUNK_DATA
DELETE FROM chunk_data WHERE id = ?;

-- name: DELETE_UNLISTED_CHUNK_DATA
DELETE FROM chunk_data WHERE id NOT IN (SELECT id FROM chunks);

-- name: SELECT_LATER_MARKS
SELECT name, position FROM marks WHERE rowid > ? ORDER BY rowid;

-- name: SELECT_FIRST_FAILURES
SELECT position, repeat, number FROM failed_allocations WHERE position >= ? AND position < ? AND repeat <= ?;

-- name: THIN_FAILED_ALLOCATIONS
DELETE FROM failed_allocations
WHERE position < ? AND repeat > ?
  AND number NOT IN (SELECT max(number) FROM failed_allocations GROUP BY allocator_id, stack_id);

-- These tables have no index by time, but their rows are in its order. So the search ends at the first that stays.
-- name: DELETE_EARLIER_FRAMES
DELETE FROM frames
WHERE number < coalesce((SELECT number FROM frames WHERE time_ns >= ? ORDER BY number LIMIT 1),
                       (SELECT max(number) + 1 FROM frames));

-- name: DELETE_EARLIER_WAITS
DELETE FROM waits
WHERE rowid < coalesce((SELECT rowid FROM waits WHERE to_ns >= ? ORDER BY rowid LIMIT 1),
                       (SELECT max(rowid) + 1 FROM waits));

-- name: SUM_EARLIER_VIRTUAL_CALLS
INSERT INTO folded_virtual_calls
SELECT stack_id, total(size), total(size * (call IN ('sbrk', 'brk'))) FROM virtual_calls
WHERE allocation_id IS NOT NULL
  AND rowid < coalesce((SELECT rowid FROM virtual_calls WHERE time_ns >= ? ORDER BY rowid LIMIT 1),
                       (SELECT max(rowid) + 1 FROM virtual_calls))
GROUP BY stack_id
ON CONFLICT (stack_id) DO UPDATE SET size = size + excluded.size, break_size = break_size + excluded.break_size;

-- name: DELETE_EARLIER_VIRTUAL_CALLS
DELETE FROM virtual_calls
WHERE rowid < coalesce((SELECT rowid FROM virtual_calls WHERE time_ns >= ? ORDER BY rowid LIMIT 1),
                       (SELECT max(rowid) + 1 FROM virtual_calls));

-- name: COUNT_LATER_ROWS
SELECT coalesce((SELECT max(number) FROM frames) - (SELECT min(number) FROM frames WHERE time_ns >= ?1), 0)
     + coalesce((SELECT max(rowid) FROM waits) - (SELECT min(rowid) FROM waits WHERE to_ns >= ?1), 0)
     + coalesce((SELECT max(rowid) FROM virtual_calls) - (SELECT min(rowid) FROM virtual_calls WHERE time_ns >= ?1), 0)
     + coalesce(max((SELECT max(time_ns) FROM process_memory) - ?1, 0) / 100000000, 0);

-- Between two times, it leaves of each step the first sample that is highest in either figure, and the last.
-- name: THIN_PROCESS_MEMORY
DELETE FROM process_memory WHERE time_ns IN (
    SELECT time_ns FROM (
        SELECT time_ns,
               row_number() OVER (PARTITION BY time_ns / ?3 ORDER BY resident_bytes DESC, time_ns) AS by_resident,
               row_number() OVER (PARTITION BY time_ns / ?3 ORDER BY private_bytes DESC, time_ns) AS by_private,
               row_number() OVER (PARTITION BY time_ns / ?3 ORDER BY time_ns DESC) AS by_time
        FROM process_memory WHERE time_ns >= ?1 AND time_ns < ?2)
    WHERE 1 NOT IN (by_resident, by_private, by_time));

-- name: COUNT_EARLIER_GAPS
SELECT count(*) FROM gaps WHERE to_ns < ?;

-- The first gap of each cause takes in the others.
-- name: WIDEN_EARLIER_GAPS
UPDATE gaps
SET (to_ns, event_count) = (
    SELECT max(to_ns), CASE WHEN count(event_count) = count(*) THEN CAST(total(event_count) AS INTEGER) END
    FROM gaps g WHERE g.to_ns < ?1 AND g.cause = gaps.cause)
WHERE rowid IN (SELECT min(rowid) FROM gaps WHERE to_ns < ?1 GROUP BY cause);

-- name: DELETE_EARLIER_GAPS
DELETE FROM gaps WHERE to_ns < ?1 AND rowid NOT IN (SELECT min(rowid) FROM gaps WHERE to_ns < ?1 GROUP BY cause);

-- As FIND_LARGEST_VIRTUAL_STACK and SUM_BREAK_BYTES, for a folded session.
-- name: FIND_LARGEST_FOLDED_VIRTUAL_STACK
SELECT stack_id FROM (SELECT stack_id, size FROM virtual_calls WHERE allocation_id IS NOT NULL
                      UNION ALL SELECT stack_id, size FROM folded_virtual_calls)
GROUP BY stack_id ORDER BY total(size) DESC LIMIT 1;

-- name: SUM_FOLDED_BREAK_BYTES
SELECT CAST(total(size) + (SELECT total(break_size) FROM folded_virtual_calls) AS INTEGER) FROM virtual_calls
WHERE allocation_id IS NOT NULL AND call IN ('sbrk', 'brk');

-- name: FIND_FIRST_FRAME
SELECT coalesce(min(number), (SELECT frame_count FROM session)) FROM frames;

-- The rows that a cut takes from each table. It ends at the position ?1 and the time ?2, and its window begins at ?3.
-- name: CUT_MARKS
SELECT * FROM marks WHERE (position, time_ns) <= (?1, ?2) ORDER BY rowid;

-- name: CUT_FRAMES
SELECT * FROM frames WHERE (position, time_ns) <= (?1, ?2) AND time_ns >= ?3 - 1;

-- name: CUT_GAPS
SELECT * FROM gaps WHERE from_ns < ?2 ORDER BY rowid;

-- name: CUT_WAITS
SELECT * FROM waits WHERE from_ns < ?2 AND to_ns >= ?3 - 1;

-- name: CUT_SNAPSHOTS
SELECT * FROM snapshots WHERE (position, time_ns) <= (?1, ?2);

-- name: CUT_FAILED_SNAPSHOTS
SELECT * FROM failed_snapshots WHERE time_ns <= ?2;

-- name: CUT_SNAPSHOT_TOTALS
SELECT * FROM snapshot_totals WHERE snapshot IN (SELECT number FROM snapshots WHERE (position, time_ns) <= (?1, ?2));

-- name: CUT_SNAPSHOT_ROOTS
SELECT * FROM snapshot_roots WHERE snapshot IN (SELECT number FROM snapshots WHERE (position, time_ns) <= (?1, ?2));

-- name: CUT_SNAPSHOT_REGIONS
SELECT * FROM snapshot_regions WHERE snapshot IN (SELECT number FROM snapshots WHERE (position, time_ns) <= (?1, ?2));

-- name: CUT_FAILED_ALLOCATIONS
SELECT * FROM failed_allocations WHERE (position, time_ns) <= (?1, ?2);

-- name: CUT_PROCESS_MEMORY
SELECT * FROM process_memory WHERE time_ns < ?2;

-- name: CUT_VIRTUAL_CALLS
SELECT * FROM virtual_calls WHERE time_ns < ?2;

-- name: COUNT_SNAPSHOTS
SELECT count(*) FROM snapshots;

-- name: UNSUMMARIZE
UPDATE session SET summarized = 0;

-- The end lies past the last event, which may be a mark.
-- name: END_CUT
UPDATE session
SET end_cause = ?1, end_detail = ?2, exit_code = NULL, signal = NULL, record_count = ?3,
    duration_ns = max(?4, (SELECT coalesce(max(time_ns), 0) + 1 FROM marks),
                      (SELECT coalesce(max(time_ns), 0) + 1 FROM failed_allocations)),
    frame_count = ?5,
    lost_event_count = (SELECT CAST(total(event_count) AS INTEGER) FROM gaps),
    failed_allocation_count = (SELECT coalesce(max(number), 0) FROM failed_allocations);

-- name: COUNT_FRAMES_UP_TO
SELECT coalesce((SELECT min(number) FROM frames WHERE (position, time_ns) > (?1, ?2)), (SELECT frame_count FROM session));

-- It takes effect with the next statement, on a file that is still small.
-- name: ALLOW_SHRINKING
PRAGMA auto_vacuum = INCREMENTAL;

-- name: REBUILD
VACUUM;

-- name: SHRINK
PRAGMA incremental_vacuum(16);

-- name: FREE_PAGE_COUNT
PRAGMA freelist_count;

-- Some builds of SQLite write zeros over each page that they free, which would double the log.
-- name: LEAVE_FREED_PAGES
PRAGMA secure_delete = OFF;

-- Cuts the log's file back each time that it starts over.
-- name: TRUNCATE_LOG
PRAGMA journal_size_limit = 0;

-- For the database of a user's query: the tables that its SQL names, itself or through a view. Each comes with the
-- statement that reads it in the session file, and the one that writes it here.
-- name: SELECT_NAMED_TABLES
SELECT printf('SELECT %s FROM [%s]', group_concat(printf('[%s]', c.name)), t.name),
       printf('INSERT INTO [%s] (%s) VALUES (%s)', t.name, group_concat(printf('[%s]', c.name)), group_concat('?')), t.name
FROM sqlite_master t, pragma_table_info(t.name) c
WHERE t.type = 'table' AND (has_word(?1, t.name) OR EXISTS (
    SELECT * FROM sqlite_master v WHERE v.type = 'view' AND has_word(?1, v.name) AND has_word(v.sql, t.name)))
GROUP BY t.name;
