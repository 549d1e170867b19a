/* hooks.h: puts hooks in front of the system's functions, by changing the import tables of the modules that call them.
 *
 * An import is known by the address that it is bound to. So it makes no difference through which DLL, API set or
 * ordinal it is named, and a function of the same name in another allocator's DLL is left alone. */
#ifndef HEAPWIRE_AGENT_WINDOWS_HOOKS_HOOKS_H
#define HEAPWIRE_AGENT_WINDOWS_HOOKS_HOOKS_H

#include "agent/record/record.h"
#include "agent/windows/os/loader.h"

enum hook_flags {
    /* Also for the calls that kernel32.dll and kernelbase.dll make, which are otherwise left alone. That catches a
     * caller that had the address of one of their functions before the agent came. */
    HOOK_UNDER_SYSTEM = 1,
    /* GetProcAddress() gives the real function, whose address is often meant for another process. */
    HOOK_NOT_LOOKED_UP = 2,
};

struct hook {
    const char *name;
    void (*function)(void); /* NULL for a function that other hooks only call. */
    void *real; /* The function pointer that the hook calls through. It is set before the hook can be reached. */
    unsigned flags;
    _Atomic uintptr_t originals[3]; /* In each library that exports the name. */
};

#define HOOK(export_name, hook, pointer, hook_flags)                                                                   \
    {                                                                                                                  \
        .name = export_name, .function = (void (*)(void))hook, .real = (void *)&pointer, .flags = hook_flags           \
    }
#define HOOKS_END                                                                                                      \
    {                                                                                                                  \
        .name = NULL                                                                                                   \
    }

/* Of kernel32.dll, kernelbase.dll and ntdll.dll. */
extern struct hook heap_hooks[], page_hooks[], ending_hooks[], exception_hooks[], thread_hooks[], child_hooks[];

/* A C runtime DLL. Any other than these two is seen by its calls to HeapAlloc(). */
struct c_runtime {
    const WCHAR *name;
    struct hook *hooks;
    uintptr_t start, size_bytes; /* 0 while it is not loaded. */
    _Atomic(HANDLE) heap;        /* That it was first seen to use under a hook. */
};
extern struct c_runtime msvcrt_runtime, ucrt_runtime;

/* Hold the loader's lock for these. Every module that exports hooked functions is bound before any is patched. */
void hooks_bind(const struct loaded *module);
void hooks_unbind(const struct loaded *module);
void hooks_patch(const struct loaded *module);

#endif
