#include "agent/linux/os/proc.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/linux/os/filters.h"

size_t proc_read_file(const char *path, char *text, size_t capacity)
{
    long file = QUIET_SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long length = file < 0 ? 0 : QUIET_SYSCALL(SYS_read, file, text, capacity - 1);
    if (file >= 0) QUIET_SYSCALL(SYS_close, file);
    if (length < 0) length = 0;
    text[length] = '\0';
    return (size_t)length;
}

uint64_t proc_number(const char *text, const char *label)
{
    const char *line = strstr(text, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

unsigned proc_thread_count(void)
{
    /* The folder has a link for each thread and two of its own. */
    struct stat tasks;
    return QUIET_SYSCALL(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0L) ? 0 : (unsigned)tasks.st_nlink - 2;
}
