/* What only libheapwire.so has: its part in the life cycle, which sets up the hooks. */
#include "agent/base/warning.h"
#include "agent/linux/hooks/environment.h"
#include "agent/linux/hooks/heap.h"
#include "agent/linux/hooks/process_hooks.h"
#include "agent/linux/interpose/new_modules.h"
#include "agent/linux/interpose/sanitizer.h"
#include "agent/linux/io/connection.h"
#include "agent/linux/os/facts.h"
#include "agent/linux/process/process.h"
#include "agent/linux/process/variant.h"
#include "agent/linux/stack/modules.h"
#include "agent/linux/stack/symbol_copy.h"
#include "agent/record/api.h"

const unsigned variant_kinds = KIND_ALL;

/* For a copy of libheapwire.a in the same process. */
LINUX_EXPORT const struct api *const heapwire_shared_agent = &api_own;

bool variant_is_ready(void)
{
    next();
    return !sanitizer_is_starting();
}

bool variant_defers(void)
{
    return false;
}

void variant_configure(const char *const *environment)
{
    environment_save(environment, next_own_module.path);
}

static void copy_symbols(const struct dl_phdr_info *module)
{
    if (process_is_recording()) symbol_copy_take_ahead(module);
}

void variant_begin(const struct settings *settings)
{
    static struct module_watcher watcher = {.notice = copy_symbols};
    (void)settings;
    if (next_allocator_module.size_bytes || sanitizer_is_present()) facts_note_other_malloc();
    new_modules_watch(&watcher);
    modules_hide(next_own_module.begin, next_own_module.begin + next_own_module.size_bytes);
}

/* A sanitizer cannot serve a thread that it does not know. */
void variant_before_sender(void)
{
    if (!sanitizer_is_present()) return;
    connection_look_up_once(process_settings());
    sanitizer_before_sender();
}

void variant_launch(void)
{
    process_hooks_watch_quick_exit();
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
