/* Titles push tags whether or not the agent runs, and so with no fork handler to free a lock in a child. Tags are
 * therefore found and added without one, in a trie of their hashes. */
#include "agent/record/tags.h"

#include <string.h>

#include "agent/base/warning.h"
#include "agent/record/lasting.h"
#include "agent/record/record.h"
#include "agent/stack/table.h"
#include "proto/wire/wire.h"

enum { ROOT_BITS = 12, BRANCH_BITS = 2 };

struct tag {
    struct stack_tag base; /* Its hash is of the parent's hash and the name. */
    _Atomic(struct tag *) branches[1 << BRANCH_BITS];
    uint16_t depth, name_bytes;
    char name[];
};

static _Atomic(struct tag *) roots[1 << ROOT_BITS];
static struct lasting memory;
static atomic_uint tag_count;

static PLATFORM_COLD struct tag *create(struct tag *parent, uint64_t hash, const char *name, size_t name_bytes)
{
    if (parent && parent->depth == WIRE_MAX_TAG_DEPTH) {
        warning_add_notice(KIND_ALL, "a thread has pushed more than 64 tags, and the further ones are left out: does "
                                     "each heapwire_push_tag have its heapwire_pop_tag?");
        return NULL;
    }
    if (atomic_load(&tag_count) >= WIRE_MAX_TAGS || atomic_fetch_add(&tag_count, 1) >= WIRE_MAX_TAGS) {
        warning_add_notice(KIND_ALL, "the title has made more than 1,048,576 different tags, and the further ones are "
                                     "left out");
        return NULL;
    }
    size_t padded_name_bytes = (name_bytes / _Alignof(struct tag) + 1) * _Alignof(struct tag);
    struct tag *tag = lasting_take(&memory, sizeof *tag + padded_name_bytes);
    if (!tag) {
        atomic_fetch_sub(&tag_count, 1);
        warning_add_notice(KIND_ALL, "the agent could not store a tag, so some allocations lack theirs");
        return NULL;
    }
    tag->base.parent = (struct stack_tag *)parent;
    tag->base.hash = hash;
    tag->depth = (uint16_t)(parent ? parent->depth + 1 : 1);
    tag->name_bytes = (uint16_t)name_bytes;
    memcpy(tag->name, name, name_bytes);
    return tag;
}

/* Tags with one hash would count as one, and with a single round, names that differ in three places often have. */
static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * TABLE_MULTIPLIER;
    hash = (hash ^ hash >> 32) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 32;
}

static uint64_t hash_name(uint64_t hash, const char *name, size_t name_bytes)
{
    uint64_t word;
    for (; name_bytes >= sizeof word; name += sizeof word, name_bytes -= sizeof word) {
        memcpy(&word, name, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 1; name_bytes; name_bytes--) word = word << 8 | (unsigned char)*name++;
    return mix(mix(hash, word), 0);
}

static struct tag *find_or_add(struct tag *parent, const char *name)
{
    size_t name_bytes = strnlen(name, WIRE_MAX_TAG_NAME_BYTES);
    if (name[name_bytes]) warning_add_notice(KIND_ALL, "a tag's name was cut at 1,024 bytes");
    uint64_t hash = hash_name(parent ? parent->base.hash : 0, name, name_bytes);
    _Atomic(struct tag *) *place = &roots[hash % (1 << ROOT_BITS)];
    struct tag *fresh = NULL;
    for (uint64_t rest = hash >> ROOT_BITS;; rest >>= BRANCH_BITS) {
        struct tag *tag = atomic_load_explicit(place, memory_order_acquire);
        if (!tag) {
            if (!fresh) fresh = create(parent, hash, name, name_bytes);
            if (!fresh || atomic_compare_exchange_strong(place, &tag, fresh)) return fresh;
        }
        if (tag->base.hash == hash && tag->base.parent == (struct stack_tag *)parent && tag->name_bytes == name_bytes &&
            memcmp(tag->name, name, name_bytes) == 0)
            return tag;
        place = &tag->branches[rest % (1 << BRANCH_BITS)];
    }
}

/* A lane that is busy has been interrupted by a signal handler, which pops what it pushes and records on another. */
static void move_to(struct platform_local *local, struct stack_tag *tag)
{
    local->tag = tag;
    atomic_signal_fence(memory_order_seq_cst);
    struct lane *lane = local->lane;
    if (!lane || lane->busy) return;
    lane->busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    stack_set_tag(lane->stacks, tag);
    record_close(lane);
}

void tags_push(const char *name)
{
    struct platform_local *local = platform_local();
    struct tag *tag = local->left_out_tag_count ? NULL : find_or_add((struct tag *)local->tag, name);
    if (tag)
        move_to(local, &tag->base);
    else
        local->left_out_tag_count++;
}

void tags_pop(void)
{
    struct platform_local *local = platform_local();
    if (local->left_out_tag_count)
        local->left_out_tag_count--;
    else if (local->tag)
        move_to(local, local->tag->parent);
    else
        warning_add_notice(KIND_ALL,
                           "a thread popped a tag that it had not pushed, so some allocations may lack theirs");
}

const char *tags_name(const struct stack_tag *tag)
{
    return ((const struct tag *)tag)->name;
}
