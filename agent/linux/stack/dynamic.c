#include "agent/linux/stack/dynamic.h"

#include "agent/platform.h"

#include <string.h>

static uintptr_t dynamic_value(const struct image *image, long tag)
{
    for (const ElfW(Dyn) *entry = image->dynamic; entry && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag) return entry->d_un.d_val;
    return 0;
}

/* The loader has added the bias, unless the section is read-only. */
static const void *dynamic_table(const struct image *image, long tag)
{
    uintptr_t address = dynamic_value(image, tag);
    if (address && address < image->start) address += image->load_bias;
    return address < image->end && (image->is_listed || platform_is_readable(address)) ? (const void *)address : NULL;
}

/* The symbols before `first` are in no chain, and the imports are among them. Bit 0 marks the end of a chain. */
struct gnu_hash {
    uint32_t bucket_count, first;
    const uint32_t *buckets, *chains;
};

static struct gnu_hash read_gnu_hash(const uint32_t *table)
{
    const uint32_t *buckets = table + 4 + table[2] * (sizeof(ElfW(Addr)) / sizeof *table);
    return (struct gnu_hash){table[0], table[1], buckets, buckets + table[0]};
}

static uint32_t end_of_chain(const struct gnu_hash *hash, uint32_t index)
{
    if (!index || index < hash->first) return 0;
    while (!(hash->chains[index - hash->first] & 1)) index++;
    return index + 1;
}

/* Only a hash table tells it. In GNU's, the last symbol ends the chain that begins last. */
static size_t count_symbols(const struct image *image, const uint32_t *gnu_hash)
{
    const uint32_t *table = dynamic_table(image, DT_HASH);
    if (table) return table[1];
    if (!gnu_hash) return 0;
    struct gnu_hash hash = read_gnu_hash(gnu_hash);
    uint32_t last = 0;
    for (uint32_t i = 0; i < hash.bucket_count; i++)
        if (hash.buckets[i] > last) last = hash.buckets[i];
    return last ? end_of_chain(&hash, last) : hash.first;
}

struct dynamic_symbols dynamic_symbols_of(const struct image *image)
{
    struct dynamic_symbols symbols = {.entries = dynamic_table(image, DT_SYMTAB),
                                      .names = dynamic_table(image, DT_STRTAB),
                                      .names_bytes = dynamic_value(image, DT_STRSZ),
                                      .gnu_hash = dynamic_table(image, DT_GNU_HASH)};
    if (symbols.entries && symbols.names) symbols.count = count_symbols(image, symbols.gnu_hash);
    return symbols;
}

static const ElfW(Sym) * find_among(const struct dynamic_symbols *symbols, size_t begin, size_t end, const char *name)
{
    for (size_t i = begin; i < end && i < symbols->count; i++)
        if (strcmp(symbols->names + symbols->entries[i].st_name, name) == 0) return &symbols->entries[i];
    return NULL;
}

const ElfW(Sym) * dynamic_symbols_find(const struct dynamic_symbols *symbols, const char *name)
{
    if (!symbols->gnu_hash || !symbols->gnu_hash[0]) return find_among(symbols, 0, symbols->count, name);
    struct gnu_hash hash = read_gnu_hash(symbols->gnu_hash);
    uint32_t code = 5381;
    for (const char *c = name; *c; c++) code = code * 33 + (unsigned char)*c;
    uint32_t begin = hash.buckets[code % hash.bucket_count];
    const ElfW(Sym) *chained = find_among(symbols, begin, end_of_chain(&hash, begin), name);
    return chained ? chained : find_among(symbols, 0, hash.first, name);
}
