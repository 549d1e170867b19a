#include "server/store/block_reader.h"
#include "server/store/block_writer.h"
#include "server/store/varints.h"
#include "tests/server/random.h"
#include "tests/suite.h"

enum { SITE_COUNT = 100000, FIRST_ID = 5000000 };

static struct heapwire_error err;
static struct record written[BLOCK_RECORDS];
static struct block_bounds written_bounds;
static unsigned thread_count = 3;

static void put_random_record(struct block_writer *w, uint64_t *seed, uint64_t *time_ns, uint32_t *by_id)
{
    struct record *r = &written[w->record_count];
    *time_ns += random_any_size(seed) >> 24;
    struct origin origin = {*time_ns, (uint32_t)(random_next(seed) % thread_count), 0};
    *r = (struct record){.time_ns = *time_ns, .thread = origin.thread};
    r->site = (uint32_t)(random_any_size(seed) % SITE_COUNT);
    r->detail = random_next(seed) % 2 ? random_any_size(seed) : 0;
    r->size_bytes = random_any_size(seed);
    r->address = random_next(seed) % 2 ? random_any_size(seed) : random_next(seed) % 8 * 16;

    uint64_t made_count = w->next_id - FIRST_ID, choice = random_next(seed) % 4;
    if (choice == 0 || !made_count) {
        by_id[made_count] = w->record_count;
        r->id = block_put_allocation(w, &origin, r->site, r->address, r->size_bytes, r->detail);
        return;
    }
    r->kind = random_next(seed) & (RECORD_PART | RECORD_LEAVES | RECORD_SUPERSEDED | RECORD_LATE);
    r->id = choice == 1 ? 1 + random_next(seed) % (FIRST_ID - 1) : FIRST_ID + random_next(seed) % made_count;
    if (choice != 1 && !(r->kind & RECORD_PART)) {
        r->size_bytes = written[by_id[r->id - FIRST_ID]].size_bytes;
        r->address = written[by_id[r->id - FIRST_ID]].address;
    }
    block_put_free(w, r->kind, &origin, r->site, r->id, r->address, r->size_bytes, r->detail);
    if (!(r->kind & RECORD_PART)) r->address = 0;
    r->kind |= RECORD_FREE;
}

/* Fills reader->codec.blob with a whole block, and describes its first `count` records. */
static struct block_info write_block(uint64_t seed, uint32_t count, struct block_reader *reader)
{
    static uint32_t by_id[BLOCK_RECORDS];
    static struct block_writer w;
    ck_assert_int_eq(block_writer_init(&w, &err), 0);
    w.next_id = FIRST_ID;
    block_writer_start_next(&w);
    struct block_info info = {0};
    for (uint64_t time_ns = 0; w.record_count < BLOCK_RECORDS;) {
        put_random_record(&w, &seed, &time_ns, by_id);
        if (w.record_count == count)
            info = (struct block_info){FIRST_ID, w.first_ns, w.last_ns, count, (uint32_t)(w.next_id - FIRST_ID)};
    }
    ck_assert_int_eq(block_writer_pack(&w, &reader->codec, &err), 0);
    written_bounds = w.bounds;
    block_writer_free(&w);
    return info;
}

static bool is_same(const struct record *got, const struct record *want)
{
    unsigned meaning = want->kind & RECORD_FREE ? RECORD_FAR - 1 : RECORD_FREE;
    return got->id == want->id && got->size_bytes == want->size_bytes && got->time_ns == want->time_ns &&
           got->address == want->address && got->detail == want->detail && got->site == want->site &&
           got->thread == want->thread && (got->kind & meaning) == want->kind;
}

static void expect_written(const struct block_reader *reader, uint32_t count)
{
    uint32_t i = 0;
    while (i < count && is_same(&reader->records[i], &written[i])) i++;
    ck_assert_uint_eq(i, count);
}

START_TEST(any_records_read_back_as_written)
{
    /* As many as share a state, need a long lane, and push each other out of the writer's table. */
    static const unsigned thread_counts[] = {1, 2, 3, 16, 17, 255, 256, 5000};
    thread_count = thread_counts[_i];
    struct block_reader reader = {0};
    struct block_info info = write_block((uint64_t)_i << 32, BLOCK_RECORDS, &reader);
    ck_assert_int_eq(block_decode(&reader, &info, SITE_COUNT, BLOCK_WANT_ALL, &err), 0);
    expect_written(&reader, BLOCK_RECORDS);
    block_reader_free(&reader);
}
END_TEST

START_TEST(the_parts_can_be_decoded_in_any_order)
{
    struct block_reader reader = {0};
    thread_count = 1 + _i % 3;
    struct block_info info = write_block((uint64_t)_i, BLOCK_RECORDS, &reader);
    ck_assert_int_eq(block_open(&reader, &info, SITE_COUNT, &err), 0);
    ck_assert_int_eq(block_table_need(reader.table, &reader.codec, 1U << _i, &err), 0);
    ck_assert_int_eq(block_need_records(&reader, BLOCK_WANT_TIMES, &err), 0);
    ck_assert_int_eq(block_need_records(&reader, BLOCK_WANT_REST, &err), 0);
    expect_written(&reader, BLOCK_RECORDS);
    block_reader_free(&reader);
}
END_TEST

