/* What the loader of Windows does and Wine's does not, built by hand. */
#include "tests/kits/windows/agent/title.h"

#include <winternl.h>

enum { PAGE_BYTES = 4096, PATIENCE_MS = 20000 };

NTSTATUS LdrLockLoaderLock(ULONG flags, ULONG *state, ULONG_PTR *cookie);
NTSTATUS LdrUnlockLoaderLock(ULONG flags, ULONG_PTR cookie);
void *LdrResolveDelayLoadedAPI(void *base, const void *descriptor, void *dll_hook, void *system_hook, void *import,
                               ULONG flags);
extern IMAGE_DOS_HEADER __ImageBase;

static void loads_the_engine(char **arguments)
{
    ((void (*)(void))GetProcAddress(load("agent_engine.dll"), "engine_run"))();
}

/* The loader's workers have no thread-local storage. */

static void *swap_storage(void *storage)
{
    __asm__ volatile("xchgq %0, %%gs:0x58" : "+r"(storage) : : "memory");
    return storage;
}

static LONG WINAPI go_on(EXCEPTION_POINTERS *exception)
{
    return EXCEPTION_CONTINUE_EXECUTION;
}

static DWORD WINAPI work_without_storage(void *unused)
{
    void *storage = swap_storage(NULL);
    SetLastError(1234);
    keep(HeapAlloc(GetProcessHeap(), 0, 7001));
    DWORD error = GetLastError();
    free(keep(realloc(keep(malloc(7101)), 7102)));
    VirtualFree(VirtualAlloc(NULL, 13 * PAGE_BYTES, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE), 0, MEM_RELEASE);
    RaiseException(1, 0, 0, NULL);
    swap_storage(storage);
    REQUIRE(error == 1234);
    return 0;
}

/* COUNT: that many threads, one after another. */
static void bare_threads(char **arguments)
{
    AddVectoredExceptionHandler(FALSE, go_on);
    for (int i = 0; i < atoi(arguments[0]); i++) join(start_thread(work_without_storage, NULL));
}

/* Windows binds a delayed import from a DLL that is loaded without the loader's lock. Wine takes it, but lets go before
 * it calls the hook for a missing function, which is where the other thread gets it. */

static HANDLE wants_lock, has_lock, has_bound;

static DWORD WINAPI hold_the_loader(void *unused)
{
    ULONG_PTR cookie;
    WaitForSingleObject(wants_lock, INFINITE);
    LdrLockLoaderLock(0, NULL, &cookie);
    SetEvent(has_lock);
    DWORD result = WaitForSingleObject(has_bound, PATIENCE_MS);
    LdrUnlockLoaderLock(0, cookie);
    puts(result == WAIT_OBJECT_0 ? "bound" : "deadlocked");
    return 0;
}

static void *WINAPI supply_function(ULONG reason, void *info)
{
    SignalObjectAndWait(wants_lock, has_lock, INFINITE, FALSE);
    return (void *)supply_function;
}

static DWORD offset_of(const void *address)
{
    return (DWORD)((const char *)address - (const char *)&__ImageBase);
}

static void binds_while_the_loader_waits(char **arguments)
{
    static HMODULE library;
    static IMAGE_THUNK_DATA addresses[2], names[2] = {{.u1.Ordinal = IMAGE_ORDINAL_FLAG | 0xfff0}};
    IMAGE_DELAYLOAD_DESCRIPTOR descriptor = {.Attributes.RvaBased = 1,
                                             .DllNameRVA = offset_of("kernel32.dll"),
                                             .ModuleHandleRVA = offset_of(&library),
                                             .ImportAddressTableRVA = offset_of(addresses),
                                             .ImportNameTableRVA = offset_of(names)};
    wants_lock = CreateEventA(NULL, TRUE, FALSE, NULL);
    has_lock = CreateEventA(NULL, TRUE, FALSE, NULL);
    has_bound = CreateEventA(NULL, TRUE, FALSE, NULL);
    HANDLE holder = start_thread(hold_the_loader, NULL);
    REQUIRE(LdrResolveDelayLoadedAPI(&__ImageBase, &descriptor, (void *)supply_function, NULL, addresses, 0));
    SetEvent(has_bound);
    join(holder);
}

/* Copy protection, or a policy of the process, can refuse to make a page writable. */

static NTSTATUS (*real_protect)(HANDLE, void **, SIZE_T *, ULONG, ULONG *);
static HMODULE agent;

static NTSTATUS refuse_the_agent(HANDLE process, void **address, SIZE_T *size_bytes, ULONG protection, ULONG *old)
{
    MEMORY_BASIC_INFORMATION caller;
    VirtualQuery(__builtin_return_address(0), &caller, sizeof caller);
    if (caller.AllocationBase == agent) return (NTSTATUS)0xc0000022;
    return real_protect(process, address, size_bytes, protection, old);
}

static void refuses_patches(char **arguments)
{
    enum { STUB_BYTES = 32 }; /* A system call's stub, which runs at any address. */
    unsigned char jump[] = {0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xe0}; /* mov rax, ADDRESS; jmp rax */
    memcpy(jump + 2, &(void *){(void *)refuse_the_agent}, sizeof(void *));
    void *stub = (void *)GetProcAddress(GetModuleHandleA("ntdll.dll"), "NtProtectVirtualMemory");
    agent = GetModuleHandleA("heapwire.dll");
    real_protect = memcpy(VirtualAlloc(NULL, STUB_BYTES, MEM_COMMIT, PAGE_EXECUTE_READWRITE), stub, STUB_BYTES);
    REQUIRE(VirtualProtect(stub, STUB_BYTES, PAGE_EXECUTE_READWRITE, &(DWORD){0}));
    memcpy(stub, jump, sizeof jump);
    load("agent_plugin_first.dll");
}

PLAY_SCENES(SCENE(loads_the_engine), SCENE(bare_threads), SCENE(binds_while_the_loader_waits), SCENE(refuses_patches))
