/* symbols.h: finds a module's symbols on the workstation and names its code addresses.
 * Threads: calls wait on disk. A module is for one thread at a time, as are all the modules of one symbolizer. */
#ifndef HEAPWIRE_SERVER_SYMBOLS_SYMBOLS_H
#define HEAPWIRE_SERVER_SYMBOLS_SYMBOLS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct symbols;

/* The helper programs that Windows modules share. None runs until it is needed. Open returns NULL if memory ran out.
 * The helpers know files by descriptor, so close no module while others of its symbolizer are still in use. */
struct symbolizer *symbolizer_open(void);
void symbolizer_close(struct symbolizer *s); /* Accepts NULL. */

/* A module's symbol table as its agent sent it: see ModuleLoad in heapwire.proto. Zeroed if there is none. */
struct symbols_table_copy {
    const uint8_t *entries;
    const char *names;
    size_t entries_bytes, names_bytes;
    bool only_exports;
};

enum { SYMBOLS_ACTIVITY_BYTES = 160, SYMBOLS_FAILURE_BYTES = 256 };

/* What modules share for their downloads from debuginfod servers. Zero it, and set the first two. */
struct symbols_downloads {
    /* Gets a line for the user during a download, and NULL after it. To return false ends it and all later ones. */
    bool (*progress)(void *context, const char *activity);
    void *context;
    bool asks_again;                     /* Also for a file that the cache remembers no server to have. */
    char failure[SYMBOLS_FAILURE_BYTES]; /* Why no more are tried, or empty. */
};

struct symbols_request {
    const char *path; /* As the agent gave it, so not to be trusted. A Windows path means a PE module. */
    const uint8_t *build_id;
    size_t build_id_bytes; /* 0 if the module has none. */
    const char *const *dirs;
    size_t dir_count;
    struct symbolizer *symbolizer; /* Borrowed. An ELF module needs none. */

    /* For an ELF module, and all optional. */
    const char *mapped_path; /* Leads to the file that the title mapped, during symbols_open(). */
    struct symbols_table_copy table;
    struct symbols_downloads *downloads; /* Borrowed. */
};

struct symbol {
    const char *name;          /* Demangled. Any bytes, not always UTF-8. */
    const char *file;          /* Or NULL. */
    const char *function_file; /* Where the function is defined, or NULL. It tells static namesakes apart. */
    uint32_t line;             /* Or 0. */
    bool inlined;
};

enum { SYMBOLS_MAX_INLINE_DEPTH = 64 };

/* Finds and opens the module's files, so that deleting them later does no harm, and leaves reading them to the first
 * lookup, which also downloads what is missing. A module whose files are missing or wrong still opens, and names
 * nothing. NULL only if memory ran out. */
struct symbols *symbols_open(const struct symbols_request *request);

/* What a module's frames are named from, worst first. */
enum symbols_source { SYMBOLS_NONE, SYMBOLS_EXPORTS, SYMBOLS_TABLE, SYMBOLS_DEBUG_INFO };

static inline const char *symbols_source_name(enum symbols_source source)
{
    static const char *const names[] = {"none", "exports", "symbol table", "debug info"};
    return names[source];
}

/* The name of the best source found. */
const char *symbols_source(const struct symbols *s);

/* Orders those words: 0 for "none" and any other text, and more for a better source. */
static inline int symbols_source_rank(const char *source)
{
    int rank = SYMBOLS_DEBUG_INFO;
    while (rank && strcmp(source, symbols_source_name((enum symbols_source)rank)) != 0) rank--;
    return rank;
}

/* One line on why there are no symbols, which names the file that is missing or refused. NULL if there is no cause. */
const char *symbols_problem(const struct symbols *s);

/* Fills out with the functions at address (as in Definitions.code_addresses), innermost inlined one first, and returns
 * their count: 0 if no symbol covers it. The strings stay valid and unchanged until symbols_close(). */
size_t symbols_lookup(struct symbols *s, uint64_t address, struct symbol out[SYMBOLS_MAX_INLINE_DEPTH]);

void symbols_close(struct symbols *s); /* Accepts NULL. */

#endif
