/* stat.c: two functions that glibc exports only from 2.33. On 64-bit machines its struct is the kernel's. */
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int __wrap_stat(const char *path, struct stat *out)
{
    return (int)syscall(SYS_newfstatat, AT_FDCWD, path, out, 0);
}

int __wrap_fstat(int file, struct stat *out)
{
    return (int)syscall(SYS_fstat, file, out);
}
