#include "agent/windows/hooks/hooks.h"

#include <stdio.h>
#include <string.h>

#include "agent/base/warning.h"
#include "agent/windows/os/pe.h"
#include "agent/windows/stack/loads.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

static uintptr_t hook_for(uintptr_t address, unsigned with_flags, unsigned without_flags);
static bool is_heap_function(uintptr_t address);

static bool is_system(const struct loaded *module)
{
    return loader_is_named(module, L"kernel32.dll") || loader_is_named(module, L"kernelbase.dll");
}

static bool overwrite_alone(uintptr_t *import, uintptr_t value)
{
    const ULONG executable = PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
    MEMORY_BASIC_INFORMATION pages;
    if (!nt_query_pages(import, &pages)) return false;
    void *address = import;
    SIZE_T size_bytes = sizeof *import;
    ULONG old, writable = pages.Protect & executable ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE;
    if (nt.NtProtectVirtualMemory(NT_OWN_PROCESS, &address, &size_bytes, writable, &old) < 0) return false;
    *(volatile uintptr_t *)import = value;
    nt.NtProtectVirtualMemory(NT_OWN_PROCESS, &address, &size_bytes, old, &old);
    return true;
}

/* Or one thread would protect a page again while another writes to it. The loader's lock will not do: its holder may be
 * waiting for a thread that binds a delayed import. */
static bool overwrite(uintptr_t *import, uintptr_t value)
{
    static SRWLOCK lock = SRWLOCK_INIT;
    nt_lock(&lock);
    bool written = overwrite_alone(import, value);
    nt_unlock(&lock);
    return written;
}

/* Names the first module that it happens to, for each of the two sorts of function. */
static void report_refusal(const uint8_t *base, bool is_of_heap)
{
    static struct {
        atomic_bool is_taken;
        char text[MAX_PATH + 200];
    } reports[2];
    if (atomic_exchange(&reports[is_of_heap].is_taken, true)) return;
    char *text = reports[is_of_heap].text, name[MAX_PATH];
    loads_name_of((uintptr_t)base, name, sizeof name);
    snprintf(text, sizeof reports->text, "Windows refused to change the imports of %s, so %s", name,
             is_of_heap ? "its heap calls are not recorded"
                        : "some of its calls, such as those for virtual memory or to end the process, are not seen");
    if (is_of_heap)
        warning_add_unseen_calls(text);
    else
        warning_add_notice(KIND_ALL, text);
}

static void patch_table(uint8_t *base, DWORD offset, unsigned with_flags)
{
    for (uintptr_t *import = (uintptr_t *)(base + offset), bound; (bound = *import); import++) {
        uintptr_t hook = hook_for(bound, with_flags, 0);
        if (hook != bound && !overwrite(import, hook)) report_refusal(base, is_heap_function(bound));
    }
}

/* Only those that are bound by now. The others are bound through one of the hooks below. */
static void patch_delayed_imports(uint8_t *base)
{
    size_t size_bytes;
    const IMAGE_DELAYLOAD_DESCRIPTOR *each = pe_directory(base, IMAGE_DIRECTORY_ENTRY_DELAY_IMPORT, &size_bytes);
    for (size_t i = 0; i < size_bytes / sizeof *each && each[i].ImportAddressTableRVA; i++)
        if (each[i].Attributes.RvaBased) patch_table(base, each[i].ImportAddressTableRVA, 0);
}

void hooks_patch(const struct loaded *module)
{
    if (pe_export(module->base, PE_AGENT_EXPORT)) return;
    size_t size_bytes;
    const IMAGE_IMPORT_DESCRIPTOR *each = pe_directory(module->base, IMAGE_DIRECTORY_ENTRY_IMPORT, &size_bytes);
    unsigned with_flags = is_system(module) ? HOOK_UNDER_SYSTEM : 0;
    for (; each && each->Name && each->FirstThunk; each++) patch_table(module->base, each->FirstThunk, with_flags);
    if (!with_flags) patch_delayed_imports(module->base);
}

static uintptr_t (*real_get_address)(HMODULE module, const char *name);
static NTSTATUS (*real_loader_get_address)(HMODULE module, const void *name, ULONG ordinal, uintptr_t *address);
static uintptr_t (*real_resolve)(void *base, const void *descriptor, void *dll_hook, void *system_hook,
                                 uintptr_t *import, ULONG flags);

static uintptr_t get_address(HMODULE module, const char *name)
{
    return hook_for(real_get_address(module, name), 0, HOOK_NOT_LOOKED_UP);
}

