#include "proto/os/title_files.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/text.h"

struct wanted {
    const char *path;
    uint64_t inode;
};

static int hold(const char *path, uint64_t inode)
{
    struct stat status;
    int fd = open(path, O_PATH | O_CLOEXEC); /* ThreadSanitizer loses track of what openat() gives. */
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_ino == inode)) return fd;
    close(fd);
    return -1;
}

static int hold_any_in(uint64_t process_id, const char *folder, uint64_t inode)
{
    char path[64 + NAME_MAX];
    size_t length = (size_t)snprintf(path, sizeof path, "/proc/%" PRIu64 "/%s/", process_id, folder);
    DIR *links = opendir(path);
    if (!links) return -1;
    int fd = -1;
    for (const struct dirent *entry; fd < 0 && (entry = readdir(links));) {
        snprintf(path + length, sizeof path - length, "%s", entry->d_name);
        fd = hold(path, inode);
    }
    closedir(links);
    return fd;
}

static int hold_in_process(uint64_t process_id, struct wanted w)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/root/%s", process_id, w.path);
    int fd = hold(path, w.inode);
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/exe", process_id);
    if (fd < 0) fd = hold(path, w.inode);
    if (fd < 0) fd = hold_any_in(process_id, "fd", w.inode);
    /* Only root may follow these. */
    if (fd < 0 && geteuid() == 0) fd = hold_any_in(process_id, "map_files", w.inode);
    return fd;
}

/* The id that a process has in its own PID namespace, or 0. */
static uint64_t inner_id(uint64_t process_id)
{
    char path[64], line[512];
    snprintf(path, sizeof path, "/proc/%" PRIu64 "/status", process_id);
    FILE *status = fopen(path, "re");
    if (!status) return 0;
    uint64_t id = 0;
    while (!id && fgets(line, sizeof line, status))
        if (text_starts_with(line, "NSpid:\t")) id = strtoull(strrchr(line, '\t'), NULL, 10);
    fclose(status);
    return id;
}

static void list_namesakes(struct title_files *t)
{
    t->namesakes_listed = true;
    DIR *processes = opendir("/proc");
    if (!processes) return;
    for (const struct dirent *entry; t->namesake_count < TITLE_FILES_MAX_NAMESAKES && (entry = readdir(processes));) {
        uint64_t id = strtoull(entry->d_name, NULL, 10);
        if (id && id != t->process_id && inner_id(id) == t->process_id) t->namesakes[t->namesake_count++] = id;
    }
    closedir(processes);
}

uv_file title_files_hold(struct title_files *t, const char *path, uint64_t inode)
{
    if (!t->process_id || !inode) return UV_ENOENT;
    struct wanted w = {path, inode};
    int fd = hold_in_process(t->process_id, w);
    if (fd < 0 && !t->namesakes_listed) list_namesakes(t);
    for (size_t i = 0; fd < 0 && i < t->namesake_count; i++) fd = hold_in_process(t->namesakes[i], w);
    return fd < 0 ? UV_ENOENT : fd;
}
