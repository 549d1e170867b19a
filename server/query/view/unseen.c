#include "server/query/view/unseen.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/path.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/estimate/estimate.h"
#include "server/query/view/names.h"

enum {
    SHOWN_FRAMES = 8,
    SEARCHED_FRAMES = 32,
    /* Private memory is to be this many times what is explained, and at least this much, before the heap is doubted. */
    LEAST_FACTOR = 16,
    LEAST_MAPPED_BYTES = 2 << 20,
    LEAST_UNSEEN_BYTES = 4 << 20,
    /* The most that an event costs in the agent's buffer and in the allocator's headers. */
    EVENT_BYTES = 96,
};

static int walk_from(struct view *v, uint64_t stack, struct stack_walk *out, struct heapwire_error *err)
{
    TRY(view_need_names(v, err));
    if (stack >= v->names->nodes.count) return store_damaged(v->store, err, "a stack is missing");
    *out = stack_walk_at(v->names, (uint32_t)stack);
    return 0;
}

/* Such as "drop (game.c:12) < main (game.c:40)". The text lasts as long as the view. */
static int spell_stack(struct view *v, uint64_t stack, const char **out, struct heapwire_error *err)
{
    struct stack_walk walk;
    TRY(walk_from(v, stack, &walk, err));
    *out = "an unknown function";
    uint32_t index;
    for (int count = 0; count < SHOWN_FRAMES && stack_walk_next(&walk, &index); count++) {
        const struct stack_frame *f = &v->names->frames.items[index];
        char scratch[STACK_FRAME_NAME_BYTES];
        const char *text =
            arena_printf(&v->arena, "%s%s%s", count ? *out : "", count ? " < " : "", stack_frame_name(f, scratch));
        if (text && f->line)
            text = arena_printf(&v->arena, "%s (%s:%" PRIu32 ")", text, path_file_name(f->file), f->line);
        if (!text) return error_no_memory(err);
        *out = text;
        if (f->name && strcmp(f->name, "main") == 0) break;
    }
    return 0;
}

bool unseen_has_mismatches(const struct view *v)
{
    return v->facts.evidence.unmatched_heap_free_count || v->facts.evidence.superseded_heap_count;
}

int unseen_warn_of_mismatches(struct view *v, struct heapwire_error *err)
{
    const struct evidence *e = &v->facts.evidence;
    const char *stack;
    if (e->unmatched_heap_free_count) {
        TRY(spell_stack(v, e->unmatched_heap_free_stack, &stack, err));
        TRY(view_warn(
            v, err, "heap calls get past the hooks, or a block was freed twice: %" PRIu64 " %s no allocation, %sin %s",
            e->unmatched_heap_free_count, e->unmatched_heap_free_count == 1 ? "free matches" : "frees match",
            e->unmatched_heap_free_count == 1 ? "" : "the first ", stack));
    }
    if (!e->superseded_heap_count) return 0;
    TRY(spell_stack(v, e->superseded_heap_stack, &stack, err));
    return view_warn(v, err,
                     "heap calls get past the hooks: %" PRIu64
                     " live %s superseded by newer allocations and counted as "
                     "freed then, because %s not seen; %s made in %s",
                     e->superseded_heap_count, e->superseded_heap_count == 1 ? "block was" : "blocks were",
                     e->superseded_heap_count == 1 ? "its free was" : "their frees were",
                     e->superseded_heap_count == 1 ? "it was" : "the first was", stack);
}

int unseen_warn_of_hooked(struct view *v, const struct hooked_mismatches *h, struct heapwire_error *err)
{
    const char *stack;
    if (h->unmatched_free_count) {
        bool is_one = h->unmatched_free_count == 1;
        TRY(spell_stack(v, h->unmatched_free_stack, &stack, err));
        TRY(view_warn(v, err,
                      "the hooks of custom:%" PRIu64 " miss calls, or a block was freed twice: %" PRIu64
                      " %s no allocation, %sin %s; check the argument numbers in --hook (`this` is 1), and hook the "
                      "allocator's other functions that make blocks",
                      h->key, h->unmatched_free_count, is_one ? "free matches" : "frees match",
                      is_one ? "" : "the first ", stack));
    }
    if (!h->superseded_count) return 0;
    bool is_one = h->superseded_count == 1;
    TRY(spell_stack(v, h->superseded_stack, &stack, err));
    return view_warn(v, err,
                     "the hooks of custom:%" PRIu64 " miss calls: %" PRIu64
                     " live %s superseded by newer allocations and counted as freed then; %s made in %s; check the "
                     "argument numbers in --hook (`this` is 1), and hook the allocator's other functions that free "
                     "blocks, such as a reset with --hook %" PRIu64 ":free_all:FUNCTION",
                     h->key, h->superseded_count, is_one ? "range was" : "ranges were",
                     is_one ? "it was" : "the first was", stack, h->key);
}

uint64_t unseen_highest_peak(const struct view *v, const struct allocator *a)
{
    struct noise noise = noise_of_bytes(sampling_interval(&v->facts.sampling, a->kind), a->peak_variance);
    return add_capped(a->peak_bytes, noise_threshold(noise, (struct noise){0}, 1));
}

