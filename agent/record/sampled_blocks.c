/* The set is a trie of the addresses' hashes. A block lies in the first bucket on its path that had room, so the set
 * grows by small pieces and a search reads one cache line for each level.
 *
 * A count rises before its entry appears and falls after it has gone. So it is never too low, not even in a child that
 * was forked in between. */
#include "agent/record/sampled_blocks.h"

#include <limits.h>

#include "agent/record/lasting.h"
#include "agent/stack/table.h"

enum { ROOT_BITS = 8, BRANCH_BITS = 2, BRANCHES = 1 << BRANCH_BITS, BUCKET_ENTRIES = 7, OWNER_BITS = 8 };

/* With more, the searches that a sixteenth of all frees make in vain cost more than the large table's cache misses. */
enum { MOST_BLOCKS_FOR_SMALL_TABLE = (SAMPLED_BLOCKS_SMALL_MASK + 1) / 16 };

struct bucket {
    _Alignas(64) _Atomic uint64_t addresses[BUCKET_ENTRIES]; /* 0 where there is room. */
    _Atomic(struct bucket *) branches;
    _Atomic uint64_t owners[BUCKET_ENTRIES]; /* 0 where there is room, too. */
};

struct entry {
    struct bucket *bucket; /* NULL for none. */
    size_t index;
};

atomic_uchar sampled_blocks_counters[2 * SAMPLED_BLOCKS_LARGE_MASK + 1];
atomic_size_t sampled_blocks_mask = SAMPLED_BLOCKS_SMALL_MASK;
static atomic_size_t block_count;
static atomic_uint owner_counters[1 << OWNER_BITS];
static struct bucket roots[1 << ROOT_BITS];
static struct lasting memory;

static void count_in(atomic_uchar *counter, int change)
{
    unsigned char count = atomic_load(counter);
    while (count != UCHAR_MAX && !atomic_compare_exchange_weak(counter, &count, (unsigned char)(count + change)))
        continue;
}

static void count_address(uint64_t address, int change)
{
    count_in(sampled_blocks_counter(address, SAMPLED_BLOCKS_SMALL_MASK), change);
    count_in(sampled_blocks_counter(address, SAMPLED_BLOCKS_LARGE_MASK), change);
    if (atomic_fetch_add(&block_count, (size_t)change) == MOST_BLOCKS_FOR_SMALL_TABLE)
        atomic_store(&sampled_blocks_mask, SAMPLED_BLOCKS_LARGE_MASK);
}

static atomic_uint *owner_counter(uint64_t owner)
{
    return &owner_counters[owner * TABLE_MULTIPLIER >> (64 - OWNER_BITS)];
}

static void count_owner(uint64_t owner, int change)
{
    if (owner) atomic_fetch_add(owner_counter(owner), (unsigned)change);
}

/* Returns the owner that it had. */
static uint64_t set_owner(struct entry entry, uint64_t owner)
{
    count_owner(owner, 1);
    uint64_t old_owner = atomic_exchange(&entry.bucket->owners[entry.index], owner);
    count_owner(old_owner, -1);
    return old_owner;
}

static uint64_t remove_entry(struct entry entry)
{
    uint64_t owner = set_owner(entry, 0), address = atomic_exchange(&entry.bucket->addresses[entry.index], 0);
    if (address) count_address(address, -1);
    return owner;
}

/* Takes the next bits off the hash. */
static struct bucket *choose(struct bucket *buckets, unsigned bit_count, uint64_t *hash)
{
    struct bucket *bucket = buckets ? &buckets[*hash >> (64 - bit_count)] : NULL;
    *hash <<= bit_count;
    return bucket;
}

static bool is_in_doubt(uint64_t owner)
{
    return owner >> 63;
}