START_TEST(the_bounds_are_the_least_and_greatest_values)
{
    struct block_reader reader = {0};
    write_block(11, BLOCK_RECORDS, &reader);
    static uint64_t made_ns[BLOCK_RECORDS];
    struct block_bounds want = {BOUNDS_OF_NOTHING, BOUNDS_OF_NOTHING, BOUNDS_OF_NOTHING, 7};
    for (const struct record *r = written; r < written + BLOCK_RECORDS; r++) {
        if (r->detail) bounds_widen(&want.details, r->detail);
        if (r->id < FIRST_ID) continue;
        if (!(r->kind & RECORD_FREE)) made_ns[r->id - FIRST_ID] = r->time_ns;
        if (r->kind & RECORD_FREE)
            bounds_widen(&want.lifetime_ns, r->time_ns - made_ns[r->id - FIRST_ID]);
        else
            bounds_widen(&want.size_bytes, r->size_bytes);
    }
    ck_assert_mem_eq(&written_bounds, &want, sizeof want);
    block_reader_free(&reader);
}
END_TEST

START_TEST(a_column_of_varints_reads_as_one_after_the_other_does)
{
    enum { MOST_VALUES = 100 };
    uint64_t seed = 5;
    int wrong_count = 0;
    for (unsigned round = 0; round < 3000; round++) {
        /* Any bytes will do. The more of them have their top bit set, the longer the values. */
        uint8_t column[MOST_VALUES * VARINT_MAX_BYTES];
        for (size_t i = 0; i < sizeof column; i++)
            column[i] = (uint8_t)(random_next(&seed) % 128 + (random_next(&seed) % 16 < round % 17 ? 128 : 0));
        size_t count = random_next(&seed) % (MOST_VALUES + 1);
        uint64_t values[MOST_VALUES + 1] = {0};
        const uint8_t *end = varints_get(column, values, count), *next = column;
        for (size_t i = 0; i < count; i++) wrong_count += values[i] != varint_get(&next);
        wrong_count += end != next || values[count] != 0;
    }
    ck_assert_int_eq(wrong_count, 0);
}
END_TEST

START_TEST(a_block_that_has_grown_reads_as_it_was)
{
    struct block_reader reader = {0};
    struct block_info info = write_block(7, 1000, &reader);
    ck_assert_int_eq(block_decode(&reader, &info, SITE_COUNT, BLOCK_WANT_ALL, &err), 0);
    expect_written(&reader, 1000);
    block_reader_free(&reader);
}
END_TEST

START_TEST(a_changed_byte_is_refused_or_changes_nothing)
{
    struct block_reader reader = {0};
    struct block_info info = write_block(9, BLOCK_RECORDS, &reader);
    uint64_t seed = 1;
    int refused_count = 0;
    for (int round = 0; round < 100; round++) {
        uint8_t *byte = &reader.codec.blob.items[random_next(&seed) % reader.codec.blob.count];
        *byte ^= 4;
        if (block_decode(&reader, &info, SITE_COUNT, BLOCK_WANT_ALL, &err) == HEAPWIRE_EPROTO)
            refused_count++;
        else
            expect_written(&reader, BLOCK_RECORDS);
        *byte ^= 4;
    }
    ck_assert_int_gt(refused_count, 90);
    block_reader_free(&reader);
}
END_TEST

START_TEST(a_varint_is_seven_bits_a_byte_from_the_lowest)
{
    uint64_t seed = 3;
    int wrong_count = 0;
    for (int round = 0; round < 100000; round++) {
        uint64_t value = random_any_size(&seed), rest = value;
        uint8_t want[16] = {0}, full[16] = {0}, small[16] = {0};
        size_t length = 0;
        for (; rest > 127; rest /= 128) want[length++] = (uint8_t)(128 + rest % 128);
        want[length++] = (uint8_t)rest;
        memset(want + length, 0xff, sizeof want - length);
        const uint8_t *a = want, *b = want;
        wrong_count += varint_put(full, value) != full + length || memcmp(full, want, length) != 0;
        wrong_count += varint_put_small(small, value) != small + length || memcmp(small, want, length) != 0;
        wrong_count += varint_get(&a) != value || a != want + length;
        wrong_count += varint_get_small(&b) != value || b != want + length;
    }
    ck_assert_int_eq(wrong_count, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("blocks");
    TCase *cases = tcase_create("blocks");
    tcase_add_loop_test(cases, any_records_read_back_as_written, 0, 8);
    tcase_add_loop_test(cases, the_parts_can_be_decoded_in_any_order, 0, __builtin_popcount(PART_ALL));
    tcase_add_test(cases, the_bounds_are_the_least_and_greatest_values);
    tcase_add_test(cases, a_column_of_varints_reads_as_one_after_the_other_does);
    tcase_add_test(cases, a_block_that_has_grown_reads_as_it_was);
    tcase_add_test(cases, a_changed_byte_is_refused_or_changes_nothing);
    tcase_add_test(cases, a_varint_is_seven_bits_a_byte_from_the_lowest);
    suite_add_tcase(suite, cases);
    return suite;
}