static NTSTATUS loader_get_address(HMODULE module, const void *name, ULONG ordinal, uintptr_t *address)
{
    NTSTATUS status = real_loader_get_address(module, name, ordinal, address);
    if (status >= 0) *address = hook_for(*address, 0, HOOK_NOT_LOOKED_UP);
    return status;
}

/* The loader may bind the rest of that DLL's delayed imports as well. */
static uintptr_t resolve(void *base, const void *descriptor, void *dll_hook, void *system_hook, uintptr_t *import,
                         ULONG flags)
{
    uintptr_t address = real_resolve(base, descriptor, dll_hook, system_hook, import, flags);
    patch_delayed_imports(base);
    return hook_for(address, 0, 0);
}

static struct hook lookup_hooks[] = {
    HOOK("GetProcAddress", get_address, real_get_address, HOOK_NOT_LOOKED_UP),
    HOOK("LdrGetProcedureAddress", loader_get_address, real_loader_get_address, HOOK_NOT_LOOKED_UP),
    HOOK("ResolveDelayLoadedAPI", resolve, real_resolve, 0),
    HOOK("LdrResolveDelayLoadedAPI", resolve, real_resolve, 0),
    HOOKS_END,
};

/* From the top layer down. A hook calls the lowest that has its name, since the others may call that through a patched
 * import. */
static const WCHAR *const system_libraries[] = {L"kernel32.dll", L"kernelbase.dll", L"ntdll.dll"};
static struct hook *const system_hooks[] = {heap_hooks,   page_hooks,  ending_hooks, exception_hooks,
                                            thread_hooks, child_hooks, lookup_hooks};
static struct c_runtime *const runtimes[] = {&msvcrt_runtime, &ucrt_runtime};

static const struct hook *find(const struct hook *hook, uintptr_t address)
{
    for (; hook->name; hook++)
        for (size_t i = 0; i < COUNT_OF(hook->originals); i++)
            if (atomic_load_explicit(&hook->originals[i], memory_order_acquire) == address) return hook;
    return NULL;
}

static const struct hook *find_in_runtimes(uintptr_t address)
{
    const struct hook *hook = NULL;
    for (size_t i = 0; !hook && i < COUNT_OF(runtimes); i++) hook = find(runtimes[i]->hooks, address);
    return hook;
}

static bool is_heap_function(uintptr_t address)
{
    return find(heap_hooks, address) || find_in_runtimes(address);
}

/* Returns the address itself if it has no such hook. */
static uintptr_t hook_for(uintptr_t address, unsigned with_flags, unsigned without_flags)
{
    if (!address) return 0;
    const struct hook *hook = find_in_runtimes(address);
    for (size_t i = 0; !hook && i < COUNT_OF(system_hooks); i++) hook = find(system_hooks[i], address);
    bool applies = hook && hook->function && (hook->flags & with_flags) == with_flags && !(hook->flags & without_flags);
    return applies ? (uintptr_t)hook->function : address;
}

static void bind_hooks(struct hook *hook, const uint8_t *base, size_t layer)
{
    for (; hook->name; hook++) {
        uintptr_t address = pe_export(base, hook->name);
        bool is_lowest = address != 0;
        for (size_t i = layer + 1; i < COUNT_OF(hook->originals); i++) is_lowest &= !atomic_load(&hook->originals[i]);
        if (is_lowest) memcpy(hook->real, &address, sizeof address);
        atomic_store(&hook->originals[layer], address);
    }
}

void hooks_bind(const struct loaded *module)
{
    /* A title can load a second copy of one of these from another folder. The first stays the one that is hooked. */
    static bool is_bound[COUNT_OF(system_libraries)];
    for (size_t layer = 0; layer < COUNT_OF(system_libraries); layer++) {
        if (is_bound[layer] || !loader_is_named(module, system_libraries[layer])) continue;
        is_bound[layer] = true;
        for (size_t i = 0; i < COUNT_OF(system_hooks); i++) bind_hooks(system_hooks[i], module->base, layer);
    }
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        if (runtimes[i]->start || !loader_is_named(module, runtimes[i]->name)) continue;
        runtimes[i]->start = (uintptr_t)module->base;
        runtimes[i]->size_bytes = pe_size_bytes(module->base);
        bind_hooks(runtimes[i]->hooks, module->base, 0);
    }
}

void hooks_unbind(const struct loaded *module)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        if (runtimes[i]->start != (uintptr_t)module->base) continue;
        runtimes[i]->start = runtimes[i]->size_bytes = 0;
        atomic_store(&runtimes[i]->heap, NULL);
        for (struct hook *hook = runtimes[i]->hooks; hook->name; hook++) atomic_store(&hook->originals[0], 0);
    }
}
