#include "server/symbols/debug_image.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <zlib.h>
#include <zstd.h>

enum {
    BLOCK_BYTES = 4096,
    INPUT_BYTES = 32768,
    PADDING_BYTES = 16,
    MAX_COMPRESSION_RATIO = 1100, /* Just over the most that zlib can reach. */
    COMPRESSION_ZSTD = 2,         /* ELFCOMPRESS_ZSTD, which an older elf.h lacks. */
    NATIVE_BYTE_ORDER = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? ELFDATA2LSB : ELFDATA2MSB,
};

static const char section_names[DEBUG_SECTION_COUNT][24] = {
    ".debug_info",     ".debug_line",        ".debug_abbrev", ".debug_aranges", ".debug_str",
    ".debug_line_str", ".debug_str_offsets", ".debug_addr",   ".debug_ranges",  ".debug_rnglists"};

struct section {
    uint8_t *bytes;
    uint64_t size_bytes;
    uint64_t file_offset, file_end; /* For a compressed section, of what is still to be read. */
    uint32_t compression;           /* Or 0. */
    bool failed;
    bool *block_loaded;      /* A plain section is loaded by the block. */
    uint64_t inflated_bytes; /* A compressed one can only be loaded from its start. */
    z_stream zlib;
    ZSTD_DStream *zstd;
    uint8_t *input;
    ZSTD_inBuffer pending; /* Over input, for either method. */
};

struct image_header {
    Elf64_Ehdr elf;
    Elf64_Shdr sections[2 + DEBUG_SECTION_COUNT]; /* The null section and the names come first. */
    char no_name[8];
    char names[sizeof section_names];
};

struct debug_image {
    struct elf_file *file;
    struct section sections[DEBUG_SECTION_COUNT];
    struct image_header *memory;
    size_t memory_bytes;
    Elf *elf;
};

static bool read_blocks(struct elf_file *f, struct section *s, uint64_t offset, uint64_t end)
{
    for (uint64_t block = offset / BLOCK_BYTES; block * BLOCK_BYTES < end; block++) {
        if (s->block_loaded[block]) continue;
        uint64_t from = block * BLOCK_BYTES, to = from;
        for (; to < end && !s->block_loaded[to / BLOCK_BYTES]; to += BLOCK_BYTES)
            s->block_loaded[to / BLOCK_BYTES] = true;
        if (to > s->size_bytes) to = s->size_bytes;
        if (elf_file_read(f, s->file_offset + from, s->bytes + from, to - from)) continue;
        memset(&s->block_loaded[block], 0, (to - from + BLOCK_BYTES - 1) / BLOCK_BYTES);
        return false;
    }
    return true;
}

static bool inflate_some(struct section *s, uint64_t end)
{
    if (s->zstd) {
        ZSTD_outBuffer out = {s->bytes, end, s->inflated_bytes};
        bool ok = !ZSTD_isError(ZSTD_decompressStream(s->zstd, &out, &s->pending));
        s->inflated_bytes = out.pos;
        return ok;
    }
    s->zlib.next_in = s->input + s->pending.pos;
    s->zlib.avail_in = (uInt)(s->pending.size - s->pending.pos);
    s->zlib.next_out = s->bytes + s->inflated_bytes;
    s->zlib.avail_out = end - s->inflated_bytes > INT32_MAX ? INT32_MAX : (uInt)(end - s->inflated_bytes);
    int result = inflate(&s->zlib, Z_NO_FLUSH);
    s->pending.pos = s->pending.size - s->zlib.avail_in;
    s->inflated_bytes = (uint64_t)(s->zlib.next_out - s->bytes);
    return result == Z_OK || result == Z_STREAM_END;
}

static bool inflate_up_to(struct elf_file *f, struct section *s, uint64_t end)
{
    /* Long steps keep zlib in its fast loop. */
    uint64_t goal = s->size_bytes - end > INPUT_BYTES ? end + INPUT_BYTES : s->size_bytes;
    while (s->inflated_bytes < end && !s->failed) {
        if (s->pending.pos == s->pending.size && s->file_offset < s->file_end) {
            size_t size_bytes = s->file_end - s->file_offset < INPUT_BYTES ? s->file_end - s->file_offset : INPUT_BYTES;
            if (!elf_file_read(f, s->file_offset, s->input, size_bytes)) return false;
            s->file_offset += size_bytes;
            s->pending = (ZSTD_inBuffer){s->input, size_bytes, 0};
        }
        uint64_t progress = s->inflated_bytes + s->pending.pos;
        s->failed = !inflate_some(s, goal) || progress == s->inflated_bytes + s->pending.pos;
    }
    return s->inflated_bytes >= end;
}

uint8_t *debug_image_load(struct debug_image *image, enum debug_section section, uint64_t offset, uint64_t size_bytes)
{
    struct section *s = &image->sections[section];
    if (offset >= s->size_bytes) return NULL;
    uint64_t end = size_bytes < s->size_bytes - offset ? offset + size_bytes : s->size_bytes;
    bool loaded = s->compression ? inflate_up_to(image->file, s, end) : read_blocks(image->file, s, offset, end);
    return loaded ? s->bytes + offset : NULL;
}

