#include "proto/base/map.h"
#include "server/ingest/model/heap_table.h"
#include "tests/server/random.h"
#include "tests/suite.h"

#include <stdlib.h>

static struct heapwire_error err;

/* Enough to take the shards through every kind of growth. */
enum { ADDRESSES = 3000000 };

START_TEST(the_heap_table_agrees_with_an_array)
{
    uint64_t *ids = calloc(ADDRESSES, sizeof *ids), seed = 1, wrong_count = 0;
    struct heap_table table;
    ck_assert_int_eq(heap_table_init(&table, &err), 0);
    for (uint64_t id = 1; id < 2 * (uint64_t)ADDRESSES; id++) {
        uint64_t index = random_next(&seed) % min_u64(id, ADDRESSES), address = index * 48, hash = heap_hash(address);
        struct heap_shard *shard = heap_shard_of(&table, hash);
        if (!shard->room) ck_assert_int_eq(heap_shard_grow(shard, &err), 0);
        struct heap_block *slot = heap_find(shard, hash, address);
        wrong_count += heap_block_id(slot) != ids[index];
        if (ids[index]) {
            wrong_count += heap_block_size(slot) != ids[index] << 28;
            heap_remove(shard, slot);
            ids[index] = 0;
        } else {
            *slot = heap_block_make(address, id << 28, id, 0);
            shard->room--;
            ids[index] = id;
        }
    }
    ck_assert_uint_eq(wrong_count, 0);
    heap_table_free(&table);
    free(ids);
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
