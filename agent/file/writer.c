#include "agent/file/writer.h"

#include <zstd.h>

#include "agent/base/warning.h"
#include "agent/file/port.h"
#include "agent/platform.h"

enum { LEVEL = 1, MAX_NAMES = 1000 };

static const char no_memory[] = "the agent ran out of memory";

static const char *write_header(struct writer *w, enum recording_state state)
{
    w->header.state = state;
    w->header.size_bytes = w->size_bytes;
    w->header.checksum = recording_checksum(&w->header);
    return platform_file_write(0, &w->header, sizeof w->header);
}

void writer_fail(struct writer *w, const char *why)
{
    if (w->failure) return;
    w->failure = why;
    memcpy(w->header.problem, why, strnlen(why, sizeof w->header.problem - 1));
    write_header(w, RECORDING_FAILED);
    WARN("the recording ends here, and the title runs on: cannot write to ", w->path, ": ", why);
}

/* All that an ordinary chunk needs is taken at once, since a title that runs out of memory is worth recording. */
static bool take_memory(struct writer *w)
{
    size_t workspace_bytes = ZSTD_estimateCCtxSize(LEVEL), chunk_bytes = (size_t)2 * RECORDING_FULL_CHUNK_BYTES;
    if (!page_buffer_reserve(&w->workspace, workspace_bytes) || !page_buffer_reserve(&w->chunk, chunk_bytes) ||
        !page_buffer_reserve(&w->packed, chunk_bytes))
        return false;
    w->chunk.used_bytes = sizeof(struct recording_prefix);
    w->compressor = ZSTD_initStaticCCtx(w->workspace.bytes, w->workspace.capacity);
    return w->compressor && !ZSTD_isError(ZSTD_CCtx_setParameter(w->compressor, ZSTD_c_compressionLevel, LEVEL)) &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(w->compressor, ZSTD_c_checksumFlag, 1)) &&
           !ZSTD_isError(ZSTD_CCtx_setParameter(w->compressor, ZSTD_c_contentSizeFlag, 1));
}

static void append_number(char *path, uint64_t number)
{
    char digits[24] = "", *first = digits + sizeof digits - 1;
    do {
        *--first = (char)('0' + number % 10);
    } while (number /= 10);
    *--first = '.';
    memcpy(path + strlen(path), first, strlen(first) + 1);
}

/* FILE, then FILE.PID, then FILE.PID.2 and so on. */
static void choose_name(struct writer *w, const char *output, unsigned choice)
{
    memcpy(w->path, output, strlen(output) + 1);
    if (choice > 0) append_number(w->path, platform_process()->id);
    if (choice > 1) append_number(w->path, choice);
}

/* The program that this process ran before may have left its file for this one to go on with. */
static bool go_on_after_exec(struct writer *w)
{
    if (!platform_file_reopen(w->path, &w->header, sizeof w->header, &w->size_bytes)) return false;
    if (recording_header_is_sound(&w->header) && w->header.state == RECORDING_IN_EXEC &&
        w->header.process_id == platform_process()->id && w->header.size_bytes == w->size_bytes)
        return true;
    platform_file_close();
    return false;
}

static const char *begin_file(struct writer *w)
{
    w->header = (struct recording_header){.version = RECORDING_VERSION, .process_id = (uint32_t)platform_process()->id};
    memcpy(w->header.magic, RECORDING_MAGIC, sizeof w->header.magic);
    w->size_bytes = sizeof w->header;
    return write_header(w, RECORDING_OPEN);
}

static const char *open_file(struct writer *w, const struct settings *settings)
{
    bool is_root = settings->output_pid == platform_process()->id;
    const char *why = NULL;
    bool is_taken = true;
    for (unsigned choice = is_root || settings->only[0] ? 0 : 1; is_taken && choice < MAX_NAMES; choice++) {
        choose_name(w, settings->output, choice);
        why = platform_file_create(w->path, &is_taken);
        if (is_taken && go_on_after_exec(w)) return NULL;
        if (!why) why = begin_file(w);
        if (!why && choice && is_root && !settings->only[0])
            WARN("recording to ", w->path, ", because ", settings->output, " exists");
    }
    return why;
}

bool writer_open(struct writer *w, const struct settings *settings)
{
    choose_name(w, settings->output, 0);
    w->started_unix_ns = platform_unix_ns() | 1;
    w->failure = take_memory(w) ? open_file(w, settings) : no_memory;
    if (w->failure) WARN("not recording: cannot write to ", w->path, ": ", w->failure);
    return !w->failure;
}

void writer_close(struct writer *w)
{
    platform_file_close();
    page_buffer_release(&w->chunk);
    page_buffer_release(&w->packed);
    page_buffer_release(&w->workspace);
}

static const char *write_chunk(struct writer *w)
{
    struct recording_prefix prefix = {w->size_bytes, w->started_unix_ns};
    memcpy(w->chunk.bytes, &prefix, sizeof prefix);
    if (!page_buffer_reserve(&w->packed, ZSTD_compressBound(w->chunk.used_bytes))) return no_memory;
    size_t size_bytes =
        ZSTD_compress2(w->compressor, w->packed.bytes, w->packed.capacity, w->chunk.bytes, w->chunk.used_bytes);
    if (ZSTD_isError(size_bytes)) return ZSTD_getErrorName(size_bytes);
    const char *why = platform_file_write(w->size_bytes, w->packed.bytes, size_bytes);
    if (why) return why;
    w->size_bytes += size_bytes;
    w->started_unix_ns = 0;
    w->chunk.used_bytes = sizeof prefix;
    return NULL;
}

/* In this order, the header never calls a file whole that is not, whenever the process is killed. */
void writer_flush(struct writer *w, enum recording_state state)
{
    if (w->failure || w->chunk.used_bytes == sizeof(struct recording_prefix)) return;
    const char *why = w->header.state == RECORDING_OPEN ? NULL : write_header(w, RECORDING_OPEN);
    if (!why) why = write_chunk(w);
    if (!why && state != RECORDING_OPEN) why = write_header(w, state);
    if (why) writer_fail(w, why);
}

/* Gives room for a message with its length, or NULL. */
static uint8_t *extend_chunk(struct writer *w, size_t size_bytes)
{
    if (w->chunk.used_bytes >= RECORDING_FULL_CHUNK_BYTES) writer_flush(w, RECORDING_OPEN);
    if (!w->failure && !page_buffer_reserve(&w->chunk, size_bytes)) writer_fail(w, no_memory);
    if (w->failure) return NULL;
    w->chunk.used_bytes += size_bytes;
    return w->chunk.bytes + w->chunk.used_bytes - size_bytes;
}

void writer_add_packed(struct writer *w, const uint8_t *bytes, size_t size_bytes)
{
    uint8_t *place = extend_chunk(w, size_bytes);
    if (place) memcpy(place, bytes, size_bytes);
}

void writer_add(struct writer *w, const ProtobufCMessage *message)
{
    size_t size_bytes = protobuf_c_message_get_packed_size(message);
    uint8_t *place = extend_chunk(w, WIRE_HEADER_BYTES + size_bytes);
    if (!place) return;
    wire_put_length(place, (uint32_t)size_bytes);
    protobuf_c_message_pack(message, place + WIRE_HEADER_BYTES);
}
