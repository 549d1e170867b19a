#include "server/symbols/common/lock_guard.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/base/text.h"

enum { SMALLEST_SQLITE_PAGE_BYTES = 512, CHILD_STACK_BYTES = 64 << 10 };
enum content { CONTENT_SYMBOLS, CONTENT_OTHER, CONTENT_UNREADABLE };

static int read_content(void *path)
{
    char head[16] = "";
    long fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || syscall(SYS_read, fd, head, sizeof head - 1) < 0) return CONTENT_UNREADABLE;
    bool known =
        text_starts_with(head, "\177ELF") || text_starts_with(head, "MZ") || text_starts_with(head, "Microsoft C/C++");
    return known ? CONTENT_SYMBOLS : CONTENT_OTHER;
}

/* Locks belong to a table of descriptors, and the child has its own. It shares our memory, so it is cheap and must run
 * no signal handler. It sends no SIGCHLD, so that other waits in this process do not see it. */
static int read_content_in_child(const char *path)
{
    alignas(16) char stack[CHILD_STACK_BYTES];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status, child = clone(read_content, stack + sizeof stack, CLONE_VM | CLONE_VFORK, (void *)path);
    bool ended = child > 0 && waitpid(child, &status, __WCLONE) == child && WIFEXITED(status);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return ended ? WEXITSTATUS(status) : CONTENT_UNREADABLE;
}

const char *lock_guard_objection(const char *path, uint64_t size_bytes)
{
    /* The files that SQLite locks are whole pages, but for a new -shm of 3 bytes. That settles most of a search. */
    enum { NEW_SHM_BYTES = 3 };
    if (size_bytes % SMALLEST_SQLITE_PAGE_BYTES && size_bytes != NEW_SHM_BYTES) return NULL;
    switch (read_content_in_child(path)) {
    case CONTENT_SYMBOLS: return NULL;
    case CONTENT_OTHER: return "is not an ELF, PE or PDB file";
    default: return "cannot be read";
    }
}