static struct entry find(uint64_t address)
{
    uint64_t hash = address * TABLE_MULTIPLIER;
    struct bucket *bucket = address ? choose(roots, ROOT_BITS, &hash) : NULL;
    for (; bucket; bucket = choose(atomic_load(&bucket->branches), BRANCH_BITS, &hash))
        for (size_t i = 0; i < BUCKET_ENTRIES; i++)
            if (atomic_load_explicit(&bucket->addresses[i], memory_order_relaxed) == address &&
                !is_in_doubt(atomic_load(&bucket->owners[i])) && atomic_load(&bucket->addresses[i]) == address)
                return (struct entry){bucket, i};
    return (struct entry){NULL, 0};
}

static struct bucket *need_branches(struct bucket *bucket)
{
    struct bucket *branches = atomic_load(&bucket->branches);
    if (branches) return branches;
    struct bucket *fresh = lasting_take(&memory, BRANCHES * sizeof *fresh);
    return atomic_compare_exchange_strong(&bucket->branches, &branches, fresh) ? fresh : branches;
}

static struct entry insert(uint64_t address)
{
    uint64_t hash = address * TABLE_MULTIPLIER;
    count_address(address, 1);
    struct bucket *bucket = choose(roots, ROOT_BITS, &hash);
    for (; bucket; bucket = choose(need_branches(bucket), BRANCH_BITS, &hash)) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++) {
            uint64_t seen = atomic_load_explicit(&bucket->addresses[i], memory_order_relaxed);
            if (!seen && atomic_compare_exchange_strong(&bucket->addresses[i], &seen, address))
                return (struct entry){bucket, i};
        }
    }
    count_address(address, -1);
    return (struct entry){NULL, 0};
}

/* The address is there already if its last block was freed unseen. */
bool sampled_blocks_add(uint64_t address, uint64_t owner)
{
    struct entry entry = sampled_blocks_may_have(address) ? find(address) : (struct entry){NULL, 0};
    if (!entry.bucket) entry = insert(address);
    if (entry.bucket) set_owner(entry, owner);
    return entry.bucket != NULL;
}

bool sampled_blocks_remove(uint64_t address, uint64_t *out_owner)
{
    struct entry entry = find(address);
    *out_owner = entry.bucket ? remove_entry(entry) : 0;
    return entry.bucket != NULL;
}

struct change {
    void (*apply)(struct entry entry, const struct change *change);
    uint64_t owner, new_owner;
};

/* The recursion is as deep as the trie: 6 levels for a million blocks. */
static void change_all(struct bucket *buckets, size_t count, const struct change *change)
{
    for (struct bucket *bucket = buckets; bucket < buckets + count; bucket++) {
        for (size_t i = 0; i < BUCKET_ENTRIES; i++)
            if (atomic_load_explicit(&bucket->addresses[i], memory_order_relaxed))
                change->apply((struct entry){bucket, i}, change);
        struct bucket *branches = atomic_load(&bucket->branches);
        if (branches) change_all(branches, BRANCHES, change);
    }
}

static void change_owned(const struct change *change)
{
    if (change->owner && atomic_load(owner_counter(change->owner))) change_all(roots, 1 << ROOT_BITS, change);
}

static void remove_if_owned(struct entry entry, const struct change *change)
{
    if (atomic_load(&entry.bucket->owners[entry.index]) == change->owner) remove_entry(entry);
}

void sampled_blocks_remove_owner(uint64_t owner)
{
    change_owned(&(struct change){remove_if_owned, owner, 0});
}

/* Another thread may be freeing the block. */
static void pass_on_if_owned(struct entry entry, const struct change *change)
{
    uint64_t owner = change->owner;
    if (atomic_load(&entry.bucket->owners[entry.index]) != owner) return;
    count_owner(change->new_owner, 1);
    bool has_passed = atomic_compare_exchange_strong(&entry.bucket->owners[entry.index], &owner, change->new_owner);
    count_owner(has_passed ? change->owner : change->new_owner, -1);
}

void sampled_blocks_change_owner(uint64_t owner, uint64_t new_owner)
{
    change_owned(&(struct change){pass_on_if_owned, owner, new_owner});
}

static void remove_any(struct entry entry, const struct change *change)
{
    (void)change;
    remove_entry(entry);
}

void sampled_blocks_clear(void)
{
    change_all(roots, 1 << ROOT_BITS, &(struct change){remove_any, 0, 0});
}
