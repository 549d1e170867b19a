/* Every query when an allocation fails: an error that says so, or the same answer. */
#include "server/query/answers/answers.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/fixture.h"
#include "tests/server/support/made_up_snapshots.h"
#include "tests/server/support/sweep.h"

/* A new query needs a line here. Each is asked of script_add_tour(), in a session that has ended unless it names
 * another: `late` began late and has mismatches, `abandoned` has no summary, and `judged` has snapshots. */
static const char *const scenarios[] = {
    /* NOLINTBEGIN(bugprone-suspicious-missing-comma): the long ones are split. */
    "allocations.stacks=1; allocations.count=1; selection.threads=loader; selection.at_time=peak",
    "allocations.sort=SORT_SIZE; allocations.virtual_calls=1; allocations.unfreed_only=1; session=abandoned",
    "allocations.descending=1; allocations.offset=2; selection.user_data=99; selection.tags=a/b",
    "copy",
    "counters; selection.from_time=frame:1; selection.size_bytes.max=200; selection.allocators=pool; "
    "selection.allocators=heap",
    "failures; selection.tags=a; selection.to_time=failure:3",
    "fragmentation; selection.at_time=mark:cycle#4; selection.size_bytes.max=1000",
    "fragmentation.limit=2; selection.tags=a; session=abandoned",
    "frames.sort=SORT_UNFREED_BYTES; selection.at_time=mark:cycle#4",
    "growth.every=mark:cycle; growth.groups=1; session=late",
    "growth.every=100ns; growth.groups=1; selection.to_time=peak:virtual",
    "info",
    "info; session=judged",
    "leaks.suppressions=bin/game; selection.size_bytes.max=200; session=judged",
    "leaks; selection.reach=REACH_LOST; session=judged",
    "holders.since=snapshot:1; selection.at_time=snapshot:2; session=judged",
    "why.allocation_id=1; session=judged",
    "footprint.regions=1; session=judged",
    "unfreed; selection.reach=REACH_KEPT; session=judged",
    "sql.text=SELECT * FROM verdicts; session=judged",
    "show.allocation_id=2",
    "sizes; selection.from_time=frame:1; selection.tags=a",
    "sizes; selection.reach=REACH_LOST; session=judged",
    "sizes; session=late",
    "tags; selection.freed_from_time=100ns",
    "temporaries.copying_limit=2",
    "temporaries.sort=SORT_ALLOCATION_COUNT; selection.to_time=frame:1; selection.threads=loader",
    "tree.by_tag=1; tree.unfreed_only=1; tree.unfolding.subtrees=0; tree.unfolding.children=0; selection.filter=LOAD",
    "tree.frees=1; tree.invert=1; selection.lifetime_ns.max=1000",
    "tree.by_module=1",
    "unfreed.by_module=1; unfreed.sort=SORT_NAME",
    "unfreed.by_tag=1; unfreed.all_stacks=1; selection.from_time=95ns",
    "sql.text=SELECT * FROM allocations a JOIN frees f ON f.allocation_id = a.id JOIN stacks s USING (stack_id) "
    "WHERE a.allocator = 'heap' ORDER BY f.size",
    "sql.text=SELECT m.name, printf('%s!', f.name), (SELECT count(*) FROM frees WHERE allocation_id > 3), x'00ff' "
    "FROM marks m, stack_frames f WHERE f.name LIKE 'load%' AND (SELECT count(*) FROM leaks)",
    /* NOLINTEND(bugprone-suspicious-missing-comma) */
};

START_TEST(every_query_has_a_scenario)
{
#define KIND_OF(kind, function, selection_use) HEAPWIRE__REQUEST__QUERY_##kind,
    static const Heapwire__Request__QueryCase kinds[] = {QUERIES(KIND_OF)};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        size_t count = 0;
        for (size_t i = 0; i < COUNT_OF(scenarios); i++) count += request_of(scenarios[i])->query_case == kinds[k];
        ck_assert_msg(count, "add a line to `scenarios` for the query `%s`",
                      protobuf_c_message_descriptor_get_field(&heapwire__request__descriptor, kinds[k])->name);
    }
}
END_TEST

static const char *record(const char *state)
{
    static struct script tour;
    bool is_late = strcmp(state, "late") == 0;
    tour.count = 0;
    script_add_tour(&tour, is_late);
    struct capture *c = fixture_record((struct recording){1, "tour", "build=1", &tour, 16, is_late, {0}});
    (strcmp(state, "abandoned") == 0 ? fixture_abandon : fixture_finish)(c);
    if (strcmp(state, "judged") == 0) made_up_snapshots_add(fixture_path(1));
    return fixture_path(1);
}

