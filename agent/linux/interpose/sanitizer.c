#include "agent/linux/interpose/sanitizer.h"

#include <errno.h>
#include <link.h>

#include "agent/base/warning.h"
#include "agent/linux/confine/unread_filter.h"
#include "agent/linux/interpose/imports.h"
#include "agent/linux/interpose/leak_roots.h"
#include "agent/linux/interpose/next.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/facts.h"
#include "agent/linux/process/process.h"
#include "agent/record/heap_events.h"
#include "agent/record/reallocs.h"
#include "agent/send/sender.h"
#include "proto/base/text.h"

typedef void alloc_hook(const volatile void *block, size_t size_bytes);
typedef void free_hook(const volatile void *block);
typedef int module_visitor(struct dl_phdr_info *info, size_t info_bytes, void *context);

/* From the runtimes' public headers. GCC's static runtimes do not export them. */
__attribute__((weak)) int __sanitizer_install_malloc_and_free_hooks(alloc_hook *, free_hook *);
__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));
__attribute__((weak)) size_t __sanitizer_get_allocated_size(const volatile void *block);

static bool is_present, has_installed_hooks, started_before_c_library, keeps_agent_blocks;
static atomic_bool has_told_of_a_block, was_made_to_start;
static LINUX_THREAD_LOCAL unsigned agent_block_count;

/* A runtime tells of a realloc just as it does of a malloc and a free. */
static void give_up_on_reallocs(void)
{
    reallocs_tied_kinds &= ~(unsigned)KIND_HEAP;
}

static bool is_recorded(const volatile void *block)
{
    if (!PLATFORM_LIKELY(atomic_load_explicit(&has_told_of_a_block, memory_order_relaxed))) {
        give_up_on_reallocs();
        has_told_of_a_block = true;
    }
    if (linux_local.heap_state == HEAP_AGENT) return false;
    platform_prepare();
    /* A hook that is in the allocator records its call itself, as one does that began before the runtime was found. */
    return block && linux_local.heap_state == HEAP_TITLE && record_wants(KIND_HEAP);
}

static void on_alloc(const volatile void *block, size_t size_bytes)
{
    if (is_recorded(block)) {
        heap_events_result((const void *)block, size_bytes, CALLER);
    } else if (linux_local.heap_state == HEAP_AGENT) {
        agent_block_count++;
        if (keeps_agent_blocks) leak_roots_add(block);
    }
}

static void on_free(const volatile void *block)
{
    if (is_recorded(block)) {
        if (heap_events_admit_free((uintptr_t)block))
            record_event(KIND_HEAP, CALLER, (struct event){.kind = EVENT(HEAP_FREE), .address = (uintptr_t)block});
    } else if (linux_local.heap_state == HEAP_AGENT) {
        leak_roots_remove(block);
    }
}

/* A runtime also calls the functions of these names, unless the title has its own. */
LINUX_EXPORT alloc_hook __sanitizer_malloc_hook;
void __sanitizer_malloc_hook(const volatile void *block, size_t size_bytes)
{
    if (!has_installed_hooks) on_alloc(block, size_bytes);
}

LINUX_EXPORT free_hook __sanitizer_free_hook;
void __sanitizer_free_hook(const volatile void *block)
{
    if (!has_installed_hooks) on_free(block);
}

/* After a report, the runtime ends the process by a bare system call, with a status of its own choice. */
static void on_death(void)
{
    if (!process_is_recording()) return;
    sender_resume(0);
    sender_finish(ENDING_EXIT, SENDER_UNKNOWN_CODE);
}

void sanitizer_prepare(void)
{
    if (__sanitizer_set_death_callback) __sanitizer_set_death_callback(on_death);
    /* UndefinedBehaviorSanitizer takes hooks too, but has no allocator that would call them. */
    bool takes_hooks = __sanitizer_install_malloc_and_free_hooks && __sanitizer_get_allocated_size;
    is_present = takes_hooks || dlsym(RTLD_NEXT, "pthread_create") != (void *)pthread_create;
    if (!is_present) return;
    imports_bind_to_c_library();
    if (!takes_hooks) return;
    started_before_c_library = !program_invocation_name[0]; /* The C library's constructor sets it. */
    has_installed_hooks = __sanitizer_install_malloc_and_free_hooks(on_alloc, on_free);
    if (!has_installed_hooks) return;
    next_hooked_heap_kind = 0;
    give_up_on_reallocs();
}

#define TITLES(name) ((__typeof__(&name))next_look_up(RTLD_DEFAULT, #name))

/* A program that is built with a sanitizer starts its runtime before all constructors. A runtime that is only preloaded
 * may wait for the first call that it wraps, which must not come in the middle of the agent's own start. */
__attribute__((constructor(UNREAD_FILTER_CONSTRUCTOR - 1))) static void start_runtime(void)
{
    next();
    if (sanitizer_is_starting()) {
        linux_local.heap_state = HEAP_AGENT;
        TITLES(free)(TITLES(malloc)(1));
        linux_local.heap_state = HEAP_TITLE;
    }
    was_made_to_start = true;
}

bool sanitizer_is_present(void)
{
    return is_present;
}

bool sanitizer_tells_of_blocks(void)
{
    return has_installed_hooks || has_told_of_a_block;
}

