#include "tools/cli/launch/executable.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Zero, or the errno that says why the file cannot be run. */
static int check_runnable(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0) return errno;
    if (S_ISDIR(info.st_mode)) return EISDIR;
    return S_ISREG(info.st_mode) && access(path, X_OK) == 0 ? 0 : EACCES;
}

static int search_path(const char *name, char path[PATH_MAX])
{
    const char *folder = getenv("PATH");
    if (!folder) folder = "/bin:/usr/bin";
    int cause = ENOENT;
    for (;;) {
        int length = (int)strcspn(folder, ":");
        if (snprintf(path, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folder : ".", name) < PATH_MAX) {
            int found = check_runnable(path);
            if (!found) return 0;
            if (found == EACCES && access(path, F_OK) == 0) cause = EACCES;
        }
        if (!folder[length]) return cause;
        folder += length + 1;
    }
}

static bool gains_privileges(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0) return false;
    return ((info.st_mode & S_ISUID) && info.st_uid != getuid()) ||
           ((info.st_mode & S_ISGID) && (info.st_mode & S_IXGRP) && info.st_gid != getgid()) ||
           (getuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* The agent is built for the same machine as this launcher. */
static bool is_foreign(const ElfW(Ehdr) * header)
{
    ElfW(Ehdr) own;
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    bool known = read(fd, &own, sizeof own) == (ssize_t)sizeof own;
    close(fd);
    return known && (header->e_ident[EI_CLASS] != own.e_ident[EI_CLASS] || header->e_machine != own.e_machine);
}

static bool is_static(int fd, const ElfW(Ehdr) * header, const char *path)
{
    /* The loader itself can be run, with the real program as its argument. */
    const char *slash = strrchr(path, '/');
    if (slash && strncmp(slash + 1, "ld-", 3) == 0) return false;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        off_t offset = (off_t)(header->e_phoff + i * header->e_phentsize);
        if (pread(fd, &segment, sizeof segment, offset) != (ssize_t)sizeof segment || segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

static void inspect(struct executable *e)
{
    if (gains_privileges(e->path)) {
        e->obstacle = "is setuid or setgid or has file capabilities, so the loader will not preload the agent and "
                      "nothing is recorded. Run a copy without them.";
        return;
    }
    int fd = open(e->path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    ElfW(Ehdr) header;
    ssize_t length = read(fd, &header, sizeof header);
    if (length == (ssize_t)sizeof header && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0) {
        if (is_foreign(&header))
            e->obstacle = "is built for another architecture than the agent, so nothing is recorded. Build it for this "
                          "machine, or run it on its own with an agent built for that architecture.";
        else if (is_static(fd, &header, e->path))
            e->obstacle = "is statically linked, so the agent cannot be preloaded and its heap is not recorded. Link "
                          "it dynamically, or link libheapwire.a and report allocations through heapwire.h.";
    } else if (length >= 2 && memcmp(&header, "MZ", 2) == 0 && memchr(&header, '\0', (size_t)length)) {
        e->obstacle = "is a Windows program, which this agent cannot be loaded into. Record a Linux build of it.";
    } else if (length >= 0) {
        e->bare_script = !memchr(&header, '\0', (size_t)length) && (length < 2 || memcmp(&header, "#!", 2) != 0);
    }
    close(fd);
}

int executable_find(const char *name, struct executable *out, struct heapwire_error *err)
{
    *out = (struct executable){0};
    bool is_path = strchr(name, '/') != NULL;
    int cause = is_path ? check_runnable(name) : search_path(name, out->path);
    if (!cause) {
        if (is_path) snprintf(out->path, sizeof out->path, "%s", name);
        inspect(out);
        return 0;
    }
    out->failure_status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;
    if (is_path || cause != ENOENT)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: %s", name, strerror(cause));
    if (check_runnable(name) == 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot run %s: not found in PATH (did you mean ./%s?)", name, name);
    return error_set(err, HEAPWIRE_EFAILED, "cannot run %.800s: not found in PATH", name);
}
