#include "agent/linux/interpose/new_modules.h"

#include <string.h>

#include "agent/linux/os/agent_scope.h"
#include "agent/record/sampler.h"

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

/* glibc's struct r_debug_extended, which older headers lack. */
struct namespace_state {
    struct r_debug first_part;
    const struct namespace_state *_Atomic next;
};

static const struct r_debug *next_namespace(const struct r_debug *state)
{
    return loader_state->r_version >= 2 ? (const struct r_debug *)((const struct namespace_state *)state)->next : NULL;
}

typedef void module_visitor(const struct dl_phdr_info *module);

/* dl_iterate_phdr() lists only its caller's namespace. Those that it lists have a count of loads, and these have none.
 */
static void each_elsewhere(module_visitor *visit)
{
    for (const struct r_debug *state = loader_state; state && (state = next_namespace(state));) {
        for (const struct link_map *map = state->r_map; map; map = map->l_next) {
            const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)map->l_addr;
            if (!platform_is_readable(map->l_addr) || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0) continue;
            visit(&(struct dl_phdr_info){.dlpi_addr = map->l_addr,
                                         .dlpi_name = map->l_name,
                                         .dlpi_phdr = (const ElfW(Phdr) *)(map->l_addr + header->e_phoff),
                                         .dlpi_phnum = header->e_phnum});
        }
    }
}

bool new_modules_is_elsewhere(const struct dl_phdr_info *visited)
{
    return !visited->dlpi_adds;
}

static int visit_listed(struct dl_phdr_info *module, size_t info_bytes, void *visit)
{
    (void)info_bytes;
    ((module_visitor *)visit)(module);
    return 0;
}

static int visit_all(struct dl_phdr_info *first, size_t info_bytes, void *visit)
{
    (void)first, (void)info_bytes;
    next_list_modules(visit_listed, visit);
    each_elsewhere((module_visitor *)visit);
    return 1;
}

void new_modules_each(module_visitor *visit)
{
    next_list_modules(visit_all, (void *)visit);
}

struct telling {
    size_t index, first_new_index;
};

static int tell_watchers(struct dl_phdr_info *module, size_t info_bytes, void *argument)
{
    (void)info_bytes;
    struct telling *telling = argument;
    size_t index = telling->index++;
    for (const struct module_watcher *watcher = watchers; watcher && index >= telling->first_new_index;
         watcher = watcher->next)
        if (watcher->wants_every_module || index >= first_count) watcher->notice(module);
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
    next_list_modules(tell_watchers, &(struct telling){0, count > new_count ? count - new_count : 0});
    for (const struct module_watcher *watcher = watchers; watcher; watcher = watcher->next)
        if (watcher->wants_every_module) each_elsewhere(watcher->notice);
    return 1;
}

void new_modules_look_anyway(void)
{
    if (!loader_state) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    next_list_modules(look, NULL);
    agent_scope_leave(&scope);
}

/* The loader also allocates for a new thread. */
void new_modules_look(void)
{
    sampler_note_loader();
    const struct r_debug *state = loader_state;
    while (state && state->r_state != RT_ADD) state = next_namespace(state);
    if (state) new_modules_look_anyway();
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
