#include "agent/linux/launch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/text.h"

#define OLDEST_GLIBC "2.17" /* agent/linux/old_glibc holds the agent to it. */

enum { HEAD_BYTES = 256, MAX_INTERPRETERS = 5 /* Both are the kernel's. */, LOADER_PATH_BYTES = 1024 };

extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden"))); /* Of this module, from the linker. */

bool program_may_access(const char *path, int mode)
{
    return syscall(SYS_faccessat, AT_FDCWD, path, mode) == 0;
}

/* On 64-bit machines the struct is the kernel's. */
static bool read_status(const char *path, struct stat *out)
{
    return syscall(SYS_newfstatat, AT_FDCWD, path, out, 0) == 0;
}

int program_check_runnable(const char *path)
{
    struct stat info;
    if (!read_status(path, &info)) return errno;
    if (S_ISDIR(info.st_mode)) return EISDIR;
    return S_ISREG(info.st_mode) && program_may_access(path, X_OK) ? 0 : EACCES;
}

int program_search(const char *name, char path[PATH_MAX])
{
    const char *folder = getenv("PATH");
    if (!folder) folder = "/bin:/usr/bin";
    int cause = ENOENT;
    for (;;) {
        int length = (int)strcspn(folder, ":");
        if (snprintf(path, PATH_MAX, "%.*s/%s", length ? length : 1, length ? folder : ".", name) < PATH_MAX) {
            int found = program_check_runnable(path);
            if (!found) return 0;
            if (found == EACCES && program_may_access(path, F_OK)) cause = EACCES;
        }
        if (!folder[length]) return cause;
        folder += length + 1;
    }
}

static int open_file(const char *path)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

/* Returns how much it read, which is 0 after a failure. */
static size_t read_at(int file, void *out, size_t size_bytes, uint64_t offset)
{
    long length = syscall(SYS_pread64, file, out, size_bytes, offset);
    return length < 0 ? 0 : (size_t)length;
}

static bool gains_privileges(const char *path)
{
    struct stat info;
    if (!read_status(path, &info)) return false;
    uid_t user = info.st_mode & S_ISUID ? info.st_uid : (uid_t)syscall(SYS_geteuid);
    gid_t group = (info.st_mode & S_ISGID) && (info.st_mode & S_IXGRP) ? info.st_gid : (gid_t)syscall(SYS_getegid);
    uid_t real_user = (uid_t)syscall(SYS_getuid);
    return user != real_user || group != (gid_t)syscall(SYS_getgid) ||
           (real_user != 0 && syscall(SYS_getxattr, path, "security.capability", NULL, 0UL) > 0);
}

/* A glibc has the name of each version that it provides among its strings. */
static bool lacks_oldest_version(int libc)
{
    static const char version[] = "GLIBC_" OLDEST_GLIBC;
    char part[4096];
    uint64_t offset = 0;
    for (size_t length; (length = read_at(libc, part, sizeof part, offset)) >= sizeof version;) {
        if (memmem(part, length, version, sizeof version)) return false;
        offset += length - sizeof version + 1;
    }
    return offset != 0;
}

/* A glibc's loader works only with its own libc.so.6, which is installed beside it. */
static bool is_of_old_glibc(int loader)
{
    static const char libc_name[] = "/libc.so.6";
    char link[32], path[LOADER_PATH_BYTES + sizeof libc_name] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", loader);
    syscall(SYS_readlinkat, AT_FDCWD, link, path, (size_t)LOADER_PATH_BYTES);
    char *slash = strrchr(path, '/');
    if (!slash) return false;
    memcpy(slash, libc_name, sizeof libc_name);
    int libc = open_file(path);
    if (libc < 0) return false;
    bool is_old = lacks_oldest_version(libc);
    syscall(SYS_close, libc);
    return is_old;
}

static enum program_kind examine_loader(const char *path)
{
    int loader = open_file(path);
    if (loader < 0) return PROGRAM_UNKNOWN;
    const char *name = basename(path);
    enum program_kind kind = PROGRAM_LOADS_AGENT;
    if (strstr(name, "musl"))
        kind = PROGRAM_MUSL;
    else if (strstr(name, "uClibc") || text_starts_with(name, "linker")) /* The second is Android's. */
        kind = PROGRAM_OTHER_LIBC;
    else if (is_of_old_glibc(loader))
        kind = PROGRAM_OLD_GLIBC;
    syscall(SYS_close, loader);
    return kind;
}

