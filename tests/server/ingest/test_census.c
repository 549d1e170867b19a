/* A census is taken while blocks are made and freed, and must find just what was live when it began. */
#include "server/ingest/capture_internal.h"
#include "tests/server/random.h"
#include "tests/server/support/fixture.h"
#include "tests/suite.h"

/* Even places are the heap's, and odd ones a pool's. They are enough for several steps through each. */
enum { PLACES = 120000, PLACE_BYTES = 64, PART_BYTES = 16, MOST_IDS = 1 << 20, BATCH = 1000 };

static struct heapwire_error err;

static struct title {
    struct capture *capture;
    uint64_t seed, next_id, time_ns;
    uint64_t ids[PLACES];
    uint8_t left_bytes[MOST_IDS];
} title;

static struct scripted touch(size_t place)
{
    uint64_t address = 0x100000 + place * PLACE_BYTES, *id = &title.ids[place];
    struct scripted e = {.address = address, .time_ns = ++title.time_ns, .thread = 1, .stack = 1};
    if (!*id) {
        *id = title.next_id++;
        e.kind = place % 2 ? EVENT(CUSTOM_ALLOC) : EVENT(HEAP_ALLOC);
        e.size = title.left_bytes[*id] = PART_BYTES * (1 + random_next(&title.seed) % 3);
        return e;
    }
    e.kind = place % 2 ? EVENT(CUSTOM_FREE) : EVENT(HEAP_FREE);
    if (place % 2) e.size = PART_BYTES;
    title.left_bytes[*id] -= place % 2 ? PART_BYTES : title.left_bytes[*id];
    e.address += title.left_bytes[*id];
    if (!title.left_bytes[*id]) *id = 0;
    return e;
}

static void run_on(size_t batch_count, size_t place_count)
{
    static struct scripted events[BATCH];
    while (batch_count--) {
        for (size_t i = 0; i < BATCH; i++) events[i] = touch(random_next(&title.seed) % place_count);
        MUST(script_send_events(fixture_sink(title.capture), events, BATCH, &err));
    }
}

START_TEST(a_census_finds_what_was_live_when_it_began)
{
    title = (struct title){fixture_record((struct recording){.id = 1}), .seed = (uint64_t)_i, .next_id = 1};
    run_on(150, _i ? PLACES : PLACES / 2); /* In the first case, the table then grows under the census. */
    static uint8_t want[MOST_IDS], got[MOST_IDS];
    memcpy(want, title.left_bytes, sizeof want);
    memset(got, 0, sizeof got);

    struct census census;
    int step_count = 0;
    for (census_begin(&census, &title.capture->model); !census.is_done; step_count++) {
        run_on(20, PLACES);
        MUST(census_step(&census, &title.capture->model, &err));
    }
    ck_assert_int_ge(step_count, 4);
    ck_assert_ptr_null(title.capture->model.recorder.watches);
    struct survivors found = {0};
    MUST(census_finish(&census, &found, &err));
    size_t twice_count = 0;
    for (size_t group = 0; group < found.group_ends.count; group++) {
        for (size_t i = survivors_group_start(&found, group); i < found.group_ends.items[group]; i++) {
            uint8_t *bytes = &got[(group << SURVIVOR_GROUP_SHIFT) + found.all.items[i].id_in_group];
            twice_count += *bytes != 0 || !found.all.items[i].bytes;
            *bytes = (uint8_t)found.all.items[i].bytes;
        }
    }
    ck_assert_uint_eq(twice_count, 0);
    ck_assert_int_eq(memcmp(got, want, sizeof got), 0);
    survivors_free(&found);
    census_free(&census);
    capture_close(title.capture);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("census");
    tcase_add_loop_test(fixture_add_case(suite, "census"), a_census_finds_what_was_live_when_it_began, 0, 2);
    return suite;
}
