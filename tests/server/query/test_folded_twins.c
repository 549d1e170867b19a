/* One random stream of every kind of event is recorded twice. The twin that is folded, or cut, answers each query as
 * the whole one does, or refuses. This covers what the model of test_against_model.c lacks: pages, late frees,
 * snapshots, failures, peaks, and the queries that follow records one by one. */
#include <inttypes.h>
#include <stdio.h>

#include "server/cut/cut.h"
#include "server/store/vm_call.h"
#include "tests/server/random.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/fixture.h"
#include "tests/server/support/made_up_snapshots.h"

#define U "%" PRIu64
#define ADD(name, ...) add((struct scripted){.kind = EVENT(name), __VA_ARGS__})

enum { SEEDS = 12, EVENTS = 700, SNAPSHOTS = 2, MARKS = 7, PAGE = 4096, WHOLE = 1, FOLDED, CUT };

static struct script script;
static uint64_t random_state, frame_count, end_ns;

static unsigned pick(uint64_t count)
{
    return (unsigned)(random_next(&random_state) % count);
}

static void add(struct scripted e)
{
    e.stack = pick(SCRIPT_STACKS);
    e.tag = pick(2) * pick(SCRIPT_TAGS);
    e.thread = 1 + pick(SCRIPT_THREADS);
    e.time_ns = end_ns += 1 + pick(20);
    script_add(&script, e);
}

static void add_pages(void)
{
    enum { READ_WRITE = 3, WINDOWS_READ_WRITE = 4 };
    uint64_t at = (1 << 28) + (uint64_t)pick(48) * PAGE, size = (uint64_t)(1 + pick(8)) * PAGE;
    switch (pick(6)) {
    case 0: ADD(MMAP, at, size, {READ_WRITE, LINUX_MAP_ANONYMOUS | 2 | LINUX_MAP_FIXED * pick(2)}); break;
    case 1: ADD(MPROTECT, at, size, {READ_WRITE * pick(2)}); break;
    case 2: ADD(VIRTUAL_ALLOC, at, size, {WINDOWS_READ_WRITE, WINDOWS_MEM_RESERVE | WINDOWS_MEM_COMMIT}); break;
    case 3: ADD(VIRTUAL_FREE, at, size, {WINDOWS_MEM_DECOMMIT}); break;
    default: ADD(MUNMAP, at, size, {0});
    }
}

/* Addresses come from small sets, so blocks are superseded, freed late, and freed without having been made. */
static void make_script(uint64_t seed)
{
    script.count = frame_count = end_ns = 0;
    random_state = (seed + 1) << 32;
    for (uint64_t i = 0; i < 4; i++) ADD(HEAP_ALLOC, (1 << 20) + 64 * i, 40);
    ADD(ALLOC_FAILED, 0, 1 << 30, {HEAPWIRE__FAILED_ALLOCATOR__FAILED_CUSTOM, 1});
    while (script.count < EVENTS) {
        uint64_t heap_address = (1 << 24) + (uint64_t)pick(60) * 3000,
                 pool_address = (1 << 26) + (uint64_t)pick(24) * 64;
        unsigned choice = pick(100);
        if (script.count % (EVENTS / MARKS) == 30)
            ADD(MARK, .mark = "m");
        else if (choice < 30)
            ADD(HEAP_ALLOC, heap_address, 1 + pick(2000), {0x10 * (heap_address / 3000 % 2)});
        else if (choice < 60)
            ADD(HEAP_FREE, heap_address, 0);
        else if (choice < 70)
            ADD(CUSTOM_ALLOC, pool_address, (uint64_t)64 * (1 + pick(3)), {1, pick(3)});
        else if (choice < 80)
            ADD(CUSTOM_FREE, pool_address, (uint64_t)32 * pick(3), {1});
        else if (choice < 94)
            add_pages();
        else if (choice < 98)
            ADD(FRAME, .size = frame_count++);
        else
            ADD(WAIT, .size = 1 + pick(30));
    }
}

static void record(struct recording r)
{
    struct heapwire_error err;
    struct capture *c = fixture_record(r);
    for (size_t sent = 0, count = 20; sent < EVENTS; sent += count) {
        MUST(script_send_events(fixture_sink(c), script.events + sent, count, &err));
        uint64_t time_ns = script.events[sent + count / 2].time_ns, size_bytes = mix_u64(time_ns) >> 44;
        MUST(capture_apply(
            c, SAMPLE(.time_ns = time_ns, .resident_bytes = size_bytes, .private_bytes = size_bytes / 7 * 5 % 9999),
            &err));
        if (sent == 200 || sent == 440) made_up_snapshots_take(c);
        MUST(capture_tick(c, &err));
    }
    fixture_finish(c);
}

