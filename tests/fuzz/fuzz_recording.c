/* An input is a byte of choices, and then a recording's chunks. The header is made here, and so are the zstd frames if
 * the choices say so, since no mutation would pass their checksums. */
#include <zstd.h>

#include "proto/recording/reader.h"
#include "tests/fuzz/fuzz.h"

enum { STATE_BITS = 3, PACKS = 4, CLAIMS_MORE = 8 };

/* Each chunk is two bytes of length, one that says whether a program begins, and its messages. */
static void write_packed(struct input in, FILE *file)
{
    static uint8_t content[sizeof(struct recording_prefix) + UINT16_MAX], packed[ZSTD_COMPRESSBOUND(sizeof content)];
    static ZSTD_CCtx *compressor;
    if (!compressor) compressor = ZSTD_createCCtx();
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    while (input_bytes(in)) {
        size_t size_bytes = input_number(&in, 2);
        struct recording_prefix prefix = {(uint64_t)ftell(file), input_number(&in, 1)};
        struct input messages = input_take(&in, size_bytes);
        memcpy(content, &prefix, sizeof prefix);
        memcpy(content + sizeof prefix, messages.next, input_bytes(messages));
        size_bytes = ZSTD_compress2(compressor, packed, sizeof packed, content, sizeof prefix + input_bytes(messages));
        fwrite(packed, 1, size_bytes, file);
    }
}

static void write_file(struct input in, const char *path)
{
    uint64_t choices = input_number(&in, 1);
    struct recording_header header = {.version = RECORDING_VERSION, .state = choices & STATE_BITS};
    memcpy(header.magic, RECORDING_MAGIC, sizeof header.magic);
    FILE *file = fopen(path, "wb");
    REQUIRE(file, path);
    fwrite(&header, sizeof header, 1, file);
    if (choices & PACKS)
        write_packed(in, file);
    else if (input_bytes(in))
        fwrite(in.next, 1, input_bytes(in), file);
    header.size_bytes =
        header.state == RECORDING_OPEN ? sizeof header : (uint64_t)ftell(file) + (choices & CLAIMS_MORE);
    header.checksum = recording_checksum(&header);
    fseek(file, 0, SEEK_SET);
    fwrite(&header, sizeof header, 1, file);
    fclose(file);
}

/* Gives a sum of all that it has read. */
static int read_all(struct recording_reader *r, uint64_t *sum, struct heapwire_error *err)
{
    for (bool is_first = true;; is_first = false) {
        struct recorded_message message;
        TRY(recording_reader_next(r, &message, err));
        if (!message.framed) return 0;
        REQUIRE(!is_first || message.started_unix_ns, "the first message begins a program");
        REQUIRE(message.framed_bytes == WIRE_HEADER_BYTES + wire_get_length(message.framed), "it has its length");
        for (size_t i = 0; i < message.framed_bytes; i++) *sum = *sum * 31 + message.framed[i];
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    const char *path = fuzz_fresh_path();
    write_file((struct input){data, data + size_bytes}, path);
    struct recording_reader r = {0};
    struct heapwire_error err = {0};
    uint64_t sum = 0, again = 0;
    REQUIRE(recording_reader_open(&r, path, &err) == 0, err.message);
    if (read_all(&r, &sum, &err) < 0) {
        REQUIRE(strstr(err.message, " is damaged: "), err.message);
    } else {
        REQUIRE(!recording_reader_is_whole(&r) || r.offset == r.file_bytes, "a whole file is read to its end");
        recording_reader_rewind(&r);
        REQUIRE(read_all(&r, &again, &err) == 0 && again == sum, "it reads the same again");
    }
    recording_reader_close(&r);
    return 0;
}
