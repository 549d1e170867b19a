#include "server/symbols/pe/pe_stand_in.h"

#include <stdio.h>

#include "proto/base/numbers.h"
#include "proto/os/symbol_file.h"

/* File offsets. The one section has the same RVA. */
enum {
    PE_HEADER = 64,
    OPTIONAL_HEADER = PE_HEADER + 24,
    DIRECTORIES = OPTIONAL_HEADER + 112,
    DIRECTORY_COUNT = 16,
    SECTION_HEADER = DIRECTORIES + DIRECTORY_COUNT * 8,
    DEBUG_ENTRY = 512,
    RSDS = DEBUG_ENTRY + 28,
    PDB_PATH = RSDS + 4 + PE_GUID_ID_BYTES,
    IMAGE_BYTES = 1024,
};

static void put_word(uint8_t *at, uint32_t value)
{
    for (unsigned i = 0; i < 4; i++) at[i] = (uint8_t)(value >> 8 * i);
}

int pe_stand_in_for_pdb(const char *pdb_path)
{
    static const struct {
        uint32_t offset, value;
    } words[] = {
        {0, 'M' | 'Z' << 8},
        {60, PE_HEADER},
        {PE_HEADER, 'P' | 'E' << 8},
        {PE_HEADER + 4, PE_MACHINE_X86_64 | 1 << 16},       /* With one section. */
        {PE_HEADER + 20, SECTION_HEADER - OPTIONAL_HEADER}, /* The optional header's size. */
        {OPTIONAL_HEADER, 0x20b},                           /* PE32+ */
        {DIRECTORIES - 4, DIRECTORY_COUNT},
        {DIRECTORIES + PE_DEBUG * 8, DEBUG_ENTRY},
        {DIRECTORIES + PE_DEBUG * 8 + 4, RSDS - DEBUG_ENTRY},
        {SECTION_HEADER + 8, IMAGE_BYTES - DEBUG_ENTRY}, /* Its size and place in memory, then in the file. */
        {SECTION_HEADER + 12, DEBUG_ENTRY},
        {SECTION_HEADER + 16, IMAGE_BYTES - DEBUG_ENTRY},
        {SECTION_HEADER + 20, DEBUG_ENTRY},
        {DEBUG_ENTRY + 12, 2}, /* CodeView, then the record's size, RVA and file offset. */
        {DEBUG_ENTRY + 16, IMAGE_BYTES - RSDS},
        {DEBUG_ENTRY + 20, RSDS},
        {DEBUG_ENTRY + 24, RSDS},
        {RSDS, 'R' | 'S' << 8 | 'D' << 16 | 'S' << 24},
    };
    uint8_t image[IMAGE_BYTES] = {0};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) put_word(image + words[i].offset, words[i].value);
    snprintf((char *)image + PDB_PATH, IMAGE_BYTES - PDB_PATH, "%s", pdb_path);
    int fd = symbol_file_create("heapwire-pdb");
    if (fd < 0 || files_write(fd, 0, image, sizeof image) == 0) return fd;
    files_close(fd);
    return -1;
}

static bool put_words(int fd, uint64_t offset, uint32_t first, uint32_t second)
{
    uint8_t bytes[8];
    put_word(bytes, first);
    put_word(bytes + 4, second);
    return files_write(fd, (int64_t)offset, bytes, sizeof bytes) == 0;
}

static bool remove_leads(int fd, const struct pe_file *f)
{
    /* The strings that follow the symbols stay, since they hold the names of the debug sections. */
    uint32_t strings_offset = f->symbols_offset + f->symbol_count * PE_SYMBOL_BYTES;
    return put_words(fd, f->stamp_offset + 4, strings_offset, 0) &&
           put_words(fd, f->directories_offset + (uint64_t)PE_EXPORTS * 8, 0, 0) &&
           put_words(fd, f->directories_offset + (uint64_t)PE_DEBUG * 8, 0, 0);
}

static bool copy_whole(int fd, const struct regular_file *from)
{
    uint8_t block[1 << 16];
    for (uint64_t at = 0, end = from->opened_as.st_size; at < end; at += sizeof block) {
        size_t size_bytes = min_u64(end - at, sizeof block);
        if (!regular_file_read(from, at, block, size_bytes) || files_write(fd, (int64_t)at, block, size_bytes) < 0)
            return false;
    }
    return true;
}

int pe_stand_in_for_dwarf(const struct pe_file *f)
{
    int fd = symbol_file_create("heapwire-dwarf");
    if (fd < 0 || (copy_whole(fd, &f->disk) && remove_leads(fd, f))) return fd;
    files_close(fd);
    return -1;
}
