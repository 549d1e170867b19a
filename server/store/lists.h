/* lists.h: the long lists of a session file other than its blocks, and their columns. All of it is file format. */
#ifndef HEAPWIRE_SERVER_STORE_LISTS_H
#define HEAPWIRE_SERVER_STORE_LISTS_H

#include <stdint.h>

enum list {
    LIST_CODES = 1,   /* As in Definitions, from 1. */
    LIST_NODES,       /* Likewise, but a tag node is two zeros, and nothing names it. */
    LIST_SITES,       /* Each allocator, stack and tag that records name together, from 0. */
    LIST_TEXTS,       /* The strings that symbols name, from 1. Not varints: one column of terminated strings. */
    LIST_SYMBOLS,     /* By code address, and within one the innermost function first. */
    LIST_FAR_FREES,   /* A copy of each free whose allocation is in an earlier block. */
    LIST_CHECKPOINTS, /* A chunk has a row per site, with its totals up to the chunk's position. */
    LIST_SURVIVORS,   /* The allocations that were not wholly freed at the end, by id. */
    LIST_OLDER_FREES, /* In a capture that began late, the frees of blocks from before it. A size of 0 is unknown. */
    LIST_KEPT_ALLOCATIONS, /* Those from before the window that were live at its start or at a snapshot, by id. */
    LIST_HISTORY, /* Before the window, a chunk has what each site did since the chunk before, up to its position. */
    LIST_VERDICTS = 12, /* The blocks that a snapshot has judged, by id. A chunk's position is the snapshot's number. */
    LIST_REALLOCS,      /* The allocations that took the place of another block, by id. */
    LIST_FUNCTION_STARTS = 14, /* Where the function of a code address without a symbol begins. In any order. */
    LIST_ENDED,                /* Kept allocations that ended before the window, and so are to be ignored. */
    LIST_KEPT_FREES,           /* The frees before the window of kept allocations. In any order. */
    LIST_EXTENTS,              /* The addresses that heaps and pools handed out before the window. */
    LIST_END,
    /* To write or read a chunk of LIST_CHECKPOINTS in a sampled session: the totals, and then the variance of each. */
    LIST_SAMPLED_CHECKPOINTS
};

enum { CODE_MODULE, CODE_ADDRESS, CODE_COLUMNS };
enum { NODE_PARENT_DISTANCE, NODE_CODE, NODE_COLUMNS };
enum { SITE_ALLOCATOR, SITE_STACK, SITE_TAG, SITE_COLUMNS };
enum { SYMBOL_CODE, SYMBOL_NAME, SYMBOL_FILE, SYMBOL_FUNCTION_FILE, SYMBOL_LINE, SYMBOL_INLINED, SYMBOL_COLUMNS };
enum { START_CODE, START_ADDRESS, START_COLUMNS };
enum { FAR_ID, FAR_POSITION, FAR_TIME, FAR_SITE /* the allocation's */, FAR_SIZE, FAR_KIND, FAR_COLUMNS };
enum { TOTAL_ALLOCATIONS, TOTAL_ALLOCATED_BYTES, TOTAL_FREES, TOTAL_FREED_BYTES, TOTAL_COLUMNS };
enum { SURVIVOR_ID, SURVIVOR_SITE, SURVIVOR_BYTES, SURVIVOR_ADDRESS, SURVIVOR_COLUMNS };
enum { OLDER_TIME, OLDER_ALLOCATOR, OLDER_STACK, OLDER_SIZE, OLDER_COLUMNS };
enum { VERDICT_ID, VERDICT_SITE, VERDICT_BYTES, VERDICT_STATE, VERDICT_HOLDER, VERDICT_NEAREST, VERDICT_COLUMNS };
enum { REALLOC_ID, REALLOC_DISTANCE /* in ids, or 0 if unknown */, REALLOC_COPIED_BYTES, REALLOC_COLUMNS };
enum { KEPT_ID, KEPT_SITE, KEPT_SIZE, KEPT_TIME, KEPT_THREAD, KEPT_ADDRESS, KEPT_DETAIL, KEPT_COLUMNS };
enum { KEPT_KIND = KEPT_COLUMNS, KEPT_POSITION, KEPT_ALLOCATION_SITE, KEPT_FREE_COLUMNS };
enum { EXTENT_ALLOCATOR, EXTENT_START, EXTENT_SIZE, EXTENT_COLUMNS };
enum {
    HISTORY_SITE,
    HISTORY_FIRST_FIGURE,
    HISTORY_FIGURES = 6, /* Those of a struct tally. */
    HISTORY_FIRST_VARIANCE = HISTORY_FIRST_FIGURE + HISTORY_FIGURES,
    HISTORY_COLUMNS = HISTORY_FIRST_VARIANCE + HISTORY_FIGURES
};

