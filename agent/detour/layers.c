#include "agent/detour/layers.h"

#include "agent/record/heap_events.h"

/* An allocator does not take more stack than this before it calls itself. A signal handler's frames can, and another
 * fiber's stack lies further off. */
enum { MAX_DEPTH_BYTES = 32 << 10, MAX_ALLOCATORS = 64 };

static struct {
    _Atomic uintptr_t start, end;
} allocators[MAX_ALLOCATORS];
static atomic_uint allocator_count;
static atomic_bool has_seen_wrapper;

/* A module that is loaded again and again takes the later places in turn. */
void layers_add_allocator(uintptr_t start, uintptr_t end)
{
    unsigned count = allocator_count;
    for (unsigned i = 0; i < count && i < MAX_ALLOCATORS; i++)
        if (allocators[i].start == start && allocators[i].end == end) return;
    unsigned place = count < MAX_ALLOCATORS ? count : MAX_ALLOCATORS / 2 + count % (MAX_ALLOCATORS / 2);
    allocators[place].end = 0;
    allocators[place].start = start;
    allocators[place].end = end;
    allocator_count = count + 1;
}

static bool is_in_an_allocator(uintptr_t address)
{
    for (unsigned i = 0; i < allocator_count && i < MAX_ALLOCATORS; i++)
        if (address >= allocators[i].start && address < allocators[i].end) return true;
    return false;
}

static void forget(struct open_call *note)
{
    struct platform_local *local = platform_local();
    if (note == &local->open_calls[LAYERS_HEAP] && local->heap_state == HEAP_IN_DETOUR) local->heap_state = HEAP_TITLE;
    note->frame = NULL;
    note->lane = NULL;
}

/* The noted call, if it is still under way. `here` is the newest call's frame, or anything below that. */
static struct thunk_frame *check(struct open_call *note, const void *here)
{
    struct thunk_frame *frame = note->frame;
    if (!frame) return NULL;
    if ((uintptr_t)frame - (uintptr_t)here - 1 < MAX_DEPTH_BYTES && frame->seal == layers_seal(frame)) return frame;
    struct lane *lane = note->lane;
    forget(note);
    if (lane) heap_events_end_resize(lane, false);
    return NULL;
}

/* Such a free has layers too, which free the same block. */
static bool is_room_being_made(struct thunk_frame *outer, uint64_t freed)
{
    if (!freed || !(outer->role->traits & TRAIT_RUNS_HANDLER) || outer->block || outer->extra == freed) return false;
    outer->extra = freed;
    return true;
}

static bool has_heap_call(uintptr_t return_address, uint64_t freed, const void *here)
{
    struct platform_local *local = platform_local();
    if (local->heap_state == HEAP_AGENT) return true;
    if (local->heap_state == HEAP_IN_DETOUR && local->open_calls[LAYERS_HEAP].frame) {
        struct thunk_frame *outer = check(&local->open_calls[LAYERS_HEAP], here);
        if (!outer || is_room_being_made(outer, freed)) return false;
        if (outer->role->traits & TRAIT_MAY_WRAP && !has_seen_wrapper) has_seen_wrapper = true;
    }
    return is_in_an_allocator(return_address);
}

bool layers_has_heap_call(uintptr_t return_address, uint64_t freed)
{
    return has_heap_call(return_address, freed, __builtin_frame_address(0));
}

static uint64_t freed_by(const struct thunk_frame *frame)
{
    enum action action = frame->role->action;
    return action == ACTION_FREE || (action == ACTION_REALLOC && !frame->size_bytes) ? frame->block : 0;
}

static bool enter_heap(struct thunk_frame *frame)
{
    struct platform_local *local = platform_local();
    const struct role *role = frame->role;
    if (has_heap_call(frame->return_address, freed_by(frame), frame)) return false;
    if (local->heap_state == HEAP_TITLE) {
        layers_note_heap(frame);
        return true;
    }
    /* The C library is not among the allocators, as other allocators use its other functions. */
    return !(role->traits & TRAIT_C_LIBRARY) || frame->return_address < role->module_start ||
           frame->return_address >= role->module_end;
}

bool layers_enter_slowly(struct thunk_frame *frame)
{
    frame->is_tracked = false;
    if (frame->role->kinds == KIND_HEAP) return enter_heap(frame);
    struct platform_local *local = platform_local();
    if (local->heap_state == HEAP_AGENT) return false;
    struct open_call *spare = NULL;
    for (struct open_call *note = local->open_calls + 1; note < local->open_calls + PLATFORM_OPEN_CALLS; note++) {
        struct thunk_frame *outer = note->allocator == frame->role->allocator ? check(note, frame) : NULL;
        if (outer) return is_room_being_made(outer, freed_by(frame));
        if (!note->frame) spare = note;
    }
    if (spare) {
        spare->allocator = frame->role->allocator;
        layers_note(frame, spare);
        atomic_signal_fence(memory_order_seq_cst);
        spare->allocator = frame->role->allocator; /* A signal handler may have used the note until it was taken. */
    }
    return true;
}

static struct open_call *note_of(const struct thunk_frame *frame)
{
    struct open_call *notes = platform_local()->open_calls;
    for (size_t i = 0; i < PLATFORM_OPEN_CALLS; i++)
        if (notes[i].frame == frame) return &notes[i];
    return NULL;
}

void layers_note_hold(const struct thunk_frame *frame)
{
    struct open_call *note = note_of(frame);
    if (note) note->lane = frame->lane;
}

bool layers_leave_slowly(const struct thunk_frame *frame)
{
    struct open_call *note = note_of(frame);
    if (note) forget(note);
    return note || !frame->is_tracked;
}

bool layers_have_shown_a_wrapper(void)
{
    return has_seen_wrapper;
}

struct thunk_frame *layers_innermost(void)
{
    struct open_call *notes = platform_local()->open_calls;
    struct thunk_frame *innermost = NULL;
    for (size_t i = 0; i < PLATFORM_OPEN_CALLS; i++)
        if (check(&notes[i], __builtin_frame_address(0)) && (!innermost || notes[i].frame < innermost))
            innermost = notes[i].frame;
    return innermost;
}
