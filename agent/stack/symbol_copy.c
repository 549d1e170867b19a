#include "agent/stack/symbol_copy.h"

#include "agent/stack/dynamic.h"
#include "agent/stack/os.h"
#include "proto/text.h"
#include "proto/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The title pays for the copies. One whose file is already gone is sure to be needed, so it may be larger. */
enum {
    MAX_BYTES = 512 << 10,
    MAX_TOTAL_BYTES = 16 << 20,
    MAX_BYTES_IF_DELETED = 8 << 20,
    MAX_TOTAL_BYTES_IF_DELETED = 64 << 20,
    PAGE_BYTES = 4096,
    GET_OPEN_FILE_LOCK = 36, /* F_OFD_GETLK, which older headers lack. */
};

/* The entries, their names and the path follow it. */
struct copy {
    struct stack_symbols symbols;
    struct copy *next;
    const char *path;
    uint64_t inode;
    uint8_t build_id[WIRE_MAX_BUILD_ID_BYTES];
    size_t build_id_bytes;
};

struct job {
    const struct image *image;
    const char *path;
    uint64_t inode;
    size_t room_bytes;
};

static struct copy *copies;
static size_t total_bytes;

static struct copy *make_copy(const struct job *job, uint64_t entries_bytes, uint64_t names_bytes)
{
    if (!entries_bytes || !names_bytes || entries_bytes > job->room_bytes ||
        names_bytes > job->room_bytes - entries_bytes)
        return NULL;
    size_t path_bytes = strlen(job->path) + 1,
           size_bytes = sizeof(struct copy) + entries_bytes + names_bytes + path_bytes;
    struct copy *copy = os_map(size_bytes);
    if (!copy) return NULL;
    total_bytes += (size_bytes / PAGE_BYTES + 1) * PAGE_BYTES;
    uint8_t *entries = (uint8_t *)(copy + 1), *names = entries + entries_bytes;
    copy->symbols = (struct stack_symbols){entries, names, entries_bytes, names_bytes, false};
    copy->path = memcpy(names + names_bytes, job->path, path_bytes);
    copy->inode = job->inode;
    copy->build_id_bytes = job->image->build_id_bytes;
    if (copy->build_id_bytes) memcpy(copy->build_id, job->image->build_id, copy->build_id_bytes);
    return copy;
}

static bool read_at(long file, uint64_t offset, void *out, size_t size_bytes)
{
    return syscall(SYS_pread64, file, out, size_bytes, offset) == (long)size_bytes;
}

static struct copy *copy_symtab(const struct job *job, long file)
{
    static ElfW(Ehdr) header;
    static ElfW(Shdr) entries, names;
    if (!read_at(file, 0, &header, sizeof header)) return NULL;
    /* Linkers put it near the end. */
    for (size_t i = header.e_shnum; i-- > 0;) {
        if (!read_at(file, header.e_shoff + i * sizeof entries, &entries, sizeof entries)) return NULL;
        if (entries.sh_type != SHT_SYMTAB) continue;
        if (!read_at(file, header.e_shoff + entries.sh_link * sizeof names, &names, sizeof names)) return NULL;
        struct copy *copy = make_copy(job, entries.sh_size, names.sh_size);
        bool whole = copy && read_at(file, entries.sh_offset, copy->symbols.entries, entries.sh_size) &&
                     read_at(file, names.sh_offset, copy->symbols.names, names.sh_size);
        return whole ? copy : NULL;
    }
    return NULL;
}

/* By now the name may lead to a pipe or any other file of the title's, which is not to be opened. */
static long open_if_mapped(const struct job *job, const char *name)
{
    static struct stat status;
    if (syscall(SYS_newfstatat, AT_FDCWD, name, &status, 0) < 0 || !S_ISREG(status.st_mode) ||
        status.st_ino != job->inode)
        return -1;
    return syscall(SYS_openat, AT_FDCWD, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

/* Closing it would drop the locks that the title has on the file. */
static void close_unless_locked(long file)
{
    struct flock lock = {.l_type = F_WRLCK};
    if (syscall(SYS_fcntl, file, GET_OPEN_FILE_LOCK, &lock) < 0 || lock.l_type == F_UNLCK || lock.l_pid != os_process())
        syscall(SYS_close, file);
}

static struct copy *copy_from_file(const struct job *job, const char *loaded_as)
{
    int saved = errno;
    long file = open_if_mapped(job, job->path);
    if (file < 0) file = open_if_mapped(job, loaded_as);
    struct copy *copy = file < 0 ? NULL : copy_symtab(job, file);
    if (file >= 0) close_unless_locked(file);
    errno = saved;
    return copy;
}

static struct copy *copy_from_memory(const struct job *job)
{
    struct dynamic_symbols table = dynamic_symbols_of(job->image);
    bool has_function = false;
    for (const ElfW(Sym) *entry = table.entries; entry < table.entries + table.count && !has_function; entry++)
        has_function = ELF64_ST_TYPE(entry->st_info) == STT_FUNC && entry->st_shndx != SHN_UNDEF;
    struct copy *copy = has_function ? make_copy(job, table.count * sizeof *table.entries, table.names_bytes) : NULL;
    if (!copy) return NULL;
    memcpy(copy->symbols.entries, table.entries, copy->symbols.entries_bytes);
    memcpy(copy->symbols.names, table.names, copy->symbols.names_bytes);
    copy->symbols.only_exports = true;
    return copy;
}

static bool is_of_the_system(const char *path)
{
    return text_starts_with(path, "/usr/lib") || text_starts_with(path, "/lib/") || text_starts_with(path, "/lib64/");
}

const struct stack_symbols *symbol_copy_take(const struct image *image, const struct mapping *mapping, const char *path,
                                             const char *loaded_as)
{
    if (!mapping->inode || (is_of_the_system(path) && !mapping->is_deleted)) return NULL;
    for (const struct copy *copy = copies; copy; copy = copy->next) {
        bool same_build = copy->build_id_bytes == image->build_id_bytes &&
                          (image->build_id_bytes ? memcmp(copy->build_id, image->build_id, image->build_id_bytes) == 0
                                                 : copy->inode == mapping->inode);
        if (same_build && strcmp(copy->path, path) == 0) return NULL;
        if (same_build && image->build_id_bytes && !copy->symbols.only_exports) return &copy->symbols;
    }
    if (total_bytes >= (mapping->is_deleted ? MAX_TOTAL_BYTES_IF_DELETED : MAX_TOTAL_BYTES)) return NULL;
    struct job job = {image, path, mapping->inode, mapping->is_deleted ? MAX_BYTES_IF_DELETED : MAX_BYTES};
    struct copy *copy = copy_from_file(&job, loaded_as);
    if (!copy) copy = copy_from_memory(&job);
    if (!copy) return NULL;
    copy->next = copies;
    copies = copy;
    return &copy->symbols;
}
