#include "proto/os/file_lock.h"

#include <errno.h>
#include <sys/file.h>

int file_lock_try(uv_file file, enum file_lock_mode mode)
{
    if (flock(file, LOCK_NB | (mode == FILE_LOCK_SHARED ? LOCK_SH : LOCK_EX)) == 0) return 0;
    return uv_translate_sys_error(errno);
}

void file_lock_release(uv_file file)
{
    flock(file, LOCK_UN);
}
