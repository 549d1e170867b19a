#include "agent/send/drain.h"

#include "agent/base/clock.h"
#include "agent/base/settings.h"
#include "agent/base/warning.h"
#include "agent/record/threads.h"
#include "agent/send/definitions.h"
#include "agent/send/encode.h"
#include "proto/base/search.h"

/* A thread can be stopped for good inside a call. Its hold is passed over once it has lasted this long, and through
 * enough rounds to show that it was not the whole process that stood still. */
#define STUCK_NS NS_PER_S
enum { STUCK_ROUNDS = 25, REAP_ROUNDS = 64 };

static bool hold_counts(struct lane *lane, uint64_t hold_ticks, uint64_t now_os_ns)
{
    if (hold_ticks != lane->seen_hold_ticks) {
        lane->seen_hold_ticks = hold_ticks;
        lane->seen_hold_os_ns = now_os_ns;
        lane->seen_hold_count = 0;
    }
    return ++lane->seen_hold_count < STUCK_ROUNDS || now_os_ns - lane->seen_hold_os_ns < STUCK_NS;
}

uint64_t drain_find_watermark(struct clock_reading now)
{
    uint64_t watermark = now.ticks, newest = 0;
    bool any_stuck = false, any_with_events = false, overtaken = false;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        bool stuck = false, has_events = false;
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            /* In this order: a hold ends only after its event is published. */
            uint64_t hold_ticks = atomic_load_explicit(&lane->hold_ticks, memory_order_acquire);
            lane->visible = atomic_load_explicit(&lane->cursor, memory_order_acquire);
            if (hold_ticks && !hold_counts(lane, hold_ticks, now.os_ns))
                stuck = true;
            else if (hold_ticks && hold_ticks < watermark)
                watermark = hold_ticks;
            if (buffer_next_span(lane) == lane->read) continue;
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
    size_t at;
    SEARCH(at, end - begin, begin[at].ticks < ticks);
    return begin + at;
}

static bool fits_in_a_message(uint64_t before_ticks)
{
    size_t count = 0;
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            const struct lane_chunk *chunk = lane->read_chunk;
            for (const struct slot *begin = lane->read;; chunk = chunk->next, begin = chunk->slots) {
                const struct slot *end = buffer_visible_end(lane, chunk),
                                  *stop = first_not_before(begin, end, before_ticks);
                count += (size_t)(stop - begin);
                if (count > ENCODE_SLOTS) return false;
                if (stop != end || end == lane->visible) break;
            }
        }
    }
    return true;
}

/* A time in (from_ticks, to_ticks], before which no more than a message's worth is visible, if there is such a time. */
static uint64_t end_of_message(uint64_t from_ticks, uint64_t to_ticks)
{
    while (to_ticks - from_ticks > 1 && !fits_in_a_message(to_ticks))
        to_ticks = from_ticks + (to_ticks - from_ticks) / 2;
    return to_ticks;
}

/* Merges the thread's lanes by time. Returns false if the message, which has *slot_count slots so far, is full. */
static bool drain_thread(struct thread *thread, uint64_t before_ticks, size_t *slot_count)
{
    for (;;) {
        struct lane *oldest = NULL;
        const struct slot *end = NULL;
        bool interleaved = false;
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            const struct slot *lane_end = buffer_next_span(lane);
            if (lane->read == lane_end || lane->read->ticks >= before_ticks) continue;
            interleaved = oldest != NULL;
            if (oldest && oldest->read->ticks <= lane->read->ticks) continue;
            oldest = lane;
            end = lane_end;
        }
        if (!oldest) return true;
        if (*slot_count + CHUNK_SLOTS > ENCODE_MAX_SLOTS) return false;
        const struct slot *begin = oldest->read;
        encode_span(oldest, interleaved ? begin + 1 : end);
        *slot_count += (size_t)(oldest->read - begin);
    }
}

/* Returns false if it had to leave some of the events from before that time. */
static bool drain_threads(uint64_t before_ticks)
{
    size_t slot_count = 0;
    bool is_whole = true;
    for (struct thread *thread = threads_first(); thread && is_whole; thread = thread->next) {
        size_t earlier_count = slot_count;
        is_whole = drain_thread(thread, before_ticks, &slot_count);
        if (slot_count == earlier_count) continue; /* Its record may be passing to a new thread. */
        encode_end_run(thread->id);
        if (!thread->in_capture) thread->sent_name_version = 0;
        thread->in_capture = true;
    }
    return is_whole;
}

bool drain_events(struct timeline *line, struct clock_reading now, uint64_t until_ticks)
{
    uint64_t watermark = drain_find_watermark(now);
    if (watermark > until_ticks) watermark = until_ticks;
    if (watermark < line->anchor_ticks) return false;
    uint64_t end_ticks = end_of_message(line->anchor_ticks, watermark);

    timeline_aim(line, now);
    encode_begin(line, end_ticks);
    bool is_whole = drain_threads(end_ticks);
    /* Only a broken clock stamps so many events alike. Those that are left go into the next message. */
    if (!is_whole) clock_distrust(now.ticks);
    timeline_advance(line, end_ticks);
    buffer_let_threads_on();

    definitions_send();
    encode_send();
    return !is_whole || end_ticks < watermark;
}

void drain_discard(void)
{
    for (struct thread *thread = threads_first(); thread; thread = thread->next) {
        for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested)) {
            lane->visible = atomic_load_explicit(&lane->cursor, memory_order_acquire);
            while (buffer_next_span(lane) != lane->read) lane->read += 1 + lane->read->more;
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
