/* next.h: the functions that the hooks stand in front of, and which module a function is in. */
#ifndef HEAPWIRE_AGENT_LINUX_INTERPOSE_NEXT_H
#define HEAPWIRE_AGENT_LINUX_INTERPOSE_NEXT_H

#include <dlfcn.h>
#include <grp.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <unistd.h>

#include "agent/platform.h"

#define LINUX_EXPORT __attribute__((visibility("default")))

int capset(void *header, const void *sets); /* The C library has it, and no header for it. */

/* Those that every supported C library has. Looking one up that is missing would allocate. */
// clang-format off
#define NEXT_HEAP_FUNCTIONS(X)                                                                                         \
    X(malloc) X(calloc) X(realloc) X(free) X(memalign) X(posix_memalign) X(aligned_alloc) X(valloc) X(pvalloc)
#define NEXT_FUNCTIONS(X)                                                                                              \
    NEXT_HEAP_FUNCTIONS(X) X(mmap) X(munmap) X(mprotect) X(madvise) X(mremap) X(sbrk) X(brk) X(shmat) X(shmdt)         \
    X(exit) X(_exit) X(quick_exit) X(on_exit) X(execve) X(execvpe) X(fexecve) X(posix_spawn) X(posix_spawnp)           \
    X(fork) X(system) X(popen) X(daemon) X(dlclose) X(prctl) X(pthread_setname_np) X(dl_iterate_phdr)                  \
    X(sigaction) X(signal) X(sysv_signal) X(sigaltstack) X(malloc_usable_size)                                       \
    X(syscall) X(unshare) X(setns) X(mlockall) X(munlockall) X(capset) X(setgroups) X(setfsuid) X(setfsgid) X(chroot)  \
    X(setuid) X(setgid) X(seteuid) X(setegid) X(setreuid) X(setregid) X(setresuid) X(setresgid)
// clang-format on

struct next {
#define NEXT_FIELD(name) __typeof__(&name) name;
    NEXT_FUNCTIONS(NEXT_FIELD)
#undef NEXT_FIELD
};

struct module {
    uintptr_t begin, size_bytes;
    const char *path;
};

extern PLATFORM_HIDDEN struct next next_table;
extern PLATFORM_HIDDEN atomic_bool next_is_ready;
extern struct module next_own_module, next_threads_module;
/* Empty if it is the C library, whose allocator never calls a hook. */
extern PLATFORM_HIDDEN struct module next_allocator_module;
/* KIND_HEAP, or 0 if a sanitizer or a patch records the calls. */
extern PLATFORM_HIDDEN unsigned next_hooked_heap_kind;
/* Whether realloc() of NULL amounts to next_table.malloc(). glibc's own call of that would have to pass its patch. */
extern PLATFORM_HIDDEN bool next_realloc_is_glibcs;
extern __typeof__(&realloc) next_titles_realloc;       /* NULL unless the title has one that comes ahead of our hook. */
extern __typeof__(&dl_iterate_phdr) next_list_modules; /* The C library's own, which no sanitizer wraps. */

PLATFORM_COLD void next_resolve(void);

PLATFORM_INLINE const struct next *next(void)
{
    if (!PLATFORM_LIKELY(atomic_load_explicit(&next_is_ready, memory_order_acquire))) next_resolve();
    return &next_table;
}

static inline bool module_holds(const struct module *module, uintptr_t address)
{
    return address - module->begin < module->size_bytes;
}

struct module next_module_at(const void *address); /* Empty, with the path "", if there is none. */

/* Whether the title's calls to a function reach our hook of that name. Call it in an agent scope. */
bool next_hook_is_first(const char *name);

/* The function of that name that the title's calls reach, or else the one after our hook. Call it in an agent scope. */
uintptr_t next_first_definition(const char *name);

/* dlsym(), without leaving an error for the title to find. Call it in an agent scope. */
void *next_look_up(void *handle, const char *name);

#endif
