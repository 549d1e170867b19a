/* What only libheapwire.so has: its part in the life cycle, and the hooks for exits, unloads and thread names. */
#include "agent/api.h"
#include "agent/linux/environment.h"
#include "agent/linux/heap.h"
#include "agent/linux/new_modules.h"
#include "agent/linux/sanitizer.h"
#include "agent/stack/symbol_copy.h"
#include "agent/warning.h"

const unsigned linux_variant_kinds = KIND_ALL;

/* For a copy of libheapwire.a in the same process. */
LINUX_EXPORT const struct api *const heapwire_shared_agent = &api_own;

static int quick_exit_status;

bool linux_variant_is_ready(void)
{
    next();
    return !sanitizer_is_starting();
}

bool linux_variant_defers(void)
{
    return false;
}

void linux_variant_configure(const char *const *environment)
{
    environment_save(environment, next_own_module.path);
}

static void copy_symbols(const struct dl_phdr_info *module)
{
    if (linux_is_recording()) symbol_copy_take_ahead(module);
}

void linux_variant_begin(const struct settings *settings)
{
    static struct module_watcher watcher = {.notice = copy_symbols};
    (void)settings;
    new_modules_watch(&watcher);
    stack_hide(next_own_module.begin, next_own_module.begin + next_own_module.size_bytes);
}

/* A sanitizer cannot serve a thread that it does not know. */
void linux_variant_before_sender(void)
{
    if (!sanitizer_is_present()) return;
    linux_look_up_collector_once(linux_settings());
    sanitizer_before_sender();
}

bool linux_variant_hooks_other_malloc(void)
{
    return next_allocator_module.size_bytes || sanitizer_is_present();
}

static void at_quick_exit_last(void)
{
    linux_finish_exit(quick_exit_status);
}

void linux_variant_launch(void)
{
    at_quick_exit(at_quick_exit_last);
    if (sanitizer_launch()) return; /* It passes calls of mmap on. */
    if (!next_hook_is_first("malloc"))
        warning_add_unseen_calls("heap calls are not recorded, because the executable, or a library that is "
                                 "loaded ahead of the agent, defines malloc itself: link that allocator as a "
                                 "shared library and use heapwire run, or report its blocks with heapwire_alloc");
    if (!next_hook_is_first("mmap"))
        warning_add_notice(KIND_VIRTUAL, "virtual memory calls are not recorded, because another mmap comes ahead of "
                                         "the agent's: use heapwire run, or link libheapwire.so into the executable");
}

__attribute__((constructor)) static void at_load(void)
{
    heap_prepare_operators();
}

/* Another library's constructor can call these before the agent's own has run. */
LINUX_EXPORT void exit(int status)
{
    platform_launch();
    next()->exit(status);
    __builtin_unreachable();
}

LINUX_EXPORT int on_exit(void (*handler)(int status, void *argument), void *argument)
{
    platform_launch();
    return next()->on_exit(handler, argument);
}

LINUX_EXPORT void quick_exit(int status)
{
    platform_launch();
    if (linux_is_recording()) quick_exit_status = status;
    next()->quick_exit(status);
    __builtin_unreachable();
}

LINUX_EXPORT void _exit(int status)
{
    linux_finish_exit(status);
    next()->_exit(status);
    __builtin_unreachable();
}

LINUX_EXPORT void _Exit(int status)
{
    _exit(status);
}

/* dlopen() has no hook, as it looks at who called it to find a RUNPATH. */
LINUX_EXPORT int dlclose(void *handle)
{
    if (!linux_is_recording()) return next()->dlclose(handle);
    stack_unload_begin();
    int result = next()->dlclose(handle);
    stack_unload_end();
    return result;
}

LINUX_EXPORT int pthread_setname_np(pthread_t thread, const char *name)
{
    int error = next()->pthread_setname_np(thread, name);
    if (!error) threads_rename(linux_thread_id(thread), name);
    return error;
}