static enum program_kind examine_elf(int file, const ElfW(Ehdr) * header, const char *path)
{
    if (gains_privileges(path)) return PROGRAM_PRIVILEGED;
    if (header->e_machine == EM_386 && __ehdr_start.e_machine == EM_X86_64) return PROGRAM_I386;
    if (header->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] || header->e_machine != __ehdr_start.e_machine)
        return PROGRAM_FOREIGN;
    for (size_t i = 0; i < header->e_phnum; i++) {
        ElfW(Phdr) segment;
        if (read_at(file, &segment, sizeof segment, header->e_phoff + i * header->e_phentsize) != sizeof segment)
            return PROGRAM_UNKNOWN;
        if (segment.p_type != PT_INTERP) continue;
        char loader[LOADER_PATH_BYTES];
        loader[read_at(file, loader, sizeof loader - 1, segment.p_offset)] = '\0';
        return examine_loader(loader);
    }
    /* The loader itself can be run, with the real program as its argument. */
    return text_starts_with(basename(path), "ld-") ? examine_loader(path) : PROGRAM_STATIC;
}

struct program program_examine(const char *path)
{
    struct program program = {PROGRAM_UNKNOWN, false, false};
    char interpreter[HEAD_BYTES];
    for (int depth = 0; depth <= MAX_INTERPRETERS && program_check_runnable(path) == 0; depth++) {
        int file = open_file(path);
        if (file < 0) break;
        union {
            ElfW(Ehdr) header;
            char text[HEAD_BYTES + 1];
        } head = {.text = ""};
        size_t length = read_at(file, head.text, HEAD_BYTES, 0);
        bool is_text = strlen(head.text) >= (length < sizeof head.header ? length : sizeof head.header);
        if (length >= sizeof head.header && text_starts_with(head.text, ELFMAG))
            program.kind = examine_elf(file, &head.header, path);
        else if (!is_text && text_starts_with(head.text, "MZ"))
            program.kind = PROGRAM_WINDOWS;
        syscall(SYS_close, file);

        if (text_starts_with(head.text, "#!")) {
            const char *word = head.text + 2 + strspn(head.text + 2, " \t");
            snprintf(interpreter, sizeof interpreter, "%.*s", (int)strcspn(word, " \t\n"), word);
            path = interpreter;
        } else if (is_text && depth == 0) {
            program.is_bare_script = true;
            path = "/bin/sh";
        } else {
            break;
        }
        program.is_script = true;
    }
    return program;
}

static const char *describe(enum program_kind kind)
{
    switch (kind) {
    case PROGRAM_STATIC:
        return "is statically linked, so the agent cannot be preloaded and its heap is not recorded. Link it "
               "dynamically, or link libheapwire.a and report allocations through heapwire.h.";
    case PROGRAM_PRIVILEGED:
        return "is setuid or setgid or has file capabilities, so the loader will not preload the agent and it is not "
               "recorded. Run a copy without them.";
    case PROGRAM_WINDOWS:
        return "is a Windows program, which this agent cannot be loaded into. Record a Linux build of it.";
    case PROGRAM_I386: return "is a 32-bit program, so it is not recorded. Record a 64-bit build of it.";
    case PROGRAM_FOREIGN:
        return "is built for another architecture than the agent, so it is not recorded. Build it for this machine, or "
               "run it on its own with an agent built for that architecture.";
    case PROGRAM_MUSL: return "is built for musl, and the agent for glibc, so it is not recorded. Build it for glibc.";
    case PROGRAM_OTHER_LIBC:
        return "is built for another C library than the agent, so it is not recorded. Build it for glibc.";
    case PROGRAM_OLD_GLIBC:
        return "runs on a glibc older than " OLDEST_GLIBC ", which the agent needs, so it is not recorded. Run it on a "
               "newer one.";
    default: return NULL;
    }
}

struct program_obstacle program_obstacle(struct program program)
{
    return (struct program_obstacle){program.is_script ? " has an interpreter that " : " ", describe(program.kind)};
}
