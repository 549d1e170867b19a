#include "server/ingest/write/disk_room.h"

#include "proto/base/numbers.h"
#include "proto/base/units.h"
#include "proto/os/clock.h"

enum { MAX_MARGIN_BYTES = 64 << 20, MARGIN_SHARE = 8 };
enum { FASTEST_BYTES_PER_MS = 1 << 20, MAX_PAUSE_MS = 500 };

/* The lists that an ending writes take less than a quarter of what the model does, but pass through the log. */
enum { MODEL_SHARE = 2 };

void disk_room_watch(struct disk_room *r, const char *session_path)
{
    *r = (struct disk_room){0};
    files_path(r->path, "%s", session_path);
}

int disk_room_check(struct disk_room *r, struct store *s, uint64_t live_bytes, struct heapwire_error *err)
{
    uint64_t now_ms = clock_now_ms(), free_bytes, total_bytes;
    if (now_ms < r->next_look_ms) return 0;
    r->next_look_ms = now_ms + MAX_PAUSE_MS;
    /* Some network file systems do not tell. */
    if (files_disk_space(r->path, &free_bytes, &total_bytes) < 0 || !total_bytes) return 0;

    /* What the file itself still lacks may have to be written to the log as well. */
    uv_stat_t file;
    uint64_t size_bytes;
    TRY(store_size(s, &size_bytes, err));
    uint64_t pending_bytes = size_bytes - (files_stat(r->path, &file) == 0 ? min_u64(file.st_size, size_bytes) : 0);
    uint64_t needed_bytes =
        min_u64(total_bytes / MARGIN_SHARE, MAX_MARGIN_BYTES) + 2 * pending_bytes + live_bytes / MODEL_SHARE;
    char text[UNITS_TEXT_BYTES], needed_text[UNITS_TEXT_BYTES];
    if (free_bytes < needed_bytes)
        return error_set(err, HEAPWIRE_EFAILED,
                         "the disk is full but for %s, and recording needs %s free; make room with 'heapwire delete', "
                         "or record with --keep",
                         units_format_size(text, free_bytes), units_format_size(needed_text, needed_bytes));
    r->next_look_ms = now_ms + min_u64((free_bytes - needed_bytes) / FASTEST_BYTES_PER_MS, MAX_PAUSE_MS);
    return 0;
}