/* A query's warnings stay with its view, so a second query repeats them. */
static bool agree_but_for_warnings(Heapwire__Response *again, Heapwire__Response *expected)
{
    size_t none = 0;
    size_t *counts[] = {&again->status->n_warnings, &expected->status->n_warnings,
                        again->n_sessions ? &again->sessions[0]->n_warnings : &none,
                        expected->n_sessions ? &expected->sessions[0]->n_warnings : &none};
    size_t kept[COUNT_OF(counts)];
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        kept[i] = *counts[i];
        *counts[i] = 0;
    }
    bool agree = answers_agree(again, expected);
    for (size_t i = 0; i < COUNT_OF(counts); i++) *counts[i] = kept[i];
    return agree && kept[0] >= kept[1];
}

START_TEST(a_query_fails_cleanly_and_leaves_its_view_fit_for_another)
{
    const Heapwire__Request *request = request_of(scenarios[_i]);
    const char *path = record(request->session);
    bool is_sql = request->query_case == HEAPWIRE__REQUEST__QUERY_SQL;
    for (struct sweep s = sweep_begin(scenarios[_i], SWEEP_EVERY, is_sql ? 30 : 10); sweep_next(&s);) {
        struct heapwire_error err;
        struct view *v;
        Heapwire__Response *answer;
        MUST(view_open(path, &v, &err));
        sweep_start(&s);
        int rc = try_view(v, request, &answer, &err);
        sweep_stop(&s);
        sweep_require(&s, (rc == 0) == (answer && answer->last), "only a success has a last page");
        sweep_judge(&s, rc, &err, answer);
        if (rc < 0) {
            rc = try_view(v, request, &answer, &err);
            sweep_require(&s, rc == 0 && agree_but_for_warnings(answer, s.expected),
                          rc < 0 ? err.message : "the next answer from the view is wrong");
            answer_release(answer);
        }
        view_close(v);
    }
}
END_TEST

START_TEST(opening_a_view_fails_cleanly)
{
    const char *state = (const char *[]){"abandoned", "late", "judged"}[_i], *path = record(state);
    for (struct sweep s = sweep_begin(state, SWEEP_EVERY, 50); sweep_next(&s);) {
        struct heapwire_error err;
        struct view *v = NULL;
        sweep_start(&s);
        int rc = view_open(path, &v, &err);
        if (rc == 0) rc = view_abandon(v, &err);
        sweep_stop(&s);
        sweep_judge(&s, rc, &err, rc == 0 ? ask_view(v, "info") : NULL);
        view_close(v);
    }
}
END_TEST

/* SQLite allocates when it is asked for the bytes of a blob of zeros, which a row need not have held until then. */
START_TEST(a_value_that_cannot_be_read_is_not_taken_as_empty)
{
    const char *path = record("");
    for (struct sweep s = sweep_begin("a blob", SWEEP_EVERY, SWEEP_EVERY); sweep_next(&s);) {
        struct heapwire_error err;
        struct store *store;
        size_t size_bytes = 0;
        MUST(store_open(path, STORE_READ, &store, &err));
        sweep_start(&s);
        struct cursor c = store_query_text(store, "SELECT zeroblob(id * 5000) FROM session", &err);
        while (cursor_next(&c)) {
            cursor_blob(&c, 0, &size_bytes);
            c.rc = size_bytes ? 0 : store_damaged(store, &err, "a blob is empty");
        }
        int rc = cursor_close(&c);
        sweep_stop(&s);
        sweep_require(&s, rc < 0 || size_bytes == 5000, "the blob is wrong");
        sweep_judge(&s, rc, &err, NULL);
        store_release(store);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("queries out of memory");
    TCase *cases = fixture_add_case(suite, "sweeps");
    tcase_add_test(cases, every_query_has_a_scenario);
    tcase_add_loop_test(cases, a_query_fails_cleanly_and_leaves_its_view_fit_for_another, 0, COUNT_OF(scenarios));
    tcase_add_loop_test(cases, opening_a_view_fails_cleanly, 0, 3);
    tcase_add_test(cases, a_value_that_cannot_be_read_is_not_taken_as_empty);
    return suite;
}
