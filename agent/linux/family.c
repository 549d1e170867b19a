/* Finds the title's descendants in /proc, without the allocator that opendir() would use. */
#include "agent/family.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/linux/linux.h"

enum { MAX_GENERATIONS = 16 };

static uint64_t earlier_child_bytes;

static uint64_t ended_child_peak_bytes(void)
{
    struct rusage usage;
    return syscall(SYS_getrusage, RUSAGE_CHILDREN, &usage) == 0 ? (uint64_t)usage.ru_maxrss << 10 : 0;
}

/* The figure outlasts exec, so it may be that of a child of the shell that became the title. */
__attribute__((constructor)) static void note_earlier_children(void)
{
    earlier_child_bytes = ended_child_peak_bytes();
}

struct relative {
    uint64_t parent, peak_bytes; /* A process that has ended has no size. */
};

static struct relative read_process(const char *id)
{
    static char status[16 << 10];
    char path[64];
    snprintf(path, sizeof path, "/proc/%.32s/status", id);
    linux_read_file(path, status, sizeof status);
    return (struct relative){linux_status_number(status, "\nPPid:"), linux_status_number(status, "\nVmHWM:") << 10};
}

static bool descends_from(uint64_t parent, uint64_t ancestor)
{
    for (int i = 0; i < MAX_GENERATIONS && parent > 1 && parent != ancestor; i++) {
        char id[24];
        snprintf(id, sizeof id, "%llu", (unsigned long long)parent);
        parent = read_process(id).parent;
    }
    return parent == ancestor;
}

static void add_running_children(struct family *family)
{
    static _Alignas(struct dirent64) char entries[8 << 10];
    uint64_t own_id = (uint64_t)getpid();
    long folder = syscall(SYS_openat, AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC), size_bytes;
    if (folder < 0) return;
    while ((size_bytes = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0) {
        for (const char *at = entries; at < entries + size_bytes; at += ((const struct dirent64 *)at)->d_reclen) {
            const char *name = at + offsetof(struct dirent64, d_name);
            if (*name < '1' || *name > '9') continue;
            struct relative other = read_process(name);
            if (!other.peak_bytes || !descends_from(other.parent, own_id)) continue;
            family->running_child_count++;
            if (other.peak_bytes > family->child_peak_resident_bytes)
                family->child_peak_resident_bytes = other.peak_bytes;
        }
    }
    syscall(SYS_close, folder);
}

struct family platform_family(void)
{
    uint64_t child_bytes = ended_child_peak_bytes();
    struct family family = {.peak_resident_bytes = read_process("thread-self").peak_bytes,
                            .child_peak_resident_bytes = child_bytes > earlier_child_bytes ? child_bytes : 0};
    siginfo_t ignored;
    if (syscall(SYS_waitid, P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT, NULL) == 0) add_running_children(&family);
    return family;
}
