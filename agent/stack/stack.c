/* stack.c: tries the ways to a stack from the cheapest on, and keeps them from outliving the code that they name. */
#include "agent/stack/stack.h"

#include "agent/platform.h"
#include "agent/stack/hot.h"
#include "agent/stack/intern.h"
#include "agent/stack/lock.h"
#include "proto/wire/wire.h"

struct stack_cache {
    uint64_t return_sites_state; /* As it was when all of this was last known to hold, but with no unload under way. */
    struct walk walk;
    struct hot_cache hot;
};

static size_t depth_limit;
static atomic_bool has_lost_a_tag;
static uint32_t unknown_stack; /* Made ahead, for when no other node can be. */

static uint32_t intern_unknown(const struct intern_tagging *tagging)
{
    uint32_t code = intern_marker(WIRE_CODE_UNWALKABLE);
    uint64_t hash = intern_hash(INTERN_EMPTY_HASH, code);
    return intern_stack(&code, &hash, 1, tagging);
}

static PLATFORM_COLD uint32_t give_up(const struct stack_cache *cache)
{
    uint32_t node = intern_unknown(&cache->walk.tagging);
    if (!node && cache->walk.tagging.tag) has_lost_a_tag = true;
    return node ? node : unknown_stack;
}

bool stack_has_lost_a_tag(void)
{
    return has_lost_a_tag;
}

void stack_init(unsigned max_depth)
{
    /* The protocol's limit counts the marker too. */
    depth_limit = max_depth < 1 ? 1 : max_depth < WIRE_MAX_STACK_DEPTH ? max_depth : WIRE_MAX_STACK_DEPTH - 1;
    return_sites_init();
    unknown_stack = intern_unknown(&(struct intern_tagging){0});
}

struct stack_cache *stack_cache_create(void)
{
    struct stack_cache *cache = platform_map(sizeof *cache + walk_memory_bytes(depth_limit));
    if (cache) walk_init(&cache->walk, depth_limit, cache + 1);
    return cache;
}

void stack_set_tag(struct stack_cache *cache, struct stack_tag *tag)
{
    cache->walk.tagging = intern_tagging_of(tag);
}

/* The loader allocates before it maps a module and frees after it has unmapped one, under its lock. So checking at
 * its calls catches every unload before other code can have those addresses, even an unload that the C library makes
 * for itself. Such stacks stay out of the hot cache, or they would not come here. */
static PLATFORM_COLD uint32_t capture_checked(struct stack_cache *cache, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    if (platform_is_loader(pc) || ((return_sites_state & RETURN_SITES_UNLOADS_MASK) && platform_quick_check_is_cheap()))
        return_sites_check(PLATFORM_CHECK_QUICK);
    uint64_t state = return_sites_state & ~RETURN_SITES_UNLOADS_MASK;
    if (cache->return_sites_state != state) {
        hot_forget(&cache->hot);
        walk_forget(&cache->walk);
        cache->return_sites_state = state;
    }
    uint32_t node = walk_stack(&cache->walk, pc, sp, fp);
    return node ? node : give_up(cache);
}

static PLATFORM_NOINLINE uint32_t capture_by_walk(struct stack_cache *cache, uintptr_t pc, uintptr_t sp, uintptr_t fp)
{
    if (platform_is_loader(pc)) return capture_checked(cache, pc, sp, fp);
    uint32_t node = walk_stack(&cache->walk, pc, sp, fp);
    if (!node) return give_up(cache);
    if (cache->walk.depth) hot_notice(&cache->hot, &cache->walk, node);
    return node;
}

uint32_t stack_capture(struct stack_cache *cache, uintptr_t return_address, uintptr_t stack_pointer,
                       uintptr_t frame_pointer)
{
    if (cache->return_sites_state != atomic_load_explicit(&return_sites_state, memory_order_acquire))
        return capture_checked(cache, return_address, stack_pointer, frame_pointer);
    uint32_t node = hot_find(&cache->hot, return_address ^ cache->walk.tagging.salt, stack_pointer, frame_pointer);
    return node ? node : capture_by_walk(cache, return_address, stack_pointer, frame_pointer);
}

void stack_unload_begin(void)
{
    return_sites_state++;
}

void stack_unload_end(void)
{
    return_sites_check(PLATFORM_CHECK_THOROUGH);
    /* The count is 0 already in a child that a library's destructor forked. */
    uint64_t state = return_sites_state;
    while ((state & RETURN_SITES_UNLOADS_MASK) && !atomic_compare_exchange_weak(&return_sites_state, &state, state - 1))
        continue;
}

void stack_check_for_unloads(void)
{
    return_sites_check(PLATFORM_CHECK_QUICK);
}

void stack_fork_prepare(void)
{
    lock_fork_prepare();
}

void stack_fork_parent(void)
{
    lock_fork_parent();
}

void stack_fork_child(void)
{
    lock_fork_child();
    /* The threads that were unloading are not in the child. */
    if (atomic_fetch_and(&return_sites_state, ~RETURN_SITES_UNLOADS_MASK) & RETURN_SITES_UNLOADS_MASK)
        return_sites_check(PLATFORM_CHECK_THOROUGH);
}
