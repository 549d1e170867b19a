#include "agent/stack/intern.h"

#include "agent/platform.h"
#include "agent/stack/list.h"
#include "agent/stack/lock.h"
#include "agent/stack/node_table.h"
#include "proto/wire/wire.h"

#include <string.h>

enum { TEXT_CHUNK_BYTES = 64 << 10, LIKELY_NEW_FRAMES = 10 };

static struct list modules, codes, tags, nodes;
static struct node_table node_by_hash = NODE_TABLE_EMPTY(node_by_hash);

/* Copies a path or a build id to memory that is never freed. */
static void *keep(const void *bytes, size_t size_bytes)
{
    static struct {
        size_t used_bytes;
        char bytes[TEXT_CHUNK_BYTES - sizeof(size_t)];
    } * chunk;
    if (!chunk || size_bytes > sizeof chunk->bytes - chunk->used_bytes) chunk = platform_map(sizeof *chunk);
    if (!chunk || size_bytes > sizeof chunk->bytes) return NULL;
    char *copy = chunk->bytes + chunk->used_bytes;
    chunk->used_bytes += size_bytes;
    return size_bytes ? memcpy(copy, bytes, size_bytes) : copy;
}

uint32_t intern_module(struct stack_module module)
{
    module.path = keep(module.path, strlen(module.path) + 1);
    module.build_id = keep(module.build_id, module.build_id_bytes);
    return module.path && module.build_id ? list_add(&modules, &module, sizeof module) : 0;
}

uint32_t intern_code(uint32_t module, uint64_t address)
{
    struct stack_code code = {module, address};
    return list_add(&codes, &code, sizeof code);
}

uint32_t intern_marker(unsigned wire_code)
{
    static _Atomic uint32_t markers[WIRE_CODE_UNWALKABLE + 1];
    if (!markers[wire_code] && lock_acquire()) {
        if (!markers[wire_code]) markers[wire_code] = intern_code(0, wire_code);
        lock_release();
    }
    return markers[wire_code];
}

static uint32_t find_node(uint64_t hash)
{
    return node_table_get(&node_by_hash, hash);
}

static uint32_t add_nodes(const uint32_t *stack, const uint64_t *hashes, size_t count)
{
    uint32_t parent = 0;
    size_t known = count;
    while (known > 0 && !(parent = find_node(hashes[known - 1]))) known--;
    for (size_t i = known; i < count; i++) {
        if (stack[i] == INTERN_HIDDEN) continue;
        struct stack_node node = {parent, stack[i]};
        parent = list_add(&nodes, &node, sizeof node);
        if (!parent || !node_table_add(&node_by_hash, hashes[i], parent)) return 0;
    }
    return parent;
}

/* Parents get theirs first. */
static bool number_tag(struct stack_tag *tag)
{
    while (!tag->number) {
        struct stack_tag *first = tag;
        while (first->parent && !first->parent->number) first = first->parent;
        first->number = list_add(&tags, &first, sizeof(struct stack_tag *));
        if (!first->number) return false;
    }
    return true;
}

static uint32_t add_tag_node(uint32_t parent, uint64_t key, struct stack_tag *tag)
{
    uint32_t number = find_node(key);
    if (number || !number_tag(tag)) return number;
    struct stack_node node = {parent, STACK_TAG_BIT + tag->number};
    number = list_add(&nodes, &node, sizeof node);
    return number && node_table_add(&node_by_hash, key, number) ? number : 0;
}

static PLATFORM_NOINLINE uint32_t add_stack(const uint32_t *stack, const uint64_t *hashes, size_t count,
                                            const struct intern_tagging *tagging)
{
    /* Several of its frames tend to be new, and misses that are started together overlap. */
    for (size_t i = count > LIKELY_NEW_FRAMES ? count - LIKELY_NEW_FRAMES : 0; i < count; i++)
        node_table_prefetch(&node_by_hash, hashes[i]);
    if (!lock_acquire()) return 0;
    uint32_t node = add_nodes(stack, hashes, count);
    if (node && tagging->tag) node = add_tag_node(node, hashes[count - 1] ^ tagging->salt, tagging->tag);
    lock_release();
    return node;
}

uint32_t intern_stack(const uint32_t *stack, const uint64_t *hashes, size_t count, const struct intern_tagging *tagging)
{
    uint32_t node = find_node(hashes[count - 1] ^ tagging->salt);
    return node ? node : add_stack(stack, hashes, count, tagging);
}

struct stack_counts stack_defined(void)
{
    /* In this order, since each kind is added after what it refers to. */
    struct stack_counts counts;
    counts.nodes = list_count(&nodes);
    counts.tags = list_count(&tags);
    counts.codes = list_count(&codes);
    counts.modules = list_count(&modules);
    return counts;
}

struct stack_module stack_module_at(uint32_t number)
{
    return *(struct stack_module *)list_at(&modules, number, sizeof(struct stack_module));
}

struct stack_code stack_code_at(uint32_t number)
{
    return *(struct stack_code *)list_at(&codes, number, sizeof(struct stack_code));
}

const struct stack_tag *stack_tag_at(uint32_t number)
{
    return *(struct stack_tag **)list_at(&tags, number, sizeof(struct stack_tag *));
}

struct stack_node stack_node_at(uint32_t number)
{
    return *(struct stack_node *)list_at(&nodes, number, sizeof(struct stack_node));
}
