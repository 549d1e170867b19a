#include "agent/drain.h"

#include "agent/clock.h"
#include "agent/settings.h"
#include "agent/warning.h"

/* A thread can be stopped for good inside a call. Its hold is passed over once it has lasted this long, and through
 * enough surveys to show that it was not the whole process that stood still. */
#define STUCK_NS NS_PER_S
enum { STUCK_SURVEYS = 25, REAP_ROUNDS = 64 };

static const struct slot *visible_end(const struct lane *lane, const struct chunk *chunk)
{
    bool is_last = (uintptr_t)lane->visible - (uintptr_t)chunk->slots <= sizeof chunk->slots;
    return is_last ? lane->visible : chunk->end;
}

const struct slot *drain_span(struct lane *lane)
{
    const struct slot *end = visible_end(lane, lane->read_chunk);
    while (lane->read == end && end != lane->visible) {
        struct chunk *done = lane->read_chunk;
        lane->read_chunk = done->next;
        lane->read = done->next->slots;
        buffer_give_back(done);
        end = visible_end(lane, lane->read_chunk);
    }
    return end;
}

static bool hold_counts(struct lane *lane, uint64_t hold_ticks, uint64_t now_os_ns)
{
    if (hold_ticks != lane->seen_hold_ticks) {
        lane->seen_hold_ticks = hold_ticks;
        lane->seen_hold_os_ns = now_os_ns;
        lane->seen_hold_count = 0;
    }
    return ++lane->seen_hold_count < STUCK_SURVEYS || now_os_ns - lane->seen_hold_os_ns < STUCK_NS;
}

uint64_t drain_survey(uint64_t now_ticks, uint64_t now_os_ns)
{
    uint64_t watermark = now_ticks, newest = 0;
    bool any_stuck = false, any_with_events = false, overtaken = false;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        bool stuck = false, has_events = false;
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            /* In this order: a hold ends only after its event is published. */
            uint64_t hold_ticks = atomic_load_explicit(&lane->hold_ticks, memory_order_acquire);
            lane->visible = atomic_load_explicit(&lane->cursor, memory_order_acquire);
            if (hold_ticks && !hold_counts(lane, hold_ticks, now_os_ns))
                stuck = true;
            else if (hold_ticks && hold_ticks < watermark)
                watermark = hold_ticks;
            if (drain_span(lane) == lane->read) continue;
            has_events = true;
            if (lane->read->ticks > newest) newest = lane->read->ticks;
        }
        /* Passing over a hold does no harm while no other thread has events. */
        overtaken |= (stuck && any_with_events) || (has_events && any_stuck);
        any_stuck |= stuck;
        any_with_events |= has_events;
    }
    if (overtaken)
        warning_add_notice(KIND_ALL, "a thread of the title stood still inside realloc, munmap or the like for over a "
                                     "second, so that call may be missing or out of order");
    /* An event from the future was stamped on a core whose counter runs ahead of this one's. As it cannot be
     * sent, it soon is the first of its lane. */
    if (newest > clock_ticks()) clock_distrust(newest);
    return watermark;
}

static const struct slot *first_not_before(const struct slot *begin, const struct slot *end, uint64_t ticks)
{
    if (begin == end || end[-1].ticks < ticks) return end;
    while (begin < end) {
        const struct slot *middle = begin + (end - begin) / 2;
        if (middle->ticks < ticks)
            begin = middle + 1;
        else
            end = middle;
    }
    return begin;
}

static bool fits(uint64_t before_ticks, size_t max_slots)
{
    size_t count = 0;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            const struct chunk *chunk = lane->read_chunk;
            for (const struct slot *begin = lane->read;; chunk = chunk->next, begin = chunk->slots) {
                const struct slot *end = visible_end(lane, chunk), *stop = first_not_before(begin, end, before_ticks);
                count += (size_t)(stop - begin);
                if (count > max_slots) return false;
                if (stop != end || end == lane->visible) break;
            }
        }
    }
    return true;
}

uint64_t drain_cut(uint64_t from_ticks, uint64_t to_ticks, size_t max_slots)
{
    while (to_ticks - from_ticks > 1 && !fits(to_ticks, max_slots)) to_ticks = from_ticks + (to_ticks - from_ticks) / 2;
    return to_ticks;
}

void drain_discard(uint64_t before_ticks)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            lane->visible = atomic_load_explicit(&lane->cursor, memory_order_acquire);
            while (drain_span(lane) != lane->read && lane->read->ticks < before_ticks)
                lane->read += 1 + lane->read->more;
        }
    }
    buffer_let_threads_on();
}

static bool is_drained(const struct thread *thread)
{
    for (const struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested))
        if (lane->read != atomic_load(&lane->cursor)) return false;
    return !thread->in_capture || thread->sent_name_version == atomic_load(&thread->name_version);
}

/* The OS is asked, because a thread goes on freeing after the last of its destructors. Young threads are asked about
 * most often, as those are the ones that come in numbers. */
void drain_reap_threads(void)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        if (atomic_load(&thread->state) != THREAD_LIVE || !is_drained(thread)) continue;
        unsigned age = ++thread->age_rounds;
        if ((age & (age - 1)) && age % REAP_ROUNDS) continue;
        if (!platform_thread_has_ended(&thread->os) || !is_drained(thread)) continue;
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            lane->busy = false;
            atomic_store(&lane->hold_ticks, 0);
        }
        thread->age_rounds = 0;
        thread->in_capture = false;
        atomic_store(&thread->state, THREAD_SPARE);
    }
}
