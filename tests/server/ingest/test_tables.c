#include "proto/base/map.h"
#include "server/ingest/model/heap_table.h"
#include "tests/server/random.h"
#include "tests/suite.h"

#include <stdlib.h>

static struct heapwire_error err;

/* Enough to take the table through every kind of growth. */
enum { ADDRESSES = 3000000 };

/* Some of each field are too wide for a slot, and some addresses differ only in the bits that a slot lacks. */
static struct live_block block_at(uint64_t index, uint64_t number)
{
    uint64_t address = index / 4 * 48 + (index % 64 == 1) + ((uint64_t)(index % 64 == 2) << 56);
    if (index % 64 > 2) address += index % 4 << 32;
    return (struct live_block){number % 50 ? number : number << 20, address,
                               number % 40 ? number % 66000 : number << 28, (uint32_t)(number * 7919 % MAX_SITES)};
}

static bool is_same_block(struct live_block a, struct live_block b)
{
    return a.id == b.id && a.address == b.address && a.left_bytes == b.left_bytes && a.site == b.site;
}

static void add_id(void *sum, struct live_block block)
{
    *(uint64_t *)sum += block.id;
}

START_TEST(the_heap_table_agrees_with_an_array)
{
    uint64_t *numbers = calloc(ADDRESSES, sizeof *numbers), seed = 1, wrong_count = 0, id_sum = 0, count = 0;
    struct heap_table table;
    ck_assert_int_eq(heap_table_init(&table, &err), 0);
    for (uint64_t number = 1; number < 2 * (uint64_t)ADDRESSES; number++) {
        uint64_t index = random_next(&seed) % min_u64(number, ADDRESSES);
        struct live_block block = block_at(index, numbers[index] ? numbers[index] : number);
        wrong_count += heap_make_room(&table, &err) != 0;
        struct heap_place place = heap_find(&table, heap_hash(block.address), block.address);
        wrong_count += place.is_live != (numbers[index] != 0);
        wrong_count +=
            place.is_live ? !is_same_block(heap_take(&table, place), block) : heap_put(&table, place, block, &err) != 0;
        id_sum += numbers[index] ? 0 - block.id : block.id;
        count += numbers[index] ? UINT64_MAX : 1;
        numbers[index] = numbers[index] ? 0 : number;
    }
    ck_assert_uint_eq(wrong_count, 0);
    ck_assert_uint_eq(heap_table_count(&table), count);

    uint64_t sums[3] = {0};
    heap_table_visit(&table, add_id, &sums[0]);
    for (uint64_t hash = 0; hash < HEAP_HASH_END;) hash = heap_table_visit_some(&table, hash, 77, add_id, &sums[1]);
    heap_table_drain(&table, add_id, &sums[2]);
    for (int i = 0; i < 3; i++) ck_assert_uint_eq(sums[i], id_sum);
    heap_table_free(&table);
    free(numbers);
}
END_TEST

START_TEST(the_map_agrees_with_an_array)
{
    enum { KEYS = 3000 };
    static uint64_t values[KEYS];
    uint64_t seed = 2, wrong_count = 0;
    struct map map = {0};
    for (uint64_t step = 1; step < 200000; step++) {
        uint64_t key = random_next(&seed) % KEYS;
        wrong_count += map_get(&map, key) != values[key];
        values[key] = random_next(&seed) % 3 ? step : 0;
        if (values[key])
            wrong_count += map_put(&map, key, step, &err) != 0;
        else
            map_remove(&map, key);
    }
    size_t count = 0;
    for (size_t key = 0; key < KEYS; key++) count += values[key] != 0;
    ck_assert_uint_eq(wrong_count, 0);
    ck_assert_uint_eq(map.count, count);
    map_free(&map);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("tables");
    TCase *cases = tcase_create("tables");
    tcase_add_test(cases, the_heap_table_agrees_with_an_array);
    tcase_add_test(cases, the_map_agrees_with_an_array);
    suite_add_tcase(suite, cases);
    return suite;
}