static void pick_time(char text[32])
{
    static const char *const words[] = {"start",        "end",           "peak",         "peak:custom:1",
                                        "peak:virtual", "peak:resident", "peak:private", "failure:1"};
    switch (pick(6)) {
    case 0: snprintf(text, 32, "mark:m#%u", 1 + pick(MARKS)); break;
    case 1: snprintf(text, 32, "snapshot:%u", 1 + pick(SNAPSHOTS)); break;
    case 2: snprintf(text, 32, "%s", words[pick(COUNT_OF(words))]); break;
    case 3: snprintf(text, 32, "frame:%u", pick(frame_count)); break;
    case 4: snprintf(text, 32, "%uns", pick(end_ns) / 500 * 500); break;
    default: snprintf(text, 32, "%uns", pick(end_ns));
    }
}

/* Clears what tells the twins apart, and gives whether the rest is the same. */
static bool twins_agree(Heapwire__Response *a, Heapwire__Response *b)
{
    Heapwire__Status *statuses[] = {a->status, b->status}, plain[2];
    for (int i = 0; i < 2; i++) {
        plain[i] = *statuses[i];
        plain[i].session_id = plain[i].n_warnings = plain[i].n_caveats = plain[i].window_from_ns = 0;
        plain[i].block_count = plain[i].duration_ns = plain[i].complete = 0;
        (i ? b : a)->status = &plain[i];
    }
    bool agree = answers_agree(a, b);
    a->status = statuses[0];
    b->status = statuses[1];
    return agree;
}

static struct twins {
    struct view *whole, *other;
    char end[64]; /* Asks the whole one as if it ended with the other. */
} twins;

/* Gives 0 if the other twin answers, and otherwise the time that its refusal names. */
static uint64_t compare(const char *line)
{
    struct heapwire_error whole_err, err;
    Heapwire__Response *expected, *got;
    char whole_line[640];
    snprintf(whole_line, sizeof whole_line, "%s; %s", twins.end, line);
    int whole_rc = try_view(twins.whole, request_of(whole_line), &expected, &whole_err);
    int rc = try_view(twins.other, request_of(line), &got, &err);
    uint64_t refusal_ns = 0;
    if (rc == 0 && whole_rc < 0) ck_abort_msg("%s: the whole session says: %s", line, whole_err.message);
    if (rc < 0 && whole_rc == 0) refusal_ns = refusal_time_ns(line, &err);
    /* Buckets may be longer before the window, and the model has the say on those. */
    if (rc == 0 && (!got->n_counters || (expected->status->bucket_ns == got->status->bucket_ns &&
                                         expected->counters[0]->n_free_count == got->counters[0]->n_free_count))) {
        size_t count = expected->n_process_counters;
        if (!got->n_process_counters) expected->n_process_counters = 0;
        if (!twins_agree(expected, got)) ck_abort_msg("%s: the answers differ", whole_line);
        expected->n_process_counters = count;
    }
    answer_release(expected);
    answer_release(got);
    return refusal_ns;
}

static void must_answer(const char *format, const char *argument)
{
    char line[256];
    snprintf(line, sizeof line, format, argument, argument);
    if (compare(line)) ck_abort_msg("%s: it is refused", line);
}

static const char *const queries[] = {
    "unfreed.all_stacks=1; unfreed.by_tag=1",
    "tree",
    "tree.frees=1",
    "tags",
    "sizes",
    "temporaries",
    "frames",
    "failures",
    "counters.bucket_count=1",
    "counters.bucket_count=4",
    "fragmentation",
    "leaks",
    "holders",
    "footprint",
    "allocations.stacks=1; allocations.count=1",
    "allocations.unfreed_only=1; allocations.count=1; allocations.descending=1; allocations.offset=2",
    "allocations.unfreed_only=1; allocations.virtual_calls=1; allocations.sort=SORT_SIZE"};

static const char *const filters[] = {"",
                                      "",
                                      "",
                                      "selection.allocators=custom:1",
                                      "selection.filter=load_level",
                                      "selection.tags=a",
                                      "selection.size_bytes.min=100; selection.size_bytes.max=9000",
                                      "selection.threads=2",
                                      "selection.user_data=1",
                                      "selection.lifetime_ns.min=50; selection.lifetime_ns.max=4000",
                                      "selection.freed_from_time=mark:m#2",
                                      "selection.reach=REACH_LOST",
                                      "selection.reach=REACH_KEPT"};

