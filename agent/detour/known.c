/* A compiler may inline one of an allocator's functions into another, so every one that makes or frees a block is here.
 */
#include "agent/detour/known.h"

#include <string.h>

#include "proto/base/text.h"

// clang-format off
#define ROW(family, name, action, block, size, count, alignment, arena, traits)                                        \
    {name, FAMILY_##family, ACTION_##action, block, size, count, alignment, arena, traits},
#define ALLOC(family, name, size, count, alignment, traits) ROW(family, name, ALLOC, 0, size, count, alignment, 0, traits)
#define FREE(family, name, size) ROW(family, name, FREE, 1, size, 0, 0, 0, 0)
#define REALLOC(family, name, size, count, traits) ROW(family, name, REALLOC, 1, size, count, 0, 0, traits)
#define MEASURE(family, name) ROW(family, name, MEASURE, 0, 0, 0, 0, 0, 0)
#define ARENA(family, name, action, traits) ROW(family, name, action, 0, 0, 0, 0, 1, traits)

#define STANDARD(family, prefix)                                                                                       \
    ALLOC(family, prefix "malloc", 1, 0, 0, 0)                                                                         \
    ALLOC(family, prefix "calloc", 2, 1, 0, TRAIT_LOADERS)                                                             \
    ALLOC(family, prefix "memalign", 2, 0, 1, 0)                                                                       \
    ALLOC(family, prefix "aligned_alloc", 2, 0, 1, 0)                                                                  \
    ROW(family, prefix "posix_memalign", ALLOC, 1, 3, 0, 2, 0, TRAIT_BY_POINTER)                                       \
    ALLOC(family, prefix "valloc", 1, 0, 0, 0)                                                                         \
    ALLOC(family, prefix "pvalloc", 1, 0, 0, 0)                                                                        \
    REALLOC(family, prefix "realloc", 2, 0, 0)                                                                         \
    FREE(family, prefix "free", 0)                                                                                     \
    FREE(family, prefix "cfree", 0)                                                                                    \
    FREE(family, prefix "free_sized", 2)                                                                               \
    FREE(family, prefix "free_aligned_sized", 3)                                                                       \
    MEASURE(family, prefix "malloc_usable_size")

#define JEMALLOC(family, prefix)                                                                                       \
    STANDARD(family, prefix)                                                                                           \
    ROW(family, prefix "mallocx", ALLOC, 0, 1, 0, 0, 2, TRAIT_ARENA_IN_FLAGS)                                          \
    ROW(family, prefix "rallocx", REALLOC, 1, 2, 0, 0, 3, TRAIT_ARENA_IN_FLAGS)                                        \
    ROW(family, prefix "xallocx", REALLOC, 1, 2, 3, 0, 4, TRAIT_ARENA_IN_FLAGS | TRAIT_IN_PLACE | TRAIT_GIVES_SIZE)    \
    FREE(family, prefix "dallocx", 0)                                                                                  \
    FREE(family, prefix "sdallocx", 2)                                                                                 \
    ROW(family, prefix "mallctl", CONTROL, 1, 0, 0, 0, 0, 0)                                                           \
    MEASURE(family, prefix "sallocx")

/* mimalloc has most of its functions twice, the second time with a heap in front. */
#define AFTER_HEAP(number) ((number) ? (number) + 1 : 0)
#define MI_HEAP(name, action, block, size, count, alignment, traits)                                                   \
    ROW(MIMALLOC, "mi_heap_" name, action, AFTER_HEAP(block), AFTER_HEAP(size), AFTER_HEAP(count),                     \
        AFTER_HEAP(alignment), 1, traits)
#define MI(name, action, block, size, count, alignment, traits)                                                        \
    ROW(MIMALLOC, "mi_" name, action, block, size, count, alignment, 0, traits)                                        \
    MI_HEAP(name, action, block, size, count, alignment, traits)
#define MI_ALIGNED(name, action, block, size, count, alignment)                                                        \
    MI(name "_aligned", action, block, size, count, alignment, 0)                                                      \
    MI(name "_aligned_at", action, block, size, count, alignment, 0)

#define MI_THEAP(name, action, block, size, count, alignment)                                                          \
    ROW(MIMALLOC, "mi_theap_" name, action, block, size, count, alignment, 0, TRAIT_ASKS_ARENA)
#define MI_TIDY_UP(name) ROW(MIMALLOC, name, TIDY_UP, 0, 0, 0, 0, 0, 0)

#define NEW(family, name, alignment) ALLOC(family, name, 1, 0, alignment, TRAIT_RUNS_HANDLER)
#define OPERATORS(new, delete, size)                                                                                   \
    NEW(WRAPPERS, new, 0)                                                                                              \
    NEW(WRAPPERS, new "RKSt9nothrow_t", 0)                                                                             \
    NEW(WRAPPERS, new "St11align_val_t", 2)                                                                            \
    NEW(WRAPPERS, new "St11align_val_tRKSt9nothrow_t", 2)                                                              \
    FREE(WRAPPERS, delete, 0)                                                                                          \
    FREE(WRAPPERS, delete size, 2)                                                                                     \
    FREE(WRAPPERS, delete "RKSt9nothrow_t", 0)                                                                         \
    FREE(WRAPPERS, delete "St11align_val_t", 0)                                                                        \
    FREE(WRAPPERS, delete size "St11align_val_t", 2)                                                                   \
    FREE(WRAPPERS, delete "St11align_val_tRKSt9nothrow_t", 0)
#define MSVC_OPERATORS(new, delete)                                                                                    \
    NEW(WRAPPERS, new "@YAPEAX_K@Z", 0)                                                                                \
    NEW(WRAPPERS, new "@YAPEAX_KAEBUnothrow_t@std@@@Z", 0)                                                             \
    NEW(WRAPPERS, new "@YAPEAX_KW4align_val_t@std@@@Z", 2)                                                             \
    NEW(WRAPPERS, new "@YAPEAX_KW4align_val_t@std@@AEBUnothrow_t@1@@Z", 2)                                             \
    FREE(WRAPPERS, delete "@YAXPEAX@Z", 0)                                                                             \
    FREE(WRAPPERS, delete "@YAXPEAX_K@Z", 2)                                                                           \
    FREE(WRAPPERS, delete "@YAXPEAXAEBUnothrow_t@std@@@Z", 0)                                                          \
    FREE(WRAPPERS, delete "@YAXPEAXW4align_val_t@std@@@Z", 0)                                                          \
    FREE(WRAPPERS, delete "@YAXPEAX_KW4align_val_t@std@@@Z", 2)                                                        \
    FREE(WRAPPERS, delete "@YAXPEAXW4align_val_t@std@@AEBUnothrow_t@1@@Z", 0)
#define TC_OPERATORS(new, delete)                                                                                      \
    NEW(TCMALLOC, new, 0)                                                                                              \
    NEW(TCMALLOC, new "_nothrow", 0)                                                                                   \
    NEW(TCMALLOC, new "_aligned", 2)                                                                                   \
    NEW(TCMALLOC, new "_aligned_nothrow", 2)                                                                           \
    FREE(TCMALLOC, delete, 0)                                                                                          \
    FREE(TCMALLOC, delete "_sized", 2)                                                                                 \
    FREE(TCMALLOC, delete "_nothrow", 0)                                                                               \
    FREE(TCMALLOC, delete "_aligned", 0)                                                                               \
    FREE(TCMALLOC, delete "_sized_aligned", 2)                                                                         \
    FREE(TCMALLOC, delete "_aligned_nothrow", 0)

/* Microsoft's C runtime has these again with a suffix. In its debug build, a block lies some way into the heap's, so
 * one that is made by any of them has to be seen there. _malloc_dbg() may run the new-handler, and has four arguments. */
#define MICROSOFT(suffix)                                                                                              \
    NEW(WRAPPERS, "_malloc" suffix, 0)                                                                                 \
    ALLOC(WRAPPERS, "_calloc" suffix, 2, 1, 0, 0)                                                                      \
    REALLOC(WRAPPERS, "_realloc" suffix, 2, 0, 0)                                                                      \
    FREE(WRAPPERS, "_free" suffix, 0)
#define MICROSOFT_RESIZES(suffix)                                                                                      \
    REALLOC(WRAPPERS, "_recalloc" suffix, 3, 2, 0)                                                                     \
    REALLOC(WRAPPERS, "_expand" suffix, 2, 0, TRAIT_IN_PLACE)
#define MICROSOFT_ALIGNED(suffix)                                                                                      \
    ALLOC(WRAPPERS, "_aligned_malloc" suffix, 1, 0, 2, 0)                                                              \
    ALLOC(WRAPPERS, "_aligned_offset_malloc" suffix, 1, 0, 2, 0)                                                       \
    REALLOC(WRAPPERS, "_aligned_realloc" suffix, 2, 0, 0)                                                              \
    REALLOC(WRAPPERS, "_aligned_offset_realloc" suffix, 2, 0, 0)                                                       \
    REALLOC(WRAPPERS, "_aligned_recalloc" suffix, 3, 2, 0)                                                             \
    REALLOC(WRAPPERS, "_aligned_offset_recalloc" suffix, 3, 2, 0)                                                      \
    FREE(WRAPPERS, "_aligned_free" suffix, 0)

/* Where several names have one address, the first stands for it. */
const struct known known_functions[] = {
    JEMALLOC(PLAIN, "")
    STANDARD(PLAIN, "__libc_")

    JEMALLOC(JEMALLOC, "je_")
    JEMALLOC(JEMALLOC, "_rjem_")
    ALLOC(JEMALLOC, "je_malloc_with_usize", 1, 0, 0, 0) /* These four are in redis's copy. */
    ALLOC(JEMALLOC, "je_calloc_with_usize", 2, 1, 0, 0)
    REALLOC(JEMALLOC, "je_realloc_with_usize", 2, 0, 0)
    FREE(JEMALLOC, "je_free_with_usize", 0)
    FREE(JEMALLOC, "je_je_sdallocx_noflags", 2)
    FREE(JEMALLOC, "je_sdallocx_noflags", 2)

    STANDARD(MIMALLOC, "mi_")
    MI_HEAP("malloc", ALLOC, 0, 1, 0, 0, 0)
    MI_HEAP("calloc", ALLOC, 0, 2, 1, 0, 0)
    MI_HEAP("realloc", REALLOC, 1, 2, 0, 0, 0)
    MI("malloc_small", ALLOC, 0, 1, 0, 0, 0)
    MI("zalloc", ALLOC, 0, 1, 0, 0, 0)
    MI("zalloc_small", ALLOC, 0, 1, 0, 0, 0)
    MI("mallocn", ALLOC, 0, 2, 1, 0, 0)
    MI("reallocn", REALLOC, 1, 3, 2, 0, 0)
    MI("reallocf", REALLOC, 1, 2, 0, 0, TRAIT_ALWAYS_FREES)
    MI("rezalloc", REALLOC, 1, 2, 0, 0, 0)
    MI("recalloc", REALLOC, 1, 3, 2, 0, 0)
    MI("strdup", ALLOC, 0, 0, 0, 0, TRAIT_TEXT)
    MI("strndup", ALLOC, 0, 0, 0, 0, TRAIT_TEXT)
    MI("realpath", ALLOC, 2, 0, 0, 0, TRAIT_TEXT)
    MI_ALIGNED("malloc", ALLOC, 0, 1, 0, 2)
    MI_ALIGNED("zalloc", ALLOC, 0, 1, 0, 2)
    MI_ALIGNED("calloc", ALLOC, 0, 2, 1, 3)
    MI_ALIGNED("realloc", REALLOC, 1, 2, 0, 0)
    MI_ALIGNED("rezalloc", REALLOC, 1, 2, 0, 0)
    MI_ALIGNED("recalloc", REALLOC, 1, 3, 2, 0)
    ALLOC(MIMALLOC, "mi_mbsdup", 0, 0, 0, TRAIT_TEXT)
    REALLOC(MIMALLOC, "mi_reallocarray", 3, 2, 0)
    REALLOC(MIMALLOC, "mi_reallocarr", 3, 2, TRAIT_BY_POINTER)
    REALLOC(MIMALLOC, "mi_aligned_recalloc", 3, 2, 0)
    REALLOC(MIMALLOC, "mi_aligned_offset_recalloc", 3, 2, 0)
    REALLOC(MIMALLOC, "mi_expand", 2, 0, TRAIT_IN_PLACE)
    REALLOC(MIMALLOC, "mi__expand", 2, 0, TRAIT_IN_PLACE)
    REALLOC(MIMALLOC, "mi_new_realloc", 2, 0, 0)
    REALLOC(MIMALLOC, "mi_new_reallocn", 3, 2, 0)
    NEW(MIMALLOC, "mi_new", 0)
    NEW(MIMALLOC, "mi_new_nothrow", 0)
    NEW(MIMALLOC, "mi_new_aligned", 2)
    NEW(MIMALLOC, "mi_new_aligned_nothrow", 2)
    ALLOC(MIMALLOC, "mi_new_n", 2, 1, 0, TRAIT_RUNS_HANDLER)
    MI_HEAP("alloc_new", ALLOC, 0, 1, 0, 0, TRAIT_RUNS_HANDLER)
    MI_HEAP("alloc_new_n", ALLOC, 0, 2, 1, 0, TRAIT_RUNS_HANDLER)
    FREE(MIMALLOC, "mi_free_size", 2)
    FREE(MIMALLOC, "mi_free_size_aligned", 2)
    FREE(MIMALLOC, "mi_free_aligned", 0)
    FREE(MIMALLOC, "mi_free_small", 0)
    ALLOC(MIMALLOC, "mi_umalloc", 1, 0, 0, 0)
    ALLOC(MIMALLOC, "mi_umalloc_small", 1, 0, 0, 0)
    ALLOC(MIMALLOC, "mi_uzalloc_small", 1, 0, 0, 0)
    ALLOC(MIMALLOC, "mi_umalloc_aligned", 1, 0, 2, 0)
    ALLOC(MIMALLOC, "mi_uzalloc_aligned", 1, 0, 2, 0)
    ALLOC(MIMALLOC, "mi_ucalloc", 2, 1, 0, 0)
    REALLOC(MIMALLOC, "mi_urealloc", 2, 0, 0)
    FREE(MIMALLOC, "mi_ufree", 0)
    MI_THEAP("malloc", ALLOC, 0, 2, 0, 0)
    MI_THEAP("zalloc", ALLOC, 0, 2, 0, 0)
    MI_THEAP("malloc_small", ALLOC, 0, 2, 0, 0)
    MI_THEAP("zalloc_small", ALLOC, 0, 2, 0, 0)
    MI_THEAP("calloc", ALLOC, 0, 3, 2, 0)
    MI_THEAP("malloc_aligned", ALLOC, 0, 2, 0, 3)
    MI_THEAP("realloc", REALLOC, 2, 3, 0, 0)
    MI_THEAP("set_default", SET_ARENA, 0, 0, 0, 0)
    ROW(MIMALLOC, "mi_heap_of", FIND_ARENA, 0, 0, 0, 0, 0, 0)
    MI_TIDY_UP("mi_thread_done")
    MI_TIDY_UP("_mi_thread_done")
    MI_TIDY_UP("mi_process_done")
    MI_TIDY_UP("mi_process_detach")
    MI_TIDY_UP("_mi_auto_process_done")
    MEASURE(MIMALLOC, "mi_usable_size")
    ROW(MIMALLOC, "mi_heap_new", NEW_ARENA, 0, 0, 0, 0, 0, 0)
    ROW(MIMALLOC, "mi_heap_new_ex", NEW_ARENA, 0, 0, 0, 0, 0, 0)
    ROW(MIMALLOC, "mi_heap_new_in_arena", NEW_ARENA, 0, 0, 0, 0, 0, 0)
    ARENA(MIMALLOC, "mi_heap_destroy", FREE_ARENA, TRAIT_ENDS_ARENA)
    ARENA(MIMALLOC, "mi_heap_delete", FORGET_ARENA, TRAIT_ENDS_ARENA)
    ARENA(MIMALLOC, "mi_heap_set_default", SET_ARENA, 0)

    STANDARD(TCMALLOC, "tc_")
    TC_OPERATORS("tc_new", "tc_delete")
    TC_OPERATORS("tc_newarray", "tc_deletearray")
    ALLOC(TCMALLOC, "tc_malloc_skip_new_handler", 1, 0, 0, 0)
    MEASURE(TCMALLOC, "tc_malloc_size")

    STANDARD(RPMALLOC, "rp")
    ALLOC(RPMALLOC, "rpzalloc", 1, 0, 0, 0)
    ALLOC(RPMALLOC, "rpaligned_zalloc", 2, 0, 1, 0)
    ALLOC(RPMALLOC, "rpaligned_calloc", 3, 2, 1, 0)
    REALLOC(RPMALLOC, "rpaligned_realloc", 3, 0, 0)
    ROW(RPMALLOC, "rpmalloc_heap_alloc", ALLOC, 0, 2, 0, 0, 1, 0)
    ROW(RPMALLOC, "rpmalloc_heap_aligned_alloc", ALLOC, 0, 3, 0, 2, 1, 0)
    ROW(RPMALLOC, "rpmalloc_heap_calloc", ALLOC, 0, 3, 2, 0, 1, 0)
    ROW(RPMALLOC, "rpmalloc_heap_aligned_calloc", ALLOC, 0, 4, 3, 2, 1, 0)
    ROW(RPMALLOC, "rpmalloc_heap_realloc", REALLOC, 2, 3, 0, 0, 1, 0)
    ROW(RPMALLOC, "rpmalloc_heap_aligned_realloc", REALLOC, 2, 4, 0, 0, 1, 0)
    ROW(RPMALLOC, "rpmalloc_heap_free", FREE, 2, 0, 0, 0, 0, 0)
    ARENA(RPMALLOC, "rpmalloc_heap_free_all", FREE_ARENA, 0)
    ARENA(RPMALLOC, "rpmalloc_heap_release", FORGET_ARENA, TRAIT_ENDS_ARENA)
    ARENA(RPMALLOC, "rpmalloc_heap_thread_set_current", SET_ARENA, 0)

    ALLOC(RUST, "__rust_alloc", 1, 0, 0, 0)
    ALLOC(RUST, "__rust_alloc_zeroed", 1, 0, 0, 0)
    REALLOC(RUST, "__rust_realloc", 4, 0, 0)
    FREE(RUST, "__rust_dealloc", 2)
    MEASURE(RUST, KNOWN_RUST_DEFAULT)
    MEASURE(PLAIN, KNOWN_SANITIZER)

#ifdef _WIN32
    OPERATORS("_Znwy", "_ZdlPv", "y")
    OPERATORS("_Znay", "_ZdaPv", "y")
    MSVC_OPERATORS("??2", "??3")
    MSVC_OPERATORS("??_U", "??_V")
    MICROSOFT("_base")
    MICROSOFT("_dbg")
    MICROSOFT_RESIZES("")
    MICROSOFT_RESIZES("_base")
    MICROSOFT_RESIZES("_dbg")
    MICROSOFT_ALIGNED("")
    MICROSOFT_ALIGNED("_dbg")
    MEASURE(PLAIN, "_msize")
#else
    OPERATORS("_Znwm", "_ZdlPv", "m")
    OPERATORS("_Znam", "_ZdaPv", "m")
#endif
    ALLOC(WRAPPERS, "strdup", 0, 0, 0, TRAIT_TEXT)
    ALLOC(WRAPPERS, "strndup", 0, 0, 0, TRAIT_TEXT)
    REALLOC(WRAPPERS, "reallocarray", 3, 2, 0)
    REALLOC(WRAPPERS, "reallocarr", 3, 2, TRAIT_BY_POINTER)
    REALLOC(WRAPPERS, "reallocf", 2, 0, TRAIT_ALWAYS_FREES)
};
// clang-format on

const size_t known_count = sizeof known_functions / sizeof *known_functions;
_Static_assert(sizeof known_functions / sizeof *known_functions <= KNOWN_MAX_COUNT, "raise KNOWN_MAX_COUNT");

enum { SLOTS = 2 * KNOWN_MAX_COUNT, HEAD_BYTES = 4, HEAD_BITS = 1 << 14 };

static uint16_t slots[SLOTS]; /* One more than an index, or 0. */
static uint8_t heads[HEAD_BITS / 8];

static size_t head_of(const char *name)
{
    size_t length = 0;
    while (length < HEAD_BYTES && name[length]) length++;
    return text_hash(name, length) % HEAD_BITS;
}

static uint16_t *slot_of(const char *name, size_t length)
{
    for (size_t at = text_hash(name, length) % SLOTS;; at = (at + 1) % SLOTS) {
        const char *other = slots[at] ? known_functions[slots[at] - 1].name : NULL;
        if (!other || (strncmp(other, name, length) == 0 && !other[length])) return &slots[at];
    }
}

static void make_index(void)
{
    for (size_t i = 0; i < known_count; i++) {
        const char *name = known_functions[i].name;
        *slot_of(name, strlen(name)) = (uint16_t)(i + 1);
        heads[head_of(name) / 8] |= 1 << head_of(name) % 8;
    }
}

/* Newer compilers of Rust mangle the allocator's functions, as in _RNvCs1a_7___rustc12___rust_alloc. */
static const char *past_rust_prefix(const char *symbol)
{
    static const char crate[] = "7___rustc";
    const char *at = text_starts_with(symbol, "_RNvC") ? strstr(symbol, crate) : NULL;
    if (!at) return symbol;
    at += strlen(crate);
    at += strspn(at, "0123456789");
    return at + (*at == '_');
}

int known_index(const char *symbol)
{
    static bool has_index;
    if (!has_index) {
        make_index();
        has_index = true;
    }
    if (symbol[0] == '_' && symbol[1] == 'R') symbol = past_rust_prefix(symbol);
    size_t head = head_of(symbol);
    if (!(heads[head / 8] >> head % 8 & 1)) return KNOWN_NONE;
    /* Link-time optimisation renames functions. Any other suffix marks a part or a changed copy. */
    size_t length = strcspn(symbol, ".");
    const char *suffix = symbol + length;
    if (*suffix && !text_starts_with(suffix, ".llvm.") && !text_starts_with(suffix, ".lto_priv.")) return KNOWN_NONE;
    return *slot_of(symbol, length) - 1;
}
