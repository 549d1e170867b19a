#include "agent/linux/withdraw.h"

#include <sys/syscall.h>

#include "agent/stack/dynamic.h"
#include "agent/warning.h"

struct module withdraw_watched_loader;

static const struct optional_hooks *watched;
static const struct r_debug *loader_state;
/* The loader's lock on its list guards these. */
static size_t startup_count;
static unsigned long long seen_load_count;

static struct dynamic_symbols symbols_of(const struct dl_phdr_info *module)
{
    struct image image;
    image_read_listed(module, &image);
    return dynamic_symbols_of(&image);
}

/* Looks at the modules from `begin` to `end` of the loader's list. */
struct search {
    size_t begin, end, index;
    bool wants_import;
};

static int search_module(struct dl_phdr_info *module, size_t info_bytes, void *argument)
{
    (void)info_bytes;
    struct search *search = argument;
    size_t index = search->index++;
    if (index < search->begin || index >= search->end) return 0;
    if (!search->wants_import && watched->can_stand_in_for(module->dlpi_name)) return 0;
    struct dynamic_symbols symbols = symbols_of(module);
    for (size_t i = 0; i < watched->count; i++) {
        const ElfW(Sym) *symbol = dynamic_symbols_find(&symbols, watched->names[i]);
        if (symbol && (symbol->st_shndx == SHN_UNDEF) == search->wants_import) return 1;
    }
    return 0;
}

static size_t count_modules(void)
{
    struct search nothing = {0};
    next_list_modules(search_module, &nothing);
    return nothing.index;
}

static int protection_of(const ElfW(Phdr) * segment)
{
    return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

/* The loader passes over a symbol whose value is 0. */
static int erase_own_symbols(struct dl_phdr_info *module, size_t info_bytes, void *unused)
{
    (void)info_bytes, (void)unused;
    if (!module_holds(&next_own_module, (uintptr_t)module->dlpi_phdr)) return 0;
    struct dynamic_symbols symbols = symbols_of(module);
    for (const ElfW(Phdr) *segment = module->dlpi_phdr; segment < module->dlpi_phdr + module->dlpi_phnum; segment++) {
        uintptr_t table = (uintptr_t)symbols.entries, page = table & ~((uintptr_t)getpagesize() - 1);
        if (segment->p_type != PT_LOAD || table - module->dlpi_addr - segment->p_vaddr >= segment->p_memsz) continue;
        size_t size_bytes = (uintptr_t)(symbols.entries + symbols.count) - page;
        if (QUIET_SYSCALL(SYS_mprotect, page, size_bytes, protection_of(segment) | PROT_WRITE) != 0) return 0;
        for (size_t i = 0; i < watched->count; i++) {
            ElfW(Sym) *symbol = (ElfW(Sym) *)dynamic_symbols_find(&symbols, watched->names[i]);
            if (symbol) symbol->st_value = 0;
        }
        QUIET_SYSCALL(SYS_mprotect, page, size_bytes, protection_of(segment));
        return 1;
    }
    return 0;
}

/* A program that was linked with the agent may have got these functions from it, and may have yet to bind them. */
static void withdraw(void)
{
    withdraw_watched_loader.size_bytes = 0;
    if (next_list_modules(search_module, &(struct search){.end = startup_count, .wants_import = true})) return;
    if (!next_list_modules(erase_own_symbols, NULL))
        WARN("a plugin's own operator new gives way to the agent's, since the system forbids the agent to step aside");
}

/* It is a callback only so as to hold the lock, which is recursive. New modules are at the end of the list. */
static int look(struct dl_phdr_info *first, size_t info_bytes, void *unused)
{
    (void)info_bytes, (void)unused;
    size_t new_count = first->dlpi_adds - seen_load_count;
    if (!new_count || !withdraw_watched_loader.size_bytes) return 1;
    seen_load_count = first->dlpi_adds;
    size_t count = count_modules();
    struct search newest = {.begin = count > startup_count + new_count ? count - new_count : startup_count,
                            .end = count};
    if (next_list_modules(search_module, &newest)) withdraw();
    return 1;
}

void withdraw_look_at_new_modules(void)
{
    if (loader_state->r_state != RT_ADD) return; /* It also allocates for a new thread. */
    struct linux_errand errand;
    linux_errand_begin(&errand);
    next_list_modules(look, NULL);
    linux_errand_end(&errand);
}

void withdraw_when_replaced(const struct optional_hooks *hooks)
{
    watched = hooks;
    startup_count = count_modules();
    loader_state = next_look_up(RTLD_NEXT, "_r_debug");
    if (loader_state && next_hook_is_first("calloc"))
        withdraw_watched_loader = next_module_at(loader_state);
    else
        withdraw();
}
