#include "agent/linux/interpose/next.h"

#include "agent/base/settings.h"
#include "agent/linux/confine/unread_filter.h"
#include "agent/linux/interpose/sanitizer.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/processor.h"

/* Older C libraries allocate inside dlsym(), and make do without. */
static void *no_malloc(size_t size_bytes)
{
    (void)size_bytes;
    return NULL;
}

static void *no_calloc(size_t count, size_t size_bytes)
{
    return no_malloc(count * size_bytes);
}

static void no_free(void *block)
{
    (void)block;
}

struct next next_table = {.malloc = no_malloc, .calloc = no_calloc, .free = no_free};
atomic_bool next_is_ready;
struct module next_own_module, next_threads_module, next_allocator_module;
bool next_realloc_is_glibcs;
__typeof__(&realloc) next_titles_realloc;
__typeof__(&dl_iterate_phdr) next_list_modules;
unsigned next_hooked_heap_kind = KIND_HEAP;

struct search {
    uintptr_t address;
    struct module found;
};

static int check_module(struct dl_phdr_info *info, size_t info_bytes, void *argument)
{
    (void)info_bytes;
    struct search *search = argument;
    uintptr_t begin = UINTPTR_MAX, end = 0;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++) {
        if (segment->p_type != PT_LOAD) continue;
        uintptr_t at = info->dlpi_addr + segment->p_vaddr;
        if (at < begin) begin = at;
        if (at + segment->p_memsz > end) end = at + segment->p_memsz;
    }
    if (search->address < begin || search->address >= end) return 0;
    search->found = (struct module){begin, end - begin, info->dlpi_name};
    return 1;
}

struct module next_module_at(const void *address)
{
    struct search search = {(uintptr_t)address, {.path = ""}};
    next_list_modules(check_module, &search);
    return search.found;
}

void *next_look_up(void *handle, const char *name)
{
    void *address = dlsym(handle, name);
    if (!address)
        while (dlerror()) continue; /* The second call frees the first one's text. */
    return address;
}

/* If the title was linked with the C library ahead of the agent, nothing comes after us, and no hook is called. */
static void *resolve(const char *name)
{
    void *address = dlsym(RTLD_NEXT, name);
    return address ? address : next_look_up(RTLD_DEFAULT, name);
}

void next_resolve(void)
{
    static LINUX_THREAD_LOCAL bool resolving;
    if (resolving) return;
    resolving = true;
    unsigned char heap_state = linux_local.heap_state;
    linux_local.heap_state = HEAP_AGENT;
    sanitizer_prepare();
    unread_filter_is_present(); /* An agent scope makes system calls. */
    linux_local.heap_state = heap_state;

    struct agent_scope scope;
    agent_scope_enter(&scope);
    struct next table;
#define NEXT_RESOLVE(name) table.name = (__typeof__(table.name))resolve(#name);
    NEXT_FUNCTIONS(NEXT_RESOLVE)
#undef NEXT_RESOLVE
    next_table = table;
    next_list_modules = dlvsym(RTLD_NEXT, "dl_iterate_phdr", PROCESSOR_FIRST_GLIBC);
    if (!next_list_modules) next_list_modules = table.dl_iterate_phdr;
    next_own_module = next_module_at(&next_table);
    next_threads_module = next_module_at((void *)table.pthread_setname_np);
    void *first_realloc = dlsym(RTLD_DEFAULT, "realloc");
    if (!module_holds(&next_own_module, (uintptr_t)first_realloc))
        next_titles_realloc = (__typeof__(&realloc))first_realloc;
    struct module allocator = next_module_at((void *)table.malloc);
    if (!module_holds(&allocator, (uintptr_t)dlsym(RTLD_DEFAULT, "gnu_get_libc_version")))
        next_allocator_module = allocator;
    else
        next_realloc_is_glibcs = module_holds(&allocator, (uintptr_t)table.realloc) && !sanitizer_is_present();
    atomic_store(&next_is_ready, true);
    agent_scope_leave(&scope);
}

/* An executable at a fixed address that takes a function's address has a stub for it, which leads on. */
static bool is_stub(void *function)
{
    Dl_info info;
    const ElfW(Sym) *symbol = NULL;
    return dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol && symbol->st_shndx == SHN_UNDEF;
}

bool next_hook_is_first(const char *name)
{
    next();
    void *first = next_look_up(RTLD_DEFAULT, name);
    return module_holds(&next_own_module, (uintptr_t)first) || is_stub(first);
}

uintptr_t next_first_definition(const char *name)
{
    return (uintptr_t)(next_hook_is_first(name) ? resolve(name) : next_look_up(RTLD_DEFAULT, name));
}