uint64_t debug_image_record_size(struct debug_image *image, enum debug_section section, uint64_t offset)
{
    uint32_t short_length;
    uint64_t length, length_bytes = sizeof short_length;
    const uint8_t *bytes = debug_image_load(image, section, offset, sizeof short_length + sizeof length);
    if (!bytes) return 0;
    memcpy(&short_length, bytes, sizeof short_length);
    length = short_length;
    if (short_length == UINT32_MAX) {
        memcpy(&length, bytes + sizeof short_length, sizeof length);
        length_bytes += sizeof length;
    }
    uint64_t left = image->sections[section].size_bytes - offset;
    return length && length_bytes <= left && length <= left - length_bytes ? length_bytes + length : 0;
}

static bool prepare_compressed(struct elf_file *f, struct section *s)
{
    union {
        Elf32_Chdr narrow;
        Elf64_Chdr wide;
    } header;
    bool wide = gelf_getclass(f->elf) == ELFCLASS64;
    size_t header_bytes = wide ? sizeof header.wide : sizeof header.narrow;
    uint64_t stored_bytes = s->size_bytes;
    if (stored_bytes <= header_bytes || !elf_file_read(f, s->file_offset, &header, header_bytes)) return false;
    s->file_offset += header_bytes;
    s->compression = header.wide.ch_type;
    s->size_bytes = wide ? header.wide.ch_size : header.narrow.ch_size;
    s->input = malloc(INPUT_BYTES);
    if (!s->input || s->size_bytes / MAX_COMPRESSION_RATIO > stored_bytes) return false;
    if (s->compression == COMPRESSION_ZSTD) return (s->zstd = ZSTD_createDStream()) != NULL;
    return s->compression == ELFCOMPRESS_ZLIB && inflateInit(&s->zlib) == Z_OK;
}

static bool prepare(struct elf_file *f, const char *name, struct section *s)
{
    GElf_Shdr header;
    if (!elf_file_section(f, name, &header)) return true;
    s->size_bytes = header.sh_size;
    s->file_offset = header.sh_offset;
    s->file_end = header.sh_offset + header.sh_size;
    if (header.sh_flags & SHF_COMPRESSED) return prepare_compressed(f, s);
    s->block_loaded = calloc(s->size_bytes / BLOCK_BYTES + 1, sizeof *s->block_loaded);
    return s->block_loaded != NULL;
}

static size_t padded(uint64_t size_bytes)
{
    return (size_bytes / PADDING_BYTES + 2) * PADDING_BYTES;
}

static void lay_out(struct debug_image *image, const GElf_Ehdr *original)
{
    struct image_header *h = image->memory;
    memcpy(h->names, section_names, sizeof h->names);
    h->sections[1] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                  .sh_offset = offsetof(struct image_header, no_name),
                                  .sh_size = sizeof h->no_name + sizeof h->names};
    uint16_t count = 2;
    size_t offset = padded(sizeof *h);
    for (size_t i = 0; i < DEBUG_SECTION_COUNT; i++) {
        struct section *s = &image->sections[i];
        if (!s->size_bytes) continue;
        h->sections[count++] = (Elf64_Shdr){.sh_name = (Elf64_Word)(sizeof h->no_name + i * sizeof *section_names),
                                            .sh_type = SHT_PROGBITS,
                                            .sh_offset = offset,
                                            .sh_size = s->size_bytes,
                                            .sh_addralign = 1};
        s->bytes = (uint8_t *)h + offset;
        offset += padded(s->size_bytes);
    }
    h->elf = (Elf64_Ehdr){.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, NATIVE_BYTE_ORDER, EV_CURRENT},
                          .e_type = ET_DYN,
                          .e_machine = original->e_machine,
                          .e_version = EV_CURRENT,
                          .e_shoff = offsetof(struct image_header, sections),
                          .e_ehsize = sizeof h->elf,
                          .e_shentsize = sizeof *h->sections,
                          .e_shnum = count,
                          .e_shstrndx = 1};
}

struct debug_image *debug_image_open(struct elf_file *f)
{
    GElf_Ehdr original;
    if (!gelf_getehdr(f->elf, &original) || original.e_ident[EI_DATA] != NATIVE_BYTE_ORDER) return NULL;
    struct debug_image *image = calloc(1, sizeof *image);
    if (!image) return NULL;
    image->file = f;
    image->memory_bytes = padded(sizeof *image->memory);
    for (int i = 0; i < DEBUG_SECTION_COUNT; i++) {
        if (!prepare(f, section_names[i], &image->sections[i])) goto fail;
        image->memory_bytes += padded(image->sections[i].size_bytes);
    }
    void *memory =
        mmap(NULL, image->memory_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) goto fail;
    image->memory = memory;
    lay_out(image, &original);
    for (int i = DEBUG_ABBREV; i < DEBUG_SECTION_COUNT; i++)
        if (image->sections[i].size_bytes && !debug_image_load(image, i, 0, UINT64_MAX)) goto fail;
    image->elf = elf_memory(memory, image->memory_bytes);
    if (image->elf) return image;
fail:
    debug_image_close(image);
    return NULL;
}

void debug_image_close(struct debug_image *image)
{
    if (!image) return;
    elf_end(image->elf);
    if (image->memory) munmap(image->memory, image->memory_bytes);
    for (int i = 0; i < DEBUG_SECTION_COUNT; i++) {
        struct section *s = &image->sections[i];
        inflateEnd(&s->zlib);
        ZSTD_freeDStream(s->zstd);
        free(s->input);
        free(s->block_loaded);
    }
    free(image);
}

Elf *debug_image_elf(const struct debug_image *image)
{
    return image->elf;
}
