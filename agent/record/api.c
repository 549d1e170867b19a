#include "agent/record/api.h"

#include <string.h>

#include "agent/base/warning.h"
#include "agent/include/heapwire.h"
#include "agent/record/names.h"
#include "agent/record/sampler.h"
#include "agent/record/tags.h"

static _Atomic(const struct api *) target; /* NULL until it is known which copy records. */

void api_hand_over(const struct api *other)
{
    atomic_store(&target, other);
    record_switch(KIND_ALL); /* The other copy decides. */
}

static PLATFORM_COLD const struct api *find_target(void)
{
    platform_prepare();
    const struct api *found = NULL;
    return atomic_compare_exchange_strong(&target, &found, &api_own) ? &api_own : found;
}

static const struct api *api(void)
{
    const struct api *known = atomic_load_explicit(&target, memory_order_acquire);
    return PLATFORM_LIKELY(known) ? known : find_target();
}

static void own_custom(unsigned kind, uint16_t allocator, uint64_t address, uint64_t size_bytes, uint64_t user_data,
                       const struct caller *caller)
{
    if (!record_wants(KIND_CUSTOM)) return;
    struct event event = {kind, 0, address, size_bytes, user_data ? 2 : 1, {allocator, user_data}};
    record_event(KIND_CUSTOM, *caller, event);
}

static void own_mark(const char *name)
{
    if (record_wants(KIND_ALL)) record_mark(name, strnlen(name, WIRE_MAX_NAME_BYTES));
}

static void own_game_frame(void)
{
    if (record_wants(KIND_ALL)) record_game_frame();
}

static void own_alloc_failed(uint16_t allocator, uint64_t size_bytes, const struct caller *caller)
{
    if (record_wants(KIND_CUSTOM)) record_failure(FAILED_IN(CUSTOM), allocator, size_bytes, caller);
}

static void own_snapshot(const struct caller *caller)
{
    if (sampler_is_on())
        warning_add_notice(KIND_HEAP, "heapwire_snapshot() took none, because a sample cannot tell lost from kept");
    else if (record_wants(KIND_ALL))
        platform_snapshot(caller);
}

const struct api api_own = {sizeof api_own, own_custom, names_set, own_mark,         own_game_frame,
                            platform_start, tags_push,  tags_pop,  own_alloc_failed, own_snapshot};

/* `caller` lives in the frame of the exported function, which rules out a tail call. */
#define RECORD_CUSTOM(kind, allocator, address, size, user_data)                                                       \
    do {                                                                                                               \
        if (!record_wants(KIND_CUSTOM)) break;                                                                         \
        struct caller caller = CALLER;                                                                                 \
        api()->custom(kind, allocator, (uintptr_t)(address), size, user_data, &caller);                                \
    } while (0)

void heapwire_alloc(uint16_t allocator, const void *address, size_t size, uint64_t user_data)
{
    RECORD_CUSTOM(EVENT(CUSTOM_ALLOC), allocator, address, size, user_data);
}

void heapwire_free(uint16_t allocator, const void *address, size_t size, uint64_t user_data)
{
    RECORD_CUSTOM(EVENT(CUSTOM_FREE), allocator, address, size, user_data);
}

void heapwire_free_all(uint16_t allocator)
{
    RECORD_CUSTOM(EVENT(CUSTOM_FREE_ALL), allocator, NULL, 0, 0);
}

void heapwire_alloc_failed(uint16_t allocator, size_t size)
{
    if (!record_wants(KIND_CUSTOM)) return;
    struct caller caller = CALLER;
    api()->alloc_failed(allocator, size, &caller);
}

void heapwire_push_tag(const char *name)
{
    api()->push_tag(name ? name : "");
}

void heapwire_pop_tag(void)
{
    api()->pop_tag();
}

void heapwire_name_allocator(uint16_t allocator, const char *name)
{
    api()->name_allocator(allocator, name ? name : "");
}

void heapwire_mark(const char *name)
{
    if (record_wants(KIND_ALL)) api()->mark(name ? name : "");
}

void heapwire_frame(void)
{
    if (record_wants(KIND_ALL)) api()->game_frame();
}

void heapwire_snapshot(void)
{
    if (!record_wants(KIND_ALL)) return;
    struct caller caller = CALLER;
    if (api()->size_bytes > offsetof(struct api, snapshot)) api()->snapshot(&caller);
}

int heapwire_start(const char *const *settings)
{
    return api()->start(settings);
}
