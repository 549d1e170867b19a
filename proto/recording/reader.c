#include "proto/recording/reader.h"

#include <inttypes.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "proto/base/numbers.h"

enum {
    READ_BYTES = 1 << 20,
    FRAME_DESCRIPTOR = 4, /* The byte of a zstd frame that has */
    HAS_CHECKSUM = 4,     /* this flag. */
    MIN_LOST_ZEROS = 16,

    /* The times of events keep a true recording far below this. */
    MAX_RATIO = 1000,
    FREE_BYTES = 64 << 20,
};

bool recording_is_at(const char *path)
{
    char start[RECORDING_MAGIC_BYTES];
    return path && files_is_regular(path) && files_read_start(path, start, sizeof start) == sizeof start &&
           recording_has_magic(start);
}

static int cannot_read(const struct recording_reader *r, int64_t cause, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "cannot read %.700s: %s", r->path, uv_strerror((int)cause));
}

static int refuse(const struct recording_reader *r, const char *why, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EFAILED, "%.700s %s", r->path, why);
}

static int damaged(const struct recording_reader *r, const char *how, struct heapwire_error *err)
{
    if (r->offset == sizeof r->header)
        return error_set(err, HEAPWIRE_EFAILED, "%.700s is damaged: its first chunk %s", r->path, how);
    return error_set(err, HEAPWIRE_EFAILED,
                     "%.700s is damaged: the chunk at byte %" PRIu64 " %s. A copy made with 'head -c %" PRIu64
                     "' has what comes before it",
                     r->path, r->offset, how, r->offset);
}

static int check_header(const struct recording_reader *r, size_t read_bytes, struct heapwire_error *err)
{
    static const char session_magic[] = "SQLite format 3";
    const struct recording_header *header = &r->header;
    if (!read_bytes) return refuse(r, "is empty, not a heapwire recording", err);
    if (memcmp(header->magic, session_magic, sizeof session_magic) == 0)
        return refuse(r, "is not a recording: a session file needs no import, so give it to any command as it is", err);
    if (memcmp(header->magic, RECORDING_MAGIC, min_u64(read_bytes, sizeof header->magic)) != 0)
        return refuse(r, "is not a heapwire recording; if it is an archive of one, unpack it first", err);
    if (read_bytes < sizeof *header) return refuse(r, "is cut short within its header, so it holds no events", err);
    if (header->checksum == recording_checksum(header) && header->version > RECORDING_VERSION)
        return error_set(err, HEAPWIRE_EUNSUPPORTED,
                         "%.700s is a recording of version %" PRIu32 ", and this heapwire reads version %d: update it",
                         r->path, header->version, RECORDING_VERSION);
    return recording_header_is_sound(header) ? 0 : refuse(r, "is damaged: its header fails its check", err);
}

/* After a power cut, a file system may have a file's new length without its new bytes. */
static int leave_out_lost_tail(struct recording_reader *r, struct heapwire_error *err)
{
    uint8_t piece[4096];
    uint64_t end = r->file_bytes;
    for (size_t left = 0; !left && end > r->header.size_bytes;) {
        size_t size_bytes = min_u64(sizeof piece, end - r->header.size_bytes);
        int64_t count = files_read(r->file, (int64_t)(end - size_bytes), piece, size_bytes);
        if (count != (int64_t)size_bytes) return cannot_read(r, count < 0 ? count : UV_EOF, err);
        for (left = size_bytes; left && !piece[left - 1]; left--) end--;
    }
    if (r->file_bytes - end >= MIN_LOST_ZEROS) r->file_bytes = end;
    return 0;
}

static int open_file(struct recording_reader *r, struct heapwire_error *err)
{
    if (files_is_folder(r->path)) return refuse(r, "is a folder, not a heapwire recording", err);
    if (files_exists(r->path) && !files_is_regular(r->path))
        return refuse(r, "is not a regular file: copy the recording to one first", err);
    r->file = files_open_input(r->path);
    r->is_open = r->file >= 0;
    return r->is_open ? 0 : cannot_read(r, r->file, err);
}

int recording_reader_open(struct recording_reader *r, const char *path, struct heapwire_error *err)
{
    r->path = path;
    TRY(open_file(r, err));
    uv_stat_t status;
    int64_t count = files_read(r->file, 0, &r->header, sizeof r->header);
    int rc = count < 0 ? (int)count : files_stat_open(r->file, &status);
    if (rc < 0) return cannot_read(r, rc, err);
    TRY(check_header(r, (size_t)count, err));
    r->file_bytes = max_u64(status.st_size, sizeof r->header);
    if (r->header.state == RECORDING_OPEN)
        TRY(leave_out_lost_tail(r, err));
    else if (r->header.state == RECORDING_FAILED) /* Part of the chunk that failed may follow. */
        r->file_bytes = min_u64(r->file_bytes, r->header.size_bytes);
    else if (r->file_bytes > r->header.size_bytes)
        return error_set(
            err, HEAPWIRE_EFAILED,
            "%.700s is damaged: it goes on after its end at byte %" PRIu64
            ". If it was copied as text, copy it again as binary. If it was padded, cut it with 'head -c %" PRIu64 "'",
            path, r->header.size_bytes, r->header.size_bytes);
    recording_reader_rewind(r);
    r->decompressor = ZSTD_createDCtx();
    return r->decompressor ? 0 : error_no_memory(err);
}

void recording_reader_close(struct recording_reader *r)
{
    if (r->is_open) files_close(r->file);
    ZSTD_freeDCtx(r->decompressor);
    free(r->packed.items);
    free(r->chunk.items);
    *r = (struct recording_reader){0};
}

void recording_reader_rewind(struct recording_reader *r)
{
    r->offset = sizeof r->header;
    r->packed.count = r->chunk.count = r->next_packed = r->next_message = 0;
    r->unpacked_bytes = 0;
}

