/* What only libheapwire.so has: its part in the life cycle, which sets up the hooks. */
#include "agent/linux/code/moves.h"
#include "agent/linux/hooks/environment.h"
#include "agent/linux/hooks/heap.h"
#include "agent/linux/hooks/patches.h"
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

void variant_begin(struct sender_setup *setup)
{
    static struct module_watcher watcher = {.notice = copy_symbols};
    static bool has_begun;
    if (!has_begun) {
        if (next_allocator_module.size_bytes || sanitizer_is_present()) facts_note_other_malloc();
        new_modules_watch(&watcher);
        modules_hide(next_own_module.begin, next_own_module.begin + next_own_module.size_bytes);
    }
    has_begun = true;
    patches_begin(setup);
}

/* A sanitizer cannot serve a thread that it does not know. */
void variant_before_sender(void)
{
    patches_mind_forks();
    if (!sanitizer_is_present()) return;
    if (process_settings()->collector[0]) connection_look_up_once(process_settings());
    sanitizer_before_sender();
}

void variant_launch(void)
{
    process_hooks_watch_quick_exit();
    if (sanitizer_is_present() && !sanitizer_launch()) patches_note_silent_sanitizer();
}

LINUX_EXPORT struct attachment heapwire_attachment = {.version = ATTACH_VERSION};

LINUX_EXPORT int heapwire_attach(const struct attach_request *request);
int heapwire_attach(const struct attach_request *request)
{
    moves_ask_through(&heapwire_attachment);
    return process_attach(&heapwire_attachment, request);
}

__attribute__((constructor)) static void at_load(void)
{
    heap_prepare_operators();
}
