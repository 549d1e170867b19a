#include "server/sql/meter.h"

#include <sqlite3.h>
#include <stdatomic.h>
#include <stddef.h>
#include <uv.h>

#include "proto/base/error.h"
#include "proto/base/units.h"

/* SQLite's allocator and its list of VFSs belong to the process, so these do too. */
static _Thread_local struct meter *current;

static sqlite3_mem_methods real_memory;
static sqlite3_vfs *real_vfs;
static bool is_installed;

static bool take(struct gauge *g, int64_t size_bytes)
{
    if (size_bytes > 0 && g->used_bytes + size_bytes > g->max_bytes) {
        g->state = GAUGE_PAST_OWN;
        return false;
    }
    if (atomic_fetch_add(g->shared_bytes, size_bytes) + size_bytes > g->max_shared_bytes && size_bytes > 0) {
        atomic_fetch_sub(g->shared_bytes, size_bytes);
        g->state = GAUGE_PAST_SHARED;
        return false;
    }
    g->used_bytes += size_bytes;
    return true;
}

static bool take_memory(int64_t size_bytes)
{
    return !current || *current->is_paused || take(&current->memory, size_bytes);
}

static int size_of(void *block)
{
    return block ? real_memory.xSize(block) : 0;
}

/* The allocator may round a size up, or fail. */
static void *settle(void *block, int taken_bytes, int size_bytes_if_failed)
{
    int64_t difference = (block ? size_of(block) : size_bytes_if_failed) - taken_bytes;
    if (!current || *current->is_paused || !difference) return block;
    current->memory.used_bytes += difference;
    *current->memory.shared_bytes += difference;
    return block;
}

static void *allocate(int size_bytes)
{
    return take_memory(size_bytes) ? settle(real_memory.xMalloc(size_bytes), size_bytes, 0) : NULL;
}

static void *reallocate(void *block, int size_bytes)
{
    int old_bytes = size_of(block);
    if (!take_memory(size_bytes - old_bytes)) return NULL;
    return settle(real_memory.xRealloc(block, size_bytes), size_bytes, old_bytes);
}

static void release(void *block)
{
    take_memory(-size_of(block));
    real_memory.xFree(block);
}

/* Lies after the real VFS's file, whose pMethods points here. */
struct metered_file {
    sqlite3_io_methods methods;
    const sqlite3_io_methods *real;
    struct gauge *gauge;
    int64_t size_bytes;
};

static int metered_file_offset(void)
{
    enum { ALIGNMENT = _Alignof(struct metered_file) };
    return (real_vfs->szOsFile + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

static int write_file(sqlite3_file *file, const void *data, int size_bytes, sqlite3_int64 offset)
{
    struct metered_file *f = (struct metered_file *)file->pMethods;
    int64_t growth_bytes = offset + size_bytes - f->size_bytes;
    if (growth_bytes > 0) {
        if (!take(f->gauge, growth_bytes)) return SQLITE_FULL;
        f->size_bytes += growth_bytes;
    }
    return f->real->xWrite(file, data, size_bytes, offset);
}

static int close_file(sqlite3_file *file)
{
    struct metered_file *f = (struct metered_file *)file->pMethods;
    take(f->gauge, -f->size_bytes);
    file->pMethods = f->real;
    return f->real->xClose(file);
}

static int open_file(sqlite3_vfs *vfs, const char *name, sqlite3_file *file, int flags, int *out_flags)
{
    (void)vfs;
    file->pMethods = NULL;
    if (name || !current) return SQLITE_CANTOPEN;
    int result = real_vfs->xOpen(real_vfs, NULL, file, flags, out_flags);
    if (result != SQLITE_OK) return result;
    struct metered_file *f = (struct metered_file *)((char *)file + metered_file_offset());
    *f = (struct metered_file){*file->pMethods, file->pMethods, &current->files, 0};
    f->methods.iVersion = 1; /* Without mapping, through which a file could grow unseen. */
    f->methods.xWrite = write_file;
    f->methods.xClose = close_file;
    file->pMethods = &f->methods;
    return SQLITE_OK;
}

static void install(void)
{
    static sqlite3_vfs vfs;
    if (sqlite3_config(SQLITE_CONFIG_GETMALLOC, &real_memory) != SQLITE_OK) return;
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0); /* Its own count would take a lock on every allocation. */
    sqlite3_mem_methods methods = real_memory;
    methods.xMalloc = allocate;
    methods.xRealloc = reallocate;
    methods.xFree = release;
    if (sqlite3_config(SQLITE_CONFIG_MALLOC, &methods) != SQLITE_OK) return;
    real_vfs = sqlite3_vfs_find(NULL);
    if (!real_vfs) return;
    vfs = *real_vfs;
    vfs.zName = METER_VFS;
    vfs.szOsFile = metered_file_offset() + (int)sizeof(struct metered_file);
    vfs.xOpen = open_file;
    is_installed = sqlite3_vfs_register(&vfs, 0) == SQLITE_OK;
}

void meter_install(void)
{
    static uv_once_t once = UV_ONCE_INIT;
    uv_once(&once, install);
}

int meter_begin(struct meter *m, struct heapwire_error *err)
{
    if (!is_installed) return error_set(err, HEAPWIRE_EFAILED, "this SQLite does not let a query's memory be limited");
    current = m;
    return 0;
}

void meter_end(struct meter *m)
{
    if (current != m) return;
    *m->memory.shared_bytes -= m->memory.used_bytes;
    *m->files.shared_bytes -= m->files.used_bytes;
    current = NULL;
}

static int check_gauge(const struct gauge *g, const char *what, struct heapwire_error *err)
{
    char size[UNITS_TEXT_BYTES];
    if (g->state == GAUGE_WITHIN) return 0;
    if (g->state == GAUGE_PAST_OWN)
        return error_set(err, HEAPWIRE_ELIMIT, "the query needs more than the limit of %s of %s",
                         units_format_size(size, (uint64_t)g->max_bytes), what);
    return error_set(err, HEAPWIRE_ELIMIT, "the running SQL queries together need more than the limit of %s of %s",
                     units_format_size(size, (uint64_t)g->max_shared_bytes), what);
}

int meter_check(const struct meter *m, struct heapwire_error *err)
{
    TRY(check_gauge(&m->memory, "memory", err));
    return check_gauge(&m->files, "temporary files", err);
}