/* A runtime tells of no block until it has started. */
bool sanitizer_is_starting(void)
{
    if (!has_installed_hooks || has_told_of_a_block || was_made_to_start) return false;
    return !started_before_c_library || !program_invocation_name[0];
}

void sanitizer_before_sender(void)
{
    keeps_agent_blocks = true;
}

static struct next untold;

static void warn_of_aligned_blocks(void)
{
    warning_add_unseen_calls("blocks from posix_memalign, aligned_alloc and the like are not recorded, because the "
                             "title's sanitizer does not tell of them");
}

#define DEFINE_WARNING(type, name, parameters, arguments)                                                              \
    static type warn_and_##name parameters                                                                             \
    {                                                                                                                  \
        warn_of_aligned_blocks();                                                                                      \
        return untold.name arguments;                                                                                  \
    }
DEFINE_WARNING(int, posix_memalign, (void **out, size_t alignment, size_t size), (out, alignment, size))
DEFINE_WARNING(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size))
DEFINE_WARNING(void *, memalign, (size_t alignment, size_t size), (alignment, size))
DEFINE_WARNING(void *, valloc, (size_t size), (size))
DEFINE_WARNING(void *, pvalloc, (size_t size), (size))

static void cover_aligned_blocks(void)
{
    if (!next_hook_is_first("memalign")) warn_of_aligned_blocks();
    next_table.posix_memalign = warn_and_posix_memalign;
    next_table.aligned_alloc = warn_and_aligned_alloc;
    next_table.memalign = warn_and_memalign;
    next_table.valloc = warn_and_valloc;
    next_table.pvalloc = warn_and_pvalloc;
}

/* This is a frame in the report of such a block, which is the lesser evil, as hardly a title does without realloc. */
static void *realloc_and_record(void *old, size_t size_bytes)
{
    if (linux_local.heap_state != HEAP_TITLE || !record_wants(KIND_HEAP)) return untold.realloc(old, size_bytes);
    struct event freed = {.kind = EVENT(HEAP_FREE), .address = (uintptr_t)old};
    struct lane *lane = old ? heap_events_open_resize(freed.address, 2) : NULL;
    freed.stack = lane ? record_free_stack(lane, CALLER) : 0;
    uint64_t ticks = lane ? record_hold(lane) : 0;
    linux_local.heap_state = HEAP_IN_ALLOCATOR;
    void *block = untold.realloc(old, size_bytes);
    linux_local.heap_state = HEAP_TITLE;
    bool is_freed = freed.address && (block || !size_bytes);
    if (lane) {
        if (is_freed) buffer_put(lane, ticks, reallocs_tie(freed, sampler_is_on() ? 0 : (uintptr_t)block));
        heap_events_end_resize(lane, is_freed);
    } else if (is_freed && !sampler_is_on()) {
        record_lose(KIND_HEAP, 1);
    }
    heap_events_result(block, size_bytes, CALLER);
    return block;
}

static void cover_realloc(void)
{
    next_table.realloc = realloc_and_record;
    if (!next_hook_is_first("realloc"))
        warning_add_unseen_calls("some calls of realloc are not recorded, because the title's sanitizer does not tell "
                                 "of them");
}

/* ThreadSanitizer is silent on aligned blocks, and LeakSanitizer and MemorySanitizer on realloc. */
static void cover_what_is_untold(void)
{
    enum { PROBE_BYTES = 64 };
    untold = next_table;
    unsigned count = agent_block_count;
    void *block = TITLES(memalign)(sizeof block, PROBE_BYTES);
    if (agent_block_count == count) cover_aligned_blocks();
    leak_roots_remove(block);
    count = agent_block_count;
    block = TITLES(realloc)(block, PROBE_BYTES - 1);
    if (agent_block_count == count) cover_realloc();
    TITLES(free)(block);
}

/* A runtime starts its symbolizer past the hooks, with the environment that the process began with. If `environ` has
 * replaced that to say which process is the title, the symbolizer would take itself for another. */
static void keep_symbolizer_unrecorded(void)
{
    static const char unset[] = "HEAPWIRE_COLLECTOR=", no_file[] = "HEAPWIRE_OUTPUT=";
    const char **first = facts_first_environment();
    for (const char **each = first; first != (const char **)environ && *each; each++) {
        if (text_starts_with(*each, unset)) *each = unset;
        if (text_starts_with(*each, no_file)) *each = no_file;
    }
}

bool sanitizer_launch(void)
{
    /* Starting the sender has allocated. */
    if (!has_told_of_a_block) return false;
    cover_what_is_untold();
    keep_symbolizer_unrecorded();
    return true;
}

struct listing {
    module_visitor *visit;
    void *context;
};

static int visit_unless_own(struct dl_phdr_info *info, size_t info_bytes, void *argument)
{
    const struct listing *listing = argument;
    return info->dlpi_name == next_own_module.path ? 0 : listing->visit(info, info_bytes, listing->context);
}

static PLATFORM_COLD int list_other_modules(module_visitor *visit, void *context)
{
    return next_list_modules(visit_unless_own, &(struct listing){visit, context});
}

/* AddressSanitizer refuses to start unless it is the first library, in case one ahead of it takes malloc away. */
LINUX_EXPORT int dl_iterate_phdr(module_visitor *visit, void *context)
{
    const struct next *real = next();
    return sanitizer_is_starting() ? list_other_modules(visit, context) : real->dl_iterate_phdr(visit, context);
}