bool unseen_has_too_little_heap(const struct view *v)
{
    uint64_t grown_bytes = v->facts.evidence.private_growth_bytes;
    if (v->facts.began_late || !(v->session.kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP) ||
        grown_bytes < LEAST_MAPPED_BYTES)
        return false;
    uint64_t event_count = v->session.event_count;
    /* Blocks that were not sampled have their headers too. */
    if (v->session.sample_bytes && v->allocators.count)
        event_count = add_capped(event_count, v->allocators.items[ALLOCATOR_HEAP].totals.count);
    uint64_t explained_bytes = min_u64(event_count, UINT32_MAX) * EVENT_BYTES;
    for (const struct allocator *a = v->allocators.items; a < array_end(&v->allocators); a++) {
        /* Another allocator may keep far more than its blocks need. If it has made none, it is not the one in use. */
        uint64_t peak_bytes = unseen_highest_peak(v, a);
        if (a->kind == ALLOCATOR_HEAP && peak_bytes && v->facts.evidence.has_other_malloc) return false;
        if (a->kind == ALLOCATOR_HEAP || a->kind == ALLOCATOR_CUSTOM)
            explained_bytes = add_capped(explained_bytes, peak_bytes);
    }
    return grown_bytes / LEAST_FACTOR > explained_bytes;
}

/* PoolAlloc hands out blocks, while AllocTexture only names what it wants for itself. An arena may be a place in a
 * game. */
static bool is_allocator_name(const char *name, bool is_innermost)
{
    if (text_find_any_case(name, "malloc") || strstr(name, "operator new")) return true;
    const char *arena = text_find_any_case(name, "arena");
    if (arena && (is_innermost || arena == name || strncasecmp(arena, "arena::", strlen("arena::")) == 0)) return true;
    for (const char *at = name; (at = text_find_any_case(at, "alloc"));) {
        at += strlen("alloc");
        if (strncasecmp(at, "ate", 3) == 0) at += 3;
        if (!isalpha((unsigned char)*at) && *at != '_' && *at != ':') return true;
    }
    return false;
}

/* A title may well map memory for itself, such as for a texture, and then nothing is missing. Only the names of the
 * functions tell that from an allocator, so a caller without a name may be one. */
static int is_allocator_stack(struct view *v, uint64_t stack, bool *out, struct heapwire_error *err)
{
    struct stack_walk walk;
    TRY(walk_from(v, stack, &walk, err));
    *out = false;
    uint32_t index;
    for (int count = 0; !*out && count < SEARCHED_FRAMES && stack_walk_next(&walk, &index); count++) {
        const char *name = v->names->frames.items[index].name;
        *out = name ? is_allocator_name(name, count == 0) : count == 0;
    }
    return 0;
}

int unseen_look_for_allocator(struct view *v, bool *found, struct heapwire_error *err)
{
    *found = false;
    if (!unseen_has_too_little_heap(v)) return 0;
    const struct allocator *allocators = v->allocators.items;
    uint64_t grown_bytes = v->facts.evidence.private_growth_bytes, stack = 0;
    uint64_t paged_bytes =
        add_capped(allocators[ALLOCATOR_VIRTUAL].peak_bytes, allocators[ALLOCATOR_MAPPED].peak_bytes);
    /* Hardly any code but an allocator moves the break, whatever its name. */
    uint64_t break_bytes;
    bool is_folded = window_is_folded(&v->facts.window);
    TRY(store_select_number(v->store, is_folded ? STMT_SUM_FOLDED_BREAK_BYTES : STMT_SUM_BREAK_BYTES, &break_bytes, err,
                            NO_VALUES));
    paged_bytes -= min_u64(paged_bytes, break_bytes);
    const char *mapper = NULL;
    if (paged_bytes >= grown_bytes / 2) {
        if (allocators[ALLOCATOR_VIRTUAL].peak_bytes < allocators[ALLOCATOR_MAPPED].peak_bytes) return 0;
        TRY(store_select_number(v->store,
                                is_folded ? STMT_FIND_LARGEST_FOLDED_VIRTUAL_STACK : STMT_FIND_LARGEST_VIRTUAL_STACK,
                                &stack, err, NO_VALUES));
        TRY(is_allocator_stack(v, stack, found, err));
        if (*found) TRY(spell_stack(v, stack, &mapper, err));
    } else {
        /* Only with all else ruled out is it sbrk() or a direct system call. */
        *found = (v->session.kinds & HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL) && v->facts.evidence.static_bytes &&
                 grown_bytes > add_capped(v->facts.evidence.static_bytes, LEAST_UNSEEN_BYTES);
    }
    if (!*found) return 0;
    char heap[UNITS_TEXT_BYTES], grown[UNITS_TEXT_BYTES];
    return view_warn(
        v, err,
        "the recorded heap is not the title's: it peaks at %s%s while private memory grew by %s, so the title "
        "seems to have an allocator of its own, whose blocks are not recorded (name its functions with "
        "--hook, or report its blocks with heapwire_alloc)%s%s",
        v->session.sample_bytes ? "~" : "", units_format_size(heap, allocators[ALLOCATOR_HEAP].peak_bytes),
        units_format_size(grown, grown_bytes), mapper ? "; its pages count under virtual, from " : "",
        mapper ? mapper : "");
}
