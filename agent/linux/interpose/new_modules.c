#include "agent/linux/interpose/new_modules.h"

#include "agent/linux/os/agent_scope.h"

struct module new_modules_loader;

static const struct r_debug *_Atomic loader_state;
/* The loader's lock on its list guards these. It is recursive, and some functions are callbacks only so as to hold
 * it. */
static struct module_watcher *watchers;
static size_t first_count; /* Of the modules that were there before any watcher. */
static unsigned long long seen_load_count;

static int count_module(struct dl_phdr_info *module, size_t info_bytes, void *count)
{
    (void)module, (void)info_bytes;
    ++*(size_t *)count;
    return 0;
}

size_t new_modules_count_all(void)
{
    size_t count = 0;
    next_list_modules(count_module, &count);
    return count;
}

static int tell_watchers(struct dl_phdr_info *module, size_t info_bytes, void *argument)
{
    (void)info_bytes;
    size_t *skip_count = argument;
    if (*skip_count)
        --*skip_count;
    else
        for (const struct module_watcher *watcher = watchers; watcher; watcher = watcher->next) watcher->notice(module);
    return 0;
}

/* New modules are at the end of the list. Those that have gone again, or are in another namespace, count too. */
static int look(struct dl_phdr_info *first, size_t info_bytes, void *unused)
{
    (void)info_bytes, (void)unused;
    size_t new_count = first->dlpi_adds - seen_load_count;
    if (!new_count) return 1;
    seen_load_count = first->dlpi_adds;
    size_t count = new_modules_count_all();
    size_t skip_count = count > first_count + new_count ? count - new_count : first_count;
    next_list_modules(tell_watchers, &skip_count);
    return 1;
}

void new_modules_look(void)
{
    const struct r_debug *state = loader_state;
    if (!state || state->r_state != RT_ADD) return; /* It also allocates for a new thread. */
    struct agent_scope scope;
    agent_scope_enter(&scope);
    next_list_modules(look, NULL);
    agent_scope_leave(&scope);
}

static int add_watcher(struct dl_phdr_info *first, size_t info_bytes, void *argument)
{
    (void)info_bytes;
    struct module_watcher *watcher = argument;
    if (!watchers) {
        first_count = new_modules_count_all();
        seen_load_count = first->dlpi_adds;
        new_modules_loader = next_module_at(loader_state);
    }
    for (const struct module_watcher *known = watchers; known; known = known->next)
        if (known == watcher) return 1;
    watcher->next = watchers;
    watchers = watcher;
    return 1;
}

bool new_modules_watch(struct module_watcher *watcher)
{
    struct agent_scope scope;
    agent_scope_enter(&scope);
    next();
    loader_state = next_look_up(RTLD_NEXT, "_r_debug");
    if (loader_state) next_list_modules(add_watcher, watcher);
    agent_scope_leave(&scope);
    return loader_state != NULL;
}