static void ask_at_random(const char *query, bool may_name_moments)
{
    char times[3][32] = {"", "", ""}, line[512];
    const char *filter = filters[pick(COUNT_OF(filters))];
    for (int i = 0; i < 3 && may_name_moments; i++)
        if (pick(2)) pick_time(times[i]);
    snprintf(line, sizeof line, "%s; %s; selection.from_time=%s; selection.to_time=%s%s%s", query, filter, times[0],
             times[1], *times[2] ? "; selection.at_time=" : "", times[2]);
    /* A cut has only its own marks, snapshots and peaks. */
    if (!may_name_moments && (strstr(line, "mark:") || strstr(line, "REACH") || strstr(query, "leaks") ||
                              strstr(query, "holders") || strstr(query, "footprint")))
        return;
    for (uint64_t from_ns = compare(line), later_ns; from_ns; from_ns = later_ns) {
        snprintf(line, sizeof line, "%s; %s; selection.from_time=" U "ns", query, filter, from_ns);
        later_ns = compare(line);
        /* A late free can put the time off once. */
        if (later_ns && (later_ns <= from_ns || from_ns != twins.other->session.window_from_ns))
            ck_abort_msg("%s: it is refused again", line);
    }
}

static void check_single_blocks(void)
{
    char line[64];
    for (uint64_t id = 1; id < twins.other->blocks.end.next_id; id++) {
        snprintf(line, sizeof line, "show.allocation_id=" U, id);
        compare(line);
    }
    Heapwire__Response *unfreed = ask_view(twins.other, "allocations.unfreed_only=1");
    for (size_t i = 0; i < unfreed->n_allocations; i++) {
        snprintf(line, sizeof line, U, unfreed->allocations[i]->id);
        must_answer("show.allocation_id=%s", line);
    }
    answer_release(unfreed);
    must_answer("allocations.unfreed_only=1; allocations.stacks=1%s", "");
    must_answer("allocations.unfreed_only=1; allocations.virtual_calls=1%s", "");
    must_answer("fragmentation%s", "");
    must_answer("unfreed.all_stacks=1%s", "");
    must_answer("counters.bucket_count=1%s", "");
}

static void check_what_folding_keeps(void)
{
    static const char *const moments[] = {"mark:m#1",      "mark:m#4",     "peak",      "peak:virtual",
                                          "peak:resident", "peak:private", "failure:1", "snapshot:1"};
    for (size_t i = 0; i < COUNT_OF(moments); i++) {
        must_answer("tree; selection.at_time=%s", moments[i]);
        must_answer("unfreed; selection.from_time=%s", moments[i]);
        must_answer("counters.bucket_count=1; selection.to_time=%s", moments[i]);
    }
    static const char *const snapshots[] = {"snapshot:1", "snapshot:2"};
    for (size_t i = 0; i < SNAPSHOTS; i++) {
        must_answer("leaks; selection.at_time=%s", snapshots[i]);
        must_answer("holders; selection.threads=2; selection.at_time=%s", snapshots[i]);
        must_answer("why.allocation_id=4; selection.at_time=%s", snapshots[i]);
        must_answer("allocations.unfreed_only=1; allocations.stacks=1; selection.at_time=%s", snapshots[i]);
        must_answer("allocations; selection.reach=REACH_KEPT; selection.at_time=%s", snapshots[i]);
    }
    must_answer("sql.text=SELECT %s FROM allocations WHERE unfreed_bytes > 0", "*");
    must_answer("sql.text=SELECT a.* FROM verdicts v CROSS JOIN allocations a ON a.id = v.%s", "allocation_id");
}

/* Stacks that tie come in the order in which they were found, so this compares sums. */
static void check_growth(const char *line)
{
    Heapwire__Response *answers[] = {ask_view(twins.whole, line), ask_view(twins.other, line)};
    uint64_t sums[2] = {0};
    for (int i = 0; i < 2; i++) {
        for (size_t row = 0; row < answers[i]->n_growth; row++)
            for (size_t k = 0; k < answers[i]->n_moments; k++)
                sums[i] += mix_u64(answers[i]->growth[row]->live_bytes[k] * 1000 + k);
        answer_release(answers[i]);
    }
    ck_assert_uint_ne(sums[0], 0);
    ck_assert_uint_eq(sums[0], sums[1]);
}

