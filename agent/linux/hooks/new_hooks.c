/* C++'s new and delete, in C, so that the agent needs no C++ runtime.
 *
 * The operators of the C++ runtimes, jemalloc, mimalloc and tcmalloc amount to malloc and free. In their place, ours
 * call those directly and record the title's function as the innermost frame. If the title or a plugin replaces any
 * operator, all of ours step aside, and what its own take from malloc is recorded. */
#include <string.h>

#include "agent/base/warning.h"
#include "agent/linux/hooks/heap.h"
#include "agent/linux/hooks/stale_links.h"
#include "agent/linux/interpose/withdraw.h"
#include "agent/linux/os/agent_scope.h"

/* Each has its symbol, its parameters and its arguments. Those of new also have the alignment and whether it throws. */
#define NEW_FORMS(X, symbol)                                                                                           \
    X(symbol, (size_t size), (size), 0, true)                                                                          \
    X(symbol##RKSt9nothrow_t, (size_t size, const void *tag), (size, tag), 0, false)                                   \
    X(symbol##St11align_val_t, (size_t size, size_t align), (size, align), align, true)                                \
    X(symbol##St11align_val_tRKSt9nothrow_t, (size_t size, size_t align, const void *tag), (size, align, tag), align,  \
      false)
#define DELETE_FORMS(X, symbol)                                                                                        \
    X(symbol, (void *block), (block))                                                                                  \
    X(symbol##m, (void *block, size_t size), (block, size))                                                            \
    X(symbol##RKSt9nothrow_t, (void *block, const void *tag), (block, tag))                                            \
    X(symbol##St11align_val_t, (void *block, size_t align), (block, align))                                            \
    X(symbol##mSt11align_val_t, (void *block, size_t size, size_t align), (block, size, align))                        \
    X(symbol##St11align_val_tRKSt9nothrow_t, (void *block, size_t align, const void *tag), (block, align, tag))
#define OPERATORS(NEW, DELETE)                                                                                         \
    NEW_FORMS(NEW, _Znwm) NEW_FORMS(NEW, _Znam) DELETE_FORMS(DELETE, _ZdlPv) DELETE_FORMS(DELETE, _ZdaPv)

#define INDEX(symbol, ...) INDEX##symbol,
#define NAME(symbol, ...) #symbol,
enum { OPERATORS(INDEX, INDEX) OPERATOR_COUNT };
static const char *const names[] = {OPERATORS(NAME, NAME)};

static void *next_operators[OPERATOR_COUNT];
static _Atomic enum { UNDECIDED, DIRECT, STEP_ASIDE } way;

static bool is_runtime(const char *path)
{
    const char *file = basename(path);
    return strstr(file, "libstdc++.so") || strstr(file, "libc++.so") || strstr(file, "libc++abi.so");
}

static bool amounts_to_malloc(const void *function)
{
    const char *file = basename(next_module_at(function).path);
    if (is_runtime(file)) return true;
    return module_holds(&next_allocator_module, (uintptr_t)function) &&
           (strstr(file, "jemalloc") || strstr(file, "mimalloc") || strstr(file, "tcmalloc"));
}

void heap_prepare_operators(void)
{
    if (way != UNDECIDED) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    bool direct = next_hook_is_first("malloc");
    bool has_runtime = next_look_up(RTLD_NEXT, names[0]) != NULL;
    for (int i = 0; i < OPERATOR_COUNT; i++) {
        next_operators[i] = has_runtime ? next_look_up(RTLD_NEXT, names[i]) : NULL;
        direct = direct && next_hook_is_first(names[i]) && (!next_operators[i] || amounts_to_malloc(next_operators[i]));
    }
    static const struct optional_hooks operators = {names, OPERATOR_COUNT, is_runtime};
    if (!has_runtime) withdraw_when_replaced(&operators);
    way = direct ? DIRECT : STEP_ASIDE;
    agent_scope_leave(&scope);
}

PLATFORM_INLINE bool is_known_direct(void)
{
    return PLATFORM_LIKELY(atomic_load_explicit(&way, memory_order_acquire) == DIRECT);
}

PLATFORM_INLINE bool is_direct(void)
{
    if (is_known_direct()) return true;
    heap_prepare_operators();
    return way == DIRECT;
}

static void *foreign(void *function)
{
    return module_holds(&next_own_module, (uintptr_t)function) ? NULL : function;
}

/* The runtime may have come with a plugin, outside the global scope, or be linked into the caller. */
static PLATFORM_COLD void *runtime_function(const char *name, const void *caller)
{
    struct agent_scope scope;
    agent_scope_enter(&scope);
    void *function = foreign(next_look_up(RTLD_DEFAULT, name));
    const char *files[] = {"libstdc++.so.6", "libc++.so.1", next_module_at(caller).path};
    for (size_t i = 0; i < sizeof files / sizeof *files && !function; i++) {
        void *handle = dlopen(files[i], RTLD_LAZY | RTLD_NOLOAD);
        if (handle) function = foreign(next_look_up(handle, name));
        if (handle) next()->dlclose(handle);
        while (dlerror()) continue;
    }
    agent_scope_leave(&scope);
    return function;
}

static void *required(void *function, const char *name)
{
    if (function) return function;
    WARN("the title's C++ runtime has no ", name);
    abort();
}

static void *next_operator(int index, const void *caller)
{
    if (!next_operators[index]) next_operators[index] = required(runtime_function(names[index], caller), names[index]);
    return next_operators[index];
}

typedef void new_handler(void);

static PLATFORM_COLD new_handler *get_new_handler(const void *caller)
{
    new_handler *(*get)(void) = (new_handler * (*)(void)) runtime_function("_ZSt15get_new_handlerv", caller);
    return get ? get() : NULL;
}

/* Either may throw, through frames of ours that have nothing to clean up. */
static PLATFORM_COLD void make_room_or_throw(const void *caller)
{
    static const char throw_bad_alloc[] = "_ZSt17__throw_bad_allocv";
    new_handler *handler = get_new_handler(caller);
    if (!handler) handler = (new_handler *)required(runtime_function(throw_bad_alloc, caller), throw_bad_alloc);
    handler();
}

PLATFORM_INLINE void *take(const struct next *real, size_t size_bytes, size_t alignment)
{
    void *block;
    if (!size_bytes) size_bytes = 1;
    if (!alignment) return real->malloc(size_bytes);
    return real->posix_memalign(&block, alignment < sizeof block ? sizeof block : alignment, size_bytes) ? NULL : block;
}

#define LIST(...) __VA_ARGS__

/* A form that must not throw leaves the new-handler to the runtime's own, which can catch. That one calls our throwing
 * form, which tries again and records the failure. `has_failed` says that the first attempt has been made. */
#define DEFINE_NEW(symbol, parameters, arguments, alignment, throws)                                                   \
    static PLATFORM_NOINLINE void *slowly##symbol(LIST parameters, const void *from, bool has_failed)                  \
    {                                                                                                                  \
        if (!is_direct()) return ((void *(*)parameters)next_operator(INDEX##symbol, from))arguments;                   \
        for (;; has_failed = false) {                                                                                  \
            void *block = NULL;                                                                                        \
            if (heap_is_recorded((uintptr_t)from, NULL)) {                                                             \
                if (PLATFORM_LIKELY(!has_failed))                                                                      \
                    IN_ALLOCATOR(block = stale_links_divert(take(next(), size, alignment), (alignment) ? 0 : size));   \
                if (PLATFORM_LIKELY(block) || throws) heap_events_result(block, size, CALLER);                         \
            } else if (PLATFORM_LIKELY(!has_failed)) {                                                                 \
                block = take(next(), size, alignment);                                                                 \
            }                                                                                                          \
            if (PLATFORM_LIKELY(block)) return block;                                                                  \
            if (!throws) break;                                                                                        \
            make_room_or_throw(from);                                                                                  \
        }                                                                                                              \
        sampler_drop_gap();                                                                                            \
        void *catcher = get_new_handler(from) ? runtime_function(#symbol, from) : NULL;                                \
        if (catcher) return ((void *(*)parameters)catcher)arguments;                                                   \
        if (heap_is_recorded((uintptr_t)from, NULL)) heap_events_failure(size, CALLER);                                \
        return NULL;                                                                                                   \
    }                                                                                                                  \
                                                                                                                       \
    LINUX_EXPORT void *symbol parameters;                                                                              \
    void *symbol parameters                                                                                            \
    {                                                                                                                  \
        unsigned mode = record_mode();                                                                                 \
        void *block;                                                                                                   \
        if (is_known_direct() && heap_skips(mode, size))                                                               \
            HEAP_UNSAMPLED(block = take(&next_table, size, alignment));                                                \
        else if (is_known_direct() && heap_is_idle(mode))                                                              \
            block = take(&next_table, size, alignment);                                                                \
        else                                                                                                           \
            return slowly##symbol(LIST arguments, __builtin_return_address(0), false);                                 \
        return PLATFORM_LIKELY(block) ? block : slowly##symbol(LIST arguments, __builtin_return_address(0), true);     \
    }

#define DEFINE_DELETE(symbol, parameters, arguments)                                                                   \
    static PLATFORM_NOINLINE void slowly##symbol(LIST parameters, const void *from)                                    \
    {                                                                                                                  \
        if (is_direct())                                                                                               \
            heap_free(block, (uintptr_t)from);                                                                         \
        else                                                                                                           \
            ((void(*) parameters)next_operator(INDEX##symbol, from)) arguments;                                        \
    }                                                                                                                  \
                                                                                                                       \
    LINUX_EXPORT void symbol parameters;                                                                               \
    void symbol parameters                                                                                             \
    {                                                                                                                  \
        if (is_known_direct())                                                                                         \
            heap_free(block, RETURN_ADDRESS());                                                                        \
        else                                                                                                           \
            slowly##symbol(LIST arguments, __builtin_return_address(0));                                               \
    }

OPERATORS(DEFINE_NEW, DEFINE_DELETE)
