#include "agent/linux/interpose/withdraw.h"

#include <sys/syscall.h>

#include "agent/base/warning.h"
#include "agent/linux/interpose/new_modules.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/stack/dynamic.h"

static const struct optional_hooks *watched;
static size_t startup_count;
static bool has_withdrawn; /* The loader's lock on its list guards it. */

static struct dynamic_symbols symbols_of(const struct dl_phdr_info *module)
{
    struct image image;
    image_read_listed(module, &image);
    return dynamic_symbols_of(&image);
}

enum use { USE_DEFINES, USE_IMPORTS };

static bool uses_a_hook(const struct dl_phdr_info *module, enum use use)
{
    struct dynamic_symbols symbols = symbols_of(module);
    for (size_t i = 0; i < watched->count; i++) {
        const ElfW(Sym) *symbol = dynamic_symbols_find(&symbols, watched->names[i]);
        if (symbol && (symbol->st_shndx == SHN_UNDEF) == (use == USE_IMPORTS)) return true;
    }
    return false;
}

static int imports_from_startup(struct dl_phdr_info *module, size_t info_bytes, void *index)
{
    (void)info_bytes;
    return (*(size_t *)index)++ < startup_count && uses_a_hook(module, USE_IMPORTS);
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
    has_withdrawn = true;
    if (next_list_modules(imports_from_startup, &(size_t){0})) return;
    if (!next_list_modules(erase_own_symbols, NULL))
        WARN("a plugin's own operator new gives way to the agent's, since the system forbids the agent to step aside");
}

static void notice(const struct dl_phdr_info *module)
{
    if (!has_withdrawn && !watched->can_replace(module->dlpi_name) && uses_a_hook(module, USE_DEFINES)) withdraw();
}

void withdraw_when_replaced(const struct optional_hooks *hooks)
{
    static struct module_watcher watcher = {.notice = notice};
    watched = hooks;
    startup_count = new_modules_count_all();
    if (!next_hook_is_first("calloc") || !new_modules_watch(&watcher)) withdraw();
}