static void record_twins(uint64_t seed)
{
    static const uint32_t block_lengths[] = {3, 16, 0};
    struct heapwire_error err;
    make_script(seed);
    struct recording r = {.id = WHOLE, .block_records = block_lengths[seed % 3], .began_late = seed % 2};
    record(r);
    r.id = FOLDED;
    r.keep.duration_ns = 1 + pick(end_ns * 2 / 3);
    record(r);
    twins = (struct twins){0};
    MUST(view_open(fixture_path(WHOLE), &twins.whole, &err));
}

START_TEST(a_folded_session_answers_as_its_twin_or_refuses)
{
    struct heapwire_error err;
    record_twins((uint64_t)_i);
    MUST(view_open(fixture_path(FOLDED), &twins.other, &err));
    ck_assert_uint_gt(view_window_position(twins.other), 0);
    for (int round = 0; round < 12; round++)
        for (size_t i = 0; i < COUNT_OF(queries); i++) ask_at_random(queries[i], true);
    check_single_blocks();
    check_what_folding_keeps();
    check_growth("growth.every=mark:m");
    check_growth("growth.every=1000ns");
    view_close(twins.whole);
    view_close(twins.other);
}
END_TEST

static void check_allocators_of_cut(uint64_t to_ns)
{
    char line[64];
    snprintf(line, sizeof line, "counters.bucket_count=1; selection.at_time=" U "ns", to_ns);
    Heapwire__Response *expected = ask_view(twins.whole, line), *info = ask_view(twins.other, "info");
    const Heapwire__Session *s = info->sessions[0];
    ck_assert_uint_ge(s->n_allocators, expected->n_counters);
    for (size_t i = 0; i < expected->n_counters; i++) {
        const Heapwire__Counters *c = expected->counters[i];
        ck_assert_uint_eq(s->allocators[i]->allocation_count, c->allocation_count[0]);
        ck_assert_uint_eq(s->allocators[i]->unfreed_bytes, c->unfreed_bytes[0]);
        ck_assert_uint_eq(s->allocators[i]->peak_bytes, c->peak_bytes);
        ck_assert_uint_eq(s->allocators[i]->peak_ns, c->peak_ns);
    }
    answer_release(expected);
    answer_release(info);
    Heapwire__Response *at_peak = ask_view(twins.other, "unfreed; selection.at_time=peak; selection.allocators=heap");
    ck_assert_uint_eq(at_peak->allocators[0]->totals->unfreed_bytes,
                      twins.other->allocators.items[ALLOCATOR_HEAP].peak_bytes);
    answer_release(at_peak);
}

START_TEST(a_cut_answers_as_its_source_did_at_its_end_or_refuses)
{
    struct heapwire_error err;
    record_twins((uint64_t)_i + SEEDS);
    struct view *source;
    MUST(view_open(fixture_path(_i % 2 ? FOLDED : WHOLE), &source, &err));
    uint64_t from_ns = max_u64(source->session.window_from_ns, end_ns / 4);
    from_ns += pick(end_ns - from_ns);
    uint64_t to_ns = from_ns + pick(end_ns - from_ns);
    /* An event of that very time would be in the cut, and would move its end. */
    for (size_t i = 0; i < EVENTS; i++) to_ns += script.events[i].time_ns == to_ns;
    char line[128];
    snprintf(line, sizeof line, "copy; selection.from_time=" U "ns; selection.to_time=" U "ns", from_ns, to_ns);
    MUST(cut_write(source, request_of(line)->selection, fixture_path(CUT), NULL, &err));
    view_close(source);
    MUST(finish_file(fixture_path(CUT), STORE_SCRATCH, END_COPIED, (struct symbol_dirs){0}, &err));

    MUST(view_open(fixture_path(CUT), &twins.other, &err));
    ck_assert_uint_eq(twins.other->session.window_from_ns, from_ns);
    ck_assert_uint_eq(twins.other->session.duration_ns, to_ns);
    ck_assert_str_eq(twins.other->session.end_cause, "cut");
    snprintf(twins.end, sizeof twins.end, "selection.at_time=" U "ns", to_ns);
    for (int round = 0; round < 6; round++)
        for (size_t i = 0; i < COUNT_OF(queries); i++) ask_at_random(queries[i], false);
    check_single_blocks();
    check_allocators_of_cut(to_ns);
    view_close(twins.whole);
    view_close(twins.other);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("folded twins");
    TCase *cases = fixture_add_case(suite, "random");
    tcase_add_loop_test(cases, a_folded_session_answers_as_its_twin_or_refuses, 0, SEEDS);
    tcase_add_loop_test(cases, a_cut_answers_as_its_source_did_at_its_end_or_refuses, 0, SEEDS);
    return suite;
}
