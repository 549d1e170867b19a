#include "server/sessions/directory/lock_file.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/os/disk.h"

enum { TAKE_ATTEMPTS = 5000, LINE_BYTES = ADDRESS_TEXT_BYTES + WIRE_TOKEN_BYTES + 32 };

int lock_file_try(const char *path, struct lock_file *out, struct heapwire_error *err)
{
    out->held = false;
    int rc = files_path(out->path, "%s.lock", path);
    if (rc == 0) rc = out->file = files_open_or_create(out->path, DISK_SECRET);
    if (rc >= 0) {
        rc = disk_try_lock(out->file, DISK_LOCK_EXCLUSIVE);
        /* The last holder may have removed the file since it was opened, and then the lock keeps nobody out. */
        if (rc == 0 && !files_is_at(out->file, out->path)) rc = UV_EAGAIN;
        if (rc == 0) rc = files_truncate(out->file);
        out->held = rc == 0;
        if (!out->held) files_close(out->file);
    }
    if (rc == 0 || rc == UV_EAGAIN) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "cannot lock %s: %s", path, uv_strerror(rc));
}

int lock_file_take(const char *path, struct lock_file *out, struct heapwire_error *err)
{
    for (int i = 0; i < TAKE_ATTEMPTS; i++) {
        int rc = lock_file_try(path, out, err);
        if (rc < 0 || out->held) return rc;
        uv_sleep(1);
    }
    return error_set(err, HEAPWIRE_EFAILED, "cannot lock %s: another process keeps it locked", path);
}

int lock_file_publish(struct lock_file *lock, const struct contact *contact, uint64_t id, struct heapwire_error *err)
{
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "%s %s %" PRIu64 "\n", contact->address, contact->token, id);
    int rc = files_write_text(lock->file, line);
    return rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "cannot write %s: %s", lock->path, uv_strerror(rc)) : 0;
}

void lock_file_release(struct lock_file *lock)
{
    if (!lock->held) return;
    files_remove(lock->path);
    disk_unlock(lock->file);
    files_close(lock->file);
    lock->held = false;
}

static bool take_word(const char **cursor, char *word, size_t size_bytes)
{
    size_t length = strcspn(*cursor, " ");
    if ((*cursor)[length] != ' ' || length >= size_bytes) return false;
    snprintf(word, size_bytes, "%.*s", (int)length, *cursor);
    *cursor += length + 1;
    return true;
}

static bool read_contact(uv_file file, struct contact *contact, uint64_t *id)
{
    char line[LINE_BYTES], *end;
    const char *cursor = line;
    if (files_read_text(file, line, sizeof line) < 0 ||
        !take_word(&cursor, contact->address, sizeof contact->address) ||
        !take_word(&cursor, contact->token, sizeof contact->token))
        return false;
    *id = strtoull(cursor, &end, 10);
    return *end == '\n';
}

enum lock_state lock_file_look(const char *path, struct contact *contact, uint64_t *id)
{
    char side_path[FILES_PATH_BYTES];
    if (files_path(side_path, "%s.lock", path) < 0) return LOCK_FREE;
    uv_file file = files_open(side_path, UV_FS_O_RDONLY);
    if (file < 0) return file == UV_ENOENT ? LOCK_FREE : LOCK_FOREIGN;
    enum lock_state state = LOCK_FOREIGN;
    int rc = disk_try_lock(file, DISK_LOCK_SHARED);
    if (rc == 0) {
        state = files_is_at(file, side_path) ? LOCK_ABANDONED : LOCK_FREE; /* A holder removes it, then lets go. */
        disk_unlock(file);
    } else if (rc == UV_EAGAIN) {
        state = read_contact(file, contact, id) ? LOCK_PUBLISHED : LOCK_BUSY;
    }
    files_close(file);
    return state;
}
