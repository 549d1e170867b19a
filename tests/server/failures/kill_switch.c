/* Preloaded into a collector, sends it SIGKILL in place of its Nth change to a file. KILL_AT_CHANGE gives N. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void count_change(void)
{
    static atomic_long count;
    const char *fatal = getenv("KILL_AT_CHANGE");
    if (fatal && ++count == strtol(fatal, NULL, 10)) raise(SIGKILL);
}

ssize_t pwrite64(int file, const void *bytes, size_t size_bytes, off64_t offset)
{
    count_change();
    return syscall(SYS_pwrite64, file, bytes, size_bytes, offset);
}

int ftruncate64(int file, off64_t size_bytes)
{
    count_change();
    return (int)syscall(SYS_ftruncate, file, size_bytes);
}

int unlink(const char *path)
{
    count_change();
    return unlinkat(AT_FDCWD, path, 0);
}

int rename(const char *from, const char *to)
{
    count_change();
    return renameat(AT_FDCWD, from, AT_FDCWD, to);
}
