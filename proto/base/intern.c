#include "proto/base/intern.h"

#include "proto/base/error.h"
#include "proto/base/numbers.h"

static uint64_t hash_bytes(const uint8_t *key, size_t key_bytes)
{
    uint64_t hash = key_bytes, word;
    for (; key_bytes >= sizeof word; key += sizeof word, key_bytes -= sizeof word) {
        memcpy(&word, key, sizeof word);
        hash = mix_u64(hash ^ word);
    }
    for (word = 0; key_bytes; key_bytes--) word = word << 8 | *key++;
    return mix_u64(hash ^ word);
}

int intern_add(struct intern *t, const void *key, size_t key_bytes, uint32_t *number, struct heapwire_error *err)
{
    /* A key whose hash is taken by another key uses the next hash. */
    uint64_t hash = hash_bytes(key, key_bytes);
    for (; (*number = (uint32_t)map_get(&t->by_hash, hash)) != 0; hash++) {
        size_t start = *number > 1 ? t->ends.items[*number - 2] : 0;
        if (t->ends.items[*number - 1] - start == key_bytes && memcmp(t->keys.items + start, key, key_bytes) == 0)
            return 0;
    }
    TRY(array_reserve(&t->ends, t->ends.count + 1, err));
    TRY(bytes_append(&t->keys, key, key_bytes, err));
    t->ends.items[t->ends.count++] = t->keys.count;
    *number = (uint32_t)t->ends.count;
    return map_put(&t->by_hash, hash, *number, err);
}

void intern_free(struct intern *t)
{
    free(t->keys.items);
    free(t->ends.items);
    map_free(&t->by_hash);
    *t = (struct intern){0};
}
