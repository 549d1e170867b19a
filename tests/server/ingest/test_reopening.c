/* A capture that is opened again: from a base, without the blocks before that, and when memory runs out. */
#include <sqlite3.h>

#include "server/sessions/directory/directory.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/fixture.h"
#include "tests/server/support/sweep.h"

/* With blocks of one record, a base is due every few dozen tours. */
enum { WHOLE = 1, BROKEN = 2, TOUR_COUNT = 160, TOURS_PER_BREAK = 37, TOUR_NS = 10000 };

static int go_on(void *context, struct heapwire_error *err)
{
    (void)context, (void)err;
    return 0;
}

static struct capture_options options_of(unsigned id, const Heapwire__CaptureBegin *begin)
{
    return (struct capture_options){.path = fixture_path(id),
                                    .session_id = id,
                                    .process = &script_process,
                                    .begin = begin,
                                    .block_records = 1,
                                    .progress = go_on};
}

static struct capture *begin(unsigned id)
{
    struct heapwire_error err;
    struct capture *c;
    const Heapwire__AgentMessage *message = BEGIN(.key = bytes_of("sixteen bytes, !"));
    struct capture_options options = options_of(id, message->begin);
    MUST(capture_open(&options, &c, &err));
    MUST(script_send_definitions(fixture_sink(c), &err));
    return c;
}

static int reopen(unsigned id, struct capture **out, struct heapwire_error *err)
{
    struct store *s;
    struct delivery stored;
    TRY(store_open(fixture_path(id), STORE_READ, &s, err));
    int rc = delivery_read(s, &stored, err);
    store_release(s);
    struct capture_options options = options_of(id, stored.begin);
    options.stored = &stored;
    if (rc == 0) rc = capture_open(&options, out, err);
    delivery_free(&stored);
    return rc;
}

/* Each has the addresses of the one before, so it meets what that one left. */
static int send_tour(struct capture *c, unsigned number, struct heapwire_error *err)
{
    static struct script tour;
    tour.count = 0;
    script_add(
        &tour,
        (struct scripted){
            EVENT(HEAP_ALLOC), 64 * (uint64_t)number, 8, {0, 0, 9}, .time_ns = (uint64_t)(number + 1) * TOUR_NS});
    script_add_tour(&tour, true);
    if (number == TOUR_COUNT - 5) script_add(&tour, (struct scripted){EVENT(ARENA_FREE), .extras = {9}});
    TRY(script_send_events(fixture_sink(c), tour.events, tour.count, err));
    return capture_commit_now(c, err);
}

static void record_whole(unsigned tour_count)
{
    struct heapwire_error err;
    struct capture *c = begin(WHOLE);
    for (unsigned i = 0; i < tour_count; i++) MUST(send_tour(c, i, &err));
    fixture_finish(c);
}

static bool agrees_with_whole(const char *query)
{
    Heapwire__Response *whole = ask_file(fixture_path(WHOLE), query), *broken = ask_file(fixture_path(BROKEN), query);
    broken->status->session_id = WHOLE;
    bool agree = answers_agree(whole, broken);
    answer_release(whole);
    answer_release(broken);
    return agree;
}

static void change_file(const char *sql)
{
    sqlite3 *db;
    ck_assert_int_eq(sqlite3_open(fixture_path(BROKEN), &db), SQLITE_OK);
    ck_assert_int_eq(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(db);
}

START_TEST(a_long_session_goes_on_from_its_base_without_reading_older_blocks)
{
    struct heapwire_error err;
    record_whole(TOUR_COUNT);
    struct capture *c = begin(BROKEN);
    for (unsigned i = 0; i < TOUR_COUNT; i++) {
        MUST(send_tour(c, i, &err));
        if (i % TOURS_PER_BREAK != TOURS_PER_BREAK - 1) continue;
        fixture_abandon(c);
        bool hides_blocks = i > TOUR_COUNT * 3 / 4;
        if (hides_blocks) change_file("UPDATE block_data SET number = -1 - number WHERE number < 2048");
        MUST(reopen(BROKEN, &c, &err));
        if (!hides_blocks) continue;
        fixture_abandon(c);
        change_file("UPDATE block_data SET number = -1 - number WHERE number < 0");
        MUST(reopen(BROKEN, &c, &err));
    }
    fixture_finish(c);
    static const char *const queries[] = {"tree", "unfreed", "tags", "tree; selection.from_time=700000ns",
                                          "allocations.limit=100000; allocations.unfreed_only=1"};
    for (size_t i = 0; i < COUNT_OF(queries); i++) ck_assert_msg(agrees_with_whole(queries[i]), "%s", queries[i]);
}
END_TEST

START_TEST(an_attempt_that_runs_out_of_memory_says_so_and_can_be_made_again)
{
    struct heapwire_error err;
    record_whole(2);
    for (struct sweep s = sweep_begin("opening a session again", 80, 15); sweep_next(&s);) {
        struct capture *c = begin(BROKEN);
        MUST(send_tour(c, 0, &err));
        MUST(finish_capture(c, END_DISCONNECTED, NULL, (struct symbol_dirs){0}, &err));
        capture_close(c);

        c = NULL;
        sweep_start(&s);
        int rc = reopen(BROKEN, &c, &err);
        if (rc == 0) rc = capture_wait_for_symbols(c, &err);
        capture_close(c);
        sweep_stop(&s);
        sweep_judge(&s, rc, &err, NULL);
        MUST(reopen(BROKEN, &c, &err));
        MUST(send_tour(c, 1, &err));
        fixture_finish(c);
        sweep_require(&s, agrees_with_whole("allocations.limit=1000"), "the allocations differ");
        MUST(directory_remove_session(fixture_path(BROKEN), &err));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("reopening");
    TCase *cases = fixture_add_case(suite, "captures");
    tcase_add_test(cases, a_long_session_goes_on_from_its_base_without_reading_older_blocks);
    tcase_add_test(cases, an_attempt_that_runs_out_of_memory_says_so_and_can_be_made_again);
    return suite;
}
