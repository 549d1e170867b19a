#include "agent/linux/lineage.h"

#include "agent/linux/linux.h"
#include "agent/linux/sender_thread.h"

enum { MAX_MARKS = 64, UNIQUE_PLACE = 0 };

/* All zeros while the title's threads are alike. */
static struct {
    uint64_t generation; /* Of the thread that it was last started from. */
    struct privileges privileges;
    lineage_mark marks[MAX_MARKS];
    uint64_t mark_bits; /* The places in use. */
} sender;

/* A thread inherits restrictions but not these, so it can only seem to have fewer than it has. */
static LINUX_THREAD_LOCAL uint64_t own_generation, own_mark_bits;

static bool caller_is_alone(void)
{
    return linux_thread_count() == (sender_thread_os_id() ? 2 : 1);
}

bool lineage_is_callers(void)
{
    return own_generation == sender.generation;
}

bool lineage_admits_caller(void)
{
    if (lineage_is_callers() || caller_is_alone()) return true;
    struct privileges own = privileges_of_caller();
    return own_mark_bits == sender.mark_bits && privileges_are_within(&own, &sender.privileges);
}

/* The mark's place, or else a free one. A mark that finds neither counts as unique. */
static unsigned place_of(lineage_mark mark)
{
    for (unsigned place = UNIQUE_PLACE + 1; mark != MARK_UNIQUE && place < MAX_MARKS; place++)
        if (sender.marks[place] == mark || sender.marks[place] == MARK_NONE) return place;
    return UNIQUE_PLACE;
}

bool lineage_has_mark(lineage_mark mark)
{
    unsigned place = place_of(mark);
    return place != UNIQUE_PLACE && sender.marks[place] == mark;
}

bool lineage_covers(const struct privileges *before)
{
    struct privileges after = privileges_of_caller();
    return privileges_are_in_reach(&sender.privileges, before, &after);
}

void lineage_mark_caller(lineage_mark mark)
{
    if (mark == MARK_NONE) return;
    unsigned place = place_of(mark);
    sender.marks[place] = mark;
    sender.mark_bits |= (uint64_t)1 << place;
    own_mark_bits |= (uint64_t)1 << place;
}

void lineage_adopt_caller(void)
{
    if (caller_is_alone()) {
        lineage_forget();
        return;
    }
    own_generation = ++sender.generation;
    sender.privileges = privileges_of_caller();
}

void lineage_refresh(void)
{
    if (sender.generation) sender.privileges = privileges_of_caller();
}

void lineage_follow_ids(const struct privileges *before)
{
    struct privileges after = privileges_of_caller();
    privileges_follow_ids(&sender.privileges, before, &after);
}

void lineage_forget(void)
{
    sender = (__typeof__(sender)){0};
    own_generation = own_mark_bits = 0;
}
