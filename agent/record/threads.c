#include "agent/record/threads.h"

#include <string.h>

#include "agent/stack/stack.h"

/* A title that runs through short threads gets the sender to look for ended ones after this many new records. */
enum { RECORDS_PER_WAKE = 8 };

static _Atomic(struct thread *) first;
static atomic_uint last_id, record_count;

struct thread *threads_first(void)
{
    return atomic_load(&first);
}

/* Returns zeroed memory that begins with an empty lane. */
static void *create_with_lane(size_t size_bytes)
{
    struct lane *lane = platform_map(size_bytes);
    struct lane_chunk *chunk = lane ? buffer_first_chunk() : NULL;
    struct stack_cache *stacks = chunk ? stack_cache_create() : NULL;
    if (!stacks) {
        buffer_blame_memory();
        if (lane) platform_unmap(lane, size_bytes);
        /* It may have been a spare, which another thread can still be looking at, so it stays mapped. */
        if (chunk) buffer_keep_spare(chunk);
        return NULL;
    }
    lane->stacks = stacks;
    lane->chunk = lane->read_chunk = chunk;
    lane->read = lane->visible = chunk->slots;
    lane->limit = chunk->slots + CHUNK_SLOTS;
    atomic_init(&lane->cursor, chunk->slots);
    return lane;
}

static struct thread *take_record(void)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        enum thread_state spare = THREAD_SPARE;
        if (atomic_load(&thread->state) == spare &&
            atomic_compare_exchange_strong(&thread->state, &spare, THREAD_TAKEN))
            return thread;
    }
    struct thread *thread = create_with_lane(sizeof *thread);
    if (!thread) return NULL;
    thread->next = threads_first();
    while (!atomic_compare_exchange_weak(&first, &thread->next, thread)) continue;
    if ((atomic_fetch_add(&record_count, 1) + 1) % RECORDS_PER_WAKE == 0) buffer_wake_sender();
    return thread;
}

struct thread *threads_attach(void)
{
    struct thread *thread = take_record();
    if (!thread) return NULL;
    thread->id = atomic_fetch_add(&last_id, 1) + 1;
    atomic_fetch_add(&thread->name_version, 1);
    platform_thread_adopt(&thread->os);
    atomic_store(&thread->state, THREAD_LIVE);
    platform_local()->lane = &thread->lane;
    return thread;
}

struct lane *threads_nested_lane(struct lane *outer)
{
    struct lane *lane = atomic_load(&outer->nested);
    if (lane) return lane;
    lane = create_with_lane(sizeof *lane);
    /* A signal handler may have added one meanwhile. This one then goes behind it. */
    for (struct lane *last = outer, *next = NULL; lane; last = next, next = NULL)
        if (atomic_compare_exchange_strong(&last->nested, &next, lane)) break;
    return atomic_load(&outer->nested);
}

void threads_rename(uint64_t os_id, const char *name)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (atomic_load(&thread->state) != THREAD_LIVE || thread->os.os_id != os_id) continue;
        /* If the sender reads half of it, the new version makes it read again. */
        strncpy(thread->os.name, name, sizeof thread->os.name - 1);
        atomic_fetch_add(&thread->name_version, 1);
    }
}

void threads_forget_all(void)
{
    atomic_store(&first, NULL);
    atomic_store(&last_id, 0);
    platform_local()->lane = NULL;
}
