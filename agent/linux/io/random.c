/* random.c: random bytes from the kernel. */
#include <fcntl.h>
#include <sys/stat.h>

#include "agent/linux/os/filters.h"
#include "agent/platform.h"

enum { URANDOM_DEVICE = 1 << 8 | 9 }; /* Its major and minor number. */

/* For kernels before 3.17. After a chroot, anything could have the device's name. */
static bool read_device(void *bytes, size_t size_bytes)
{
    long file = QUIET_SYSCALL(SYS_openat, AT_FDCWD, "/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (file < 0) return false;
    struct stat status;
    bool is_read = QUIET_SYSCALL(SYS_fstat, file, &status) == 0 && S_ISCHR(status.st_mode) &&
                   status.st_rdev == URANDOM_DEVICE &&
                   QUIET_SYSCALL(SYS_read, file, bytes, size_bytes) == (long)size_bytes;
    QUIET_SYSCALL(SYS_close, file);
    return is_read;
}

bool platform_random(void *bytes, size_t size_bytes)
{
    enum { NO_WAIT = 1 }; /* GRND_NONBLOCK */
    return QUIET_SYSCALL(SYS_getrandom, bytes, size_bytes, (long)NO_WAIT) == (long)size_bytes ||
           read_device(bytes, size_bytes);
}