/* A row of LIST_SITES. */
struct site {
    uint32_t allocator, stack;
    uint32_t tag; /* In the table `tags`, or 0. */
};

struct list_format {
    unsigned column_count;
    unsigned differences; /* A bit per column that holds zigzag differences from the row before, and not values. */
};

__attribute__((always_inline)) static inline struct list_format list_format(enum list list)
{
    switch (list) {
    case LIST_CODES: return (struct list_format){CODE_COLUMNS, 1 << CODE_ADDRESS};
    case LIST_NODES: return (struct list_format){NODE_COLUMNS, 1 << NODE_CODE};
    case LIST_SITES: return (struct list_format){SITE_COLUMNS, 1 << SITE_STACK | 1 << SITE_TAG};
    case LIST_SYMBOLS: return (struct list_format){SYMBOL_COLUMNS, 1 << SYMBOL_CODE | 1 << SYMBOL_NAME};
    case LIST_FAR_FREES:
        return (struct list_format){FAR_COLUMNS, 1 << FAR_ID | 1 << FAR_POSITION | 1 << FAR_TIME | 1 << FAR_SITE};
    case LIST_CHECKPOINTS: return (struct list_format){TOTAL_COLUMNS, 0};
    case LIST_SAMPLED_CHECKPOINTS: return (struct list_format){2 * TOTAL_COLUMNS, 0};
    case LIST_SURVIVORS:
        return (struct list_format){SURVIVOR_COLUMNS, 1 << SURVIVOR_ID | 1 << SURVIVOR_SITE | 1 << SURVIVOR_ADDRESS};
    case LIST_OLDER_FREES: return (struct list_format){OLDER_COLUMNS, 1 << OLDER_TIME | 1 << OLDER_STACK};
    case LIST_VERDICTS: return (struct list_format){VERDICT_COLUMNS, 1 << VERDICT_ID | 1 << VERDICT_SITE};
    case LIST_REALLOCS: return (struct list_format){REALLOC_COLUMNS, 1 << REALLOC_ID};
    case LIST_FUNCTION_STARTS: return (struct list_format){START_COLUMNS, 1 << START_CODE | 1 << START_ADDRESS};
    case LIST_KEPT_ALLOCATIONS:
        return (struct list_format){KEPT_COLUMNS, 1 << KEPT_ID | 1 << KEPT_SITE | 1 << KEPT_TIME | 1 << KEPT_ADDRESS};
    case LIST_KEPT_FREES:
        return (struct list_format){KEPT_FREE_COLUMNS, 1 << KEPT_ID | 1 << KEPT_SITE | 1 << KEPT_TIME |
                                                           1 << KEPT_ADDRESS | 1 << KEPT_POSITION};
    case LIST_HISTORY: return (struct list_format){HISTORY_COLUMNS, 1 << HISTORY_SITE};
    case LIST_ENDED: return (struct list_format){1, 1};
    case LIST_EXTENTS: return (struct list_format){EXTENT_COLUMNS, 1 << EXTENT_START};
    default: return (struct list_format){1, 0};
    }
}

/* The columns that every version of the format has. chunk_read() unpacks only these. */
static inline unsigned list_required_columns(enum list list)
{
    return list == LIST_SURVIVORS ? SURVIVOR_ADDRESS : list_format(list).column_count;
}

/* What one session may hold. Ingest refuses more, and a file that claims more is damaged. */
enum {
    MAX_MODULES = 1 << 20,
    MAX_CODES = 1 << 24,
    MAX_NODES = 1 << 26,
    MAX_SITES = 1 << 26,
    MAX_SYMBOLS = 1 << 26,
    MAX_ALLOCATORS = 1 << 17,
    MAX_TAGS = 1 << 22,
    MAX_TAG_PATH_BYTES = 256 << 10, /* Above what the protocol allows, even if none of that is UTF-8. */
    MAX_INDEX_CHUNK_ROWS = 1 << 16, /* Of far frees, survivors, verdicts or reallocs. */
    MAX_TEXT_BYTES = 2 << 20,
    MAX_TEXT_CHUNK_BYTES = 1 << 28,
};

enum { FIRST_FAILURES_KEPT = 100 }; /* Of each allocator and stack. */

#endif
