#include "server/sessions/directory/directory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/os/disk.h"
#include "server/store/store.h"

enum { MAX_ID_DIGITS = 18, LOCK_ATTEMPTS = 10000 };

static const struct naming {
    const char *prefix, *suffix, *listed_suffix, *counter;
} namings[] = {
    [DIRECTORY_SESSION] = {"", ".heapwire", ".heapwire", ".last-session-id"},
    [DIRECTORY_TITLE] = {".title-", "", ".lock", ".last-title-id"},
};

static bool parse_id(const char *text, const char *suffix, uint64_t *out)
{
    size_t length = strspn(text, "0123456789");
    if (!length || length > MAX_ID_DIGITS || *text == '0' || strcmp(text + length, suffix) != 0) return false;
    *out = strtoull(text, NULL, 10);
    return true;
}

bool directory_parse_id(const char *text, uint64_t *out)
{
    return parse_id(text, "", out);
}

void directory_path(const char *dir, enum directory_kind kind, uint64_t id, char path[FILES_PATH_BYTES])
{
    files_path(path, "%s/%s%" PRIu64 "%s", dir, namings[kind].prefix, id, namings[kind].suffix);
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

int directory_list(const char *dir, enum directory_kind kind, struct id_list *out, struct heapwire_error *err)
{
    const struct naming *naming = &namings[kind];
    size_t prefix_length = strlen(naming->prefix);
    uv_fs_t request;
    int rc = 0, entry_count = uv_fs_scandir(NULL, &request, dir, 0, NULL);
    *out = (struct id_list){0};
    if (entry_count < 0 && entry_count != UV_ENOENT)
        rc = error_set(err, HEAPWIRE_EFAILED, "cannot read the store %s: %s", dir, uv_strerror(entry_count));
    if (entry_count > 0 && !(out->ids = calloc((size_t)entry_count, sizeof *out->ids))) rc = error_no_memory(err);
    if (out->ids) {
        for (uv_dirent_t entry; uv_fs_scandir_next(&request, &entry) == 0;)
            if (strncmp(entry.name, naming->prefix, prefix_length) == 0 &&
                parse_id(entry.name + prefix_length, naming->listed_suffix, &out->ids[out->count]))
                out->count++;
        qsort(out->ids, out->count, sizeof *out->ids, compare_ids);
    }
    uv_fs_req_cleanup(&request);
    return rc;
}

static int lock_counter(uv_file file)
{
    int rc = disk_try_lock(file, DISK_LOCK_EXCLUSIVE);
    for (int i = 0; rc == UV_EAGAIN && i < LOCK_ATTEMPTS; i++) {
        uv_sleep(1);
        rc = disk_try_lock(file, DISK_LOCK_EXCLUSIVE);
    }
    return rc;
}

/* Sets the counter to step more than the highest id that it or any file has. */
static int advance(const char *dir, enum directory_kind kind, unsigned step, uint64_t *out, struct heapwire_error *err)
{
    struct id_list present;
    int rc = directory_list(dir, kind, &present, err);
    if (rc < 0) return rc;
    *out = present.count ? present.ids[present.count - 1] : 0;
    free(present.ids);

    char path[FILES_PATH_BYTES], text[32];
    files_path(path, "%s/%s", dir, namings[kind].counter);
    uv_file file = rc = files_open_or_create(path, DISK_DATA);
    if (file >= 0) {
        uint64_t counted;
        rc = lock_counter(file);
        if (rc == 0) rc = files_read_text(file, text, sizeof text);
        if (rc == 0 && parse_id(text, "\n", &counted)) {
            if (counted > *out) *out = counted;
        } else if (rc == 0) {
            rc = files_truncate(file);
        }
        *out += step;
        /* The number never gets shorter, so it is written in place and a crash cannot leave the file empty. */
        snprintf(text, sizeof text, "%" PRIu64 "\n", *out);
        if (rc == 0) rc = files_write_text(file, text);
        disk_unlock(file);
        /* A new id is kept by its file. Only once that is to be deleted must the counter outlast a power cut. */
        if (rc == 0 && !step) rc = files_sync(file);
        files_close(file);
    }
    return rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "cannot write to the store %s: %s", dir, uv_strerror(rc)) : 0;
}

int directory_new_id(const char *dir, enum directory_kind kind, uint64_t *out, struct heapwire_error *err)
{
    int rc = files_make_dirs(dir);
    if (rc < 0) return error_set(err, HEAPWIRE_EFAILED, "cannot make the store %s: %s", dir, uv_strerror(rc));
    return advance(dir, kind, 1, out, err);
}

int directory_retire_ids(const char *dir, struct heapwire_error *err)
{
    uint64_t highest;
    return advance(dir, DIRECTORY_SESSION, 0, &highest, err);
}

int directory_remove_session(const char *path, struct heapwire_error *err)
{
    int rc = files_remove(path);
    if (rc == 0) {
        store_remove_side_files(path);
        char copy_path[FILES_PATH_BYTES];
        if (files_path(copy_path, "%s" DIRECTORY_COPY_SUFFIX, path) == 0) files_remove(copy_path);
        rc = disk_sync_entry(path);
    }
    return rc < 0 ? error_set(err, HEAPWIRE_EFAILED, "cannot delete %s: %s", path, uv_strerror(rc)) : 0;
}
