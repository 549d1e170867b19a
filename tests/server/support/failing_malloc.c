#include "tests/server/support/failing_malloc.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): a sanitizer's allocator, and glibc's. */
__attribute__((weak)) void *__interceptor_malloc(size_t), *__interceptor_calloc(size_t, size_t),
    *__interceptor_realloc(void *, size_t), __interceptor_free(void *);
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t), __libc_free(void *);

/* A trial frees a few MiB. Holding back more than that would only cost page faults. */
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=16";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define REAL(function) (__interceptor_##function ? __interceptor_##function : __libc_##function)

enum { SLOTS = 1 << 16 };

static struct library {
    const char *name;
    unsigned caller;
    uintptr_t start, end;
} libraries[] = {{"/libsqlite3.", CALLER_SQLITE, 0, 0}, {"/libc.so", 0, 0, 0}, {"/ld-", 0, 0, 0}};

static atomic_bool is_started;
static atomic_size_t held_count;
static _Thread_local bool thread_is_spared;

/* Not a mutex, which ThreadSanitizer would take for synchronization in the code under test. */
static atomic_flag is_locked = ATOMIC_FLAG_INIT;
static struct malloc_plan current;
static struct malloc_counts counts;
static size_t planned_count;
static const void *held[SLOTS]; /* A hash set with linear probing. */

static void lock(void)
{
    while (atomic_flag_test_and_set(&is_locked)) sched_yield();
}

static void unlock(void)
{
    atomic_flag_clear(&is_locked);
}

static size_t slot_of(const void *block)
{
    size_t slot = mix_u64((uintptr_t)block) % SLOTS;
    while (held[slot] && held[slot] != block) slot = (slot + 1) % SLOTS;
    return slot;
}

static void *hold(void *block, bool is_watched)
{
    if (!block || !is_watched) return block;
    lock();
    if (++held_count == SLOTS) abort();
    held[slot_of(block)] = block;
    unlock();
    return block;
}

static bool let_go(const void *block)
{
    if (!block || !held_count) return false;
    lock();
    size_t slot = slot_of(block);
    bool was_held = held[slot];
    held_count -= was_held;
    held[slot] = NULL;
    for (const void *later; was_held && (later = held[slot = (slot + 1) % SLOTS]);) {
        held[slot] = NULL;
        held[slot_of(later)] = later;
    }
    unlock();
    return was_held;
}

/* 0 for an allocation that is left alone. */
static unsigned caller_at(const void *address)
{
    if (!is_started || thread_is_spared) return 0;
    for (const struct library *l = libraries; l < libraries + COUNT_OF(libraries); l++)
        if ((uintptr_t)address >= l->start && (uintptr_t)address < l->end) return l->caller;
    return CALLER_OTHER;
}

static bool fails(unsigned caller)
{
    if (!caller) return false;
    lock();
    ++*(caller == CALLER_SQLITE ? &counts.sqlite_count : &counts.other_count);
    bool is_due = (caller & current.callers && ++planned_count == current.failing) ||
                  (current.is_sustained && counts.failed_count);
    counts.failed_count += is_due;
    unlock();
    if (is_due) errno = ENOMEM;
    return is_due;
}

void *malloc(size_t size_bytes)
{
    unsigned caller = caller_at(__builtin_return_address(0));
    return fails(caller) ? NULL : hold(REAL(malloc)(size_bytes), caller);
}

void *calloc(size_t count, size_t item_bytes)
{
    unsigned caller = caller_at(__builtin_return_address(0));
    return fails(caller) ? NULL : hold(REAL(calloc)(count, item_bytes), caller);
}

void *realloc(void *block, size_t size_bytes)
{
    unsigned caller = caller_at(__builtin_return_address(0));
    if (fails(caller)) return NULL;
    bool was_held = let_go(block);
    return hold(REAL(realloc)(block, size_bytes), was_held || caller);
}

char *strdup(const char *text)
{
    unsigned caller = caller_at(__builtin_return_address(0));
    size_t size_bytes = strlen(text) + 1;
    char *copy = fails(caller) ? NULL : hold(REAL(malloc)(size_bytes), caller);
    return copy ? memcpy(copy, text, size_bytes) : NULL;
}

void free(void *block)
{
    let_go(block);
    REAL(free)(block);
}

static int find_code(struct dl_phdr_info *object, size_t size_bytes, void *unused)
{
    (void)size_bytes, (void)unused;
    for (struct library *l = libraries; l < libraries + COUNT_OF(libraries); l++) {
        for (int i = 0; strstr(object->dlpi_name, l->name) && i < object->dlpi_phnum; i++) {
            if (object->dlpi_phdr[i].p_type != PT_LOAD || !(object->dlpi_phdr[i].p_flags & PF_X)) continue;
            l->start = object->dlpi_addr + object->dlpi_phdr[i].p_vaddr;
            l->end = l->start + object->dlpi_phdr[i].p_memsz;
        }
    }
    return 0;
}

void failing_malloc_start(struct malloc_plan plan)
{
    if (!libraries[0].end) dl_iterate_phdr(find_code, NULL);
    lock();
    current = plan;
    counts = (struct malloc_counts){0};
    planned_count = 0;
    unlock();
    is_started = true;
}

struct malloc_counts failing_malloc_stop(void)
{
    is_started = false;
    lock();
    struct malloc_counts result = counts;
    unlock();
    return result;
}

void failing_malloc_spare(bool is_spared)
{
    thread_is_spared = is_spared;
}

size_t failing_malloc_take_leaks(void)
{
    lock();
    size_t count = atomic_exchange(&held_count, 0);
    if (count) memset(held, 0, sizeof held);
    unlock();
    return count;
}
