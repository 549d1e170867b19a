/* Reads an input as a Windows image and as a PDB, and looks up addresses in what it finds. */
#include <string.h>

#include "server/symbols/pe/pdb_file.h"
#include "server/symbols/pe/pe_table.h"
#include "tests/fuzz/fuzz.h"

static void look_up(const struct pe_file *image, size_t file_bytes)
{
    struct pe_table *table = pe_table_open(image);
    for (uint32_t rva = 0x1000; rva < 0x1080; rva += 8) {
        const char *name = pe_table_name(table, rva);
        REQUIRE(!name || (*name && strlen(name) < file_bytes), "a name is from the file");
        REQUIRE(!name || pe_table_function(table, rva), "only a function has a name");
    }
    REQUIRE(!strchr(image->pdb_name, '/'), "a PDB's name has no folder");
    pe_table_close(table);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes)
{
    const char *path = fuzz_fresh_path(), *why = NULL;
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(data, 1, size_bytes, file) == size_bytes && fclose(file) == 0, path);
    struct pe_file *image = pe_file_open(path, &why);
    REQUIRE(image || why, "a refusal has a cause");
    if (image) look_up(image, size_bytes);
    pe_file_close(image);
    struct pdb_file *pdb = pdb_file_open(path, &why);
    REQUIRE(pdb || why, "a refusal has a cause");
    pdb_file_close(pdb);
    return 0;
}