bool recording_reader_is_whole(const struct recording_reader *r)
{
    return (r->header.state == RECORDING_ENDED || r->header.state == RECORDING_IN_EXEC) &&
           r->file_bytes == r->header.size_bytes;
}

static int read_more(struct recording_reader *r, struct heapwire_error *err)
{
    size_t held_bytes = r->packed.count - r->next_packed;
    size_t more_bytes = min_u64(max_u64(READ_BYTES, held_bytes), r->file_bytes - r->offset - held_bytes);
    TRY(array_reserve(&r->packed, held_bytes + more_bytes, err));
    memmove(r->packed.items, r->packed.items + r->next_packed, held_bytes);
    r->next_packed = 0;
    int64_t count = files_read(r->file, (int64_t)(r->offset + held_bytes), r->packed.items + held_bytes, more_bytes);
    r->packed.count = held_bytes + more_bytes;
    return count == (int64_t)more_bytes ? 0 : cannot_read(r, count < 0 ? count : UV_EOF, err);
}

/* Reads until `packed` has the next chunk whole. Its size is 0 if the file ends before that. */
static int find_chunk(struct recording_reader *r, size_t *out_bytes, struct heapwire_error *err)
{
    static const uint8_t magic[] = {0x28, 0xb5, 0x2f, 0xfd};
    for (*out_bytes = 0;;) {
        size_t held_bytes = r->packed.count - r->next_packed;
        if (held_bytes) {
            const uint8_t *start = r->packed.items + r->next_packed;
            if (memcmp(start, magic, min_u64(held_bytes, sizeof magic)) != 0)
                return damaged(r, "is no zstd frame", err);
            size_t size_bytes = ZSTD_findFrameCompressedSize(start, held_bytes);
            if (!ZSTD_isError(size_bytes)) *out_bytes = size_bytes;
            if (*out_bytes) return 0;
            if (held_bytes > sizeof magic && ZSTD_getErrorCode(size_bytes) != ZSTD_error_srcSize_wrong)
                return damaged(r, "cannot be unpacked", err);
        }
        if (held_bytes > ZSTD_COMPRESSBOUND(RECORDING_MAX_CHUNK_BYTES)) return damaged(r, "has no end", err);
        if (r->offset + held_bytes == r->file_bytes) break;
        TRY(read_more(r, err));
    }
    bool is_owed = r->offset < r->header.size_bytes && r->file_bytes >= r->header.size_bytes;
    return is_owed ? damaged(r, "has no end", err) : 0;
}

static int check_chunk(struct recording_reader *r, struct heapwire_error *err)
{
    struct recording_prefix prefix;
    if (r->chunk.count <= sizeof prefix) return damaged(r, "holds no message", err);
    memcpy(&prefix, r->chunk.items, sizeof prefix);
    if (prefix.offset != r->offset) return damaged(r, "belongs in another place", err);
    if (r->offset == sizeof r->header && !prefix.started_unix_ns) return damaged(r, "describes no program", err);
    r->started_unix_ns = prefix.started_unix_ns;
    r->next_message = sizeof prefix;
    for (size_t at = sizeof prefix; at < r->chunk.count;) {
        size_t left_bytes = r->chunk.count - at;
        size_t size_bytes = left_bytes > WIRE_HEADER_BYTES ? wire_get_length(r->chunk.items + at) : 0;
        if (!size_bytes || size_bytes > min_u64(WIRE_MAX_MESSAGE_BYTES, left_bytes - WIRE_HEADER_BYTES))
            return damaged(r, "does not hold whole messages", err);
        at += WIRE_HEADER_BYTES + size_bytes;
    }
    return 0;
}

static int unpack_chunk(struct recording_reader *r, size_t packed_bytes, struct heapwire_error *err)
{
    const uint8_t *start = r->packed.items + r->next_packed;
    unsigned long long size_bytes = ZSTD_getFrameContentSize(start, packed_bytes);
    if (!(start[FRAME_DESCRIPTOR] & HAS_CHECKSUM)) return damaged(r, "has no checksum", err);
    if (size_bytes > RECORDING_MAX_CHUNK_BYTES) return damaged(r, "unpacks to more than any agent writes", err);
    r->unpacked_bytes += size_bytes;
    if (r->unpacked_bytes > FREE_BYTES + (r->offset + packed_bytes) * MAX_RATIO)
        return damaged(r, "and those before it unpack to more than any agent writes", err);
    TRY(array_reserve(&r->chunk, size_bytes, err));
    size_t result = ZSTD_decompressDCtx(r->decompressor, r->chunk.items, size_bytes, start, packed_bytes);
    if (ZSTD_getErrorCode(result) == ZSTD_error_checksum_wrong) return damaged(r, "fails its checksum", err);
    if (result != size_bytes) return damaged(r, "cannot be unpacked", err);
    r->chunk.count = size_bytes;
    TRY(check_chunk(r, err));
    r->next_packed += packed_bytes;
    r->offset += packed_bytes;
    return 0;
}

int recording_reader_next(struct recording_reader *r, struct recorded_message *out, struct heapwire_error *err)
{
    *out = (struct recorded_message){0};
    if (r->next_message == r->chunk.count) {
        size_t packed_bytes;
        TRY(find_chunk(r, &packed_bytes, err));
        if (!packed_bytes) return 0;
        TRY(unpack_chunk(r, packed_bytes, err));
    }
    const uint8_t *framed = r->chunk.items + r->next_message;
    *out = (struct recorded_message){framed, WIRE_HEADER_BYTES + (size_t)wire_get_length(framed), r->started_unix_ns};
    r->next_message += out->framed_bytes;
    r->started_unix_ns = 0;
    return 0;
}
