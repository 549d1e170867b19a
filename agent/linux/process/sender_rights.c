#include "agent/linux/process/sender_rights.h"

#include "agent/linux/os/proc.h"
#include "agent/linux/process/sender_thread.h"
#include "agent/platform.h"

enum { MAX_RESTRICTIONS = 64, UNIQUE_PLACE = 0 };

/* All zeros while the title's threads are alike. */
static struct {
    uint64_t generation; /* Of the thread that it was last started from. */
    struct privileges privileges;
    restriction_id restrictions[MAX_RESTRICTIONS];
    uint64_t restriction_bits; /* The places in use. */
} sender;

/* A thread inherits restrictions but not these, so it can only seem to have fewer than it has. */
static LINUX_THREAD_LOCAL uint64_t own_generation, own_restriction_bits;

static bool caller_is_alone(void)
{
    return proc_thread_count() == (sender_thread_os_id() ? 2 : 1);
}

bool sender_rights_are_callers(void)
{
    return own_generation == sender.generation;
}

bool sender_rights_allow_restart(void)
{
    if (sender_rights_are_callers() || caller_is_alone()) return true;
    struct privileges own = privileges_of_caller();
    return own_restriction_bits == sender.restriction_bits && privileges_are_within(&own, &sender.privileges);
}

/* The restriction's place, or else a free one. A restriction that finds neither counts as unique. */
static unsigned place_of(restriction_id restriction)
{
    for (unsigned place = UNIQUE_PLACE + 1; restriction != RESTRICTION_UNIQUE && place < MAX_RESTRICTIONS; place++)
        if (sender.restrictions[place] == restriction || sender.restrictions[place] == RESTRICTION_NONE) return place;
    return UNIQUE_PLACE;
}

bool sender_rights_have_restriction(restriction_id restriction)
{
    unsigned place = place_of(restriction);
    return place != UNIQUE_PLACE && sender.restrictions[place] == restriction;
}

bool sender_rights_follow_already(const struct privileges *before)
{
    struct privileges after = privileges_of_caller();
    return privileges_are_in_reach(&sender.privileges, before, &after);
}

void sender_rights_share_restriction(restriction_id restriction)
{
    if (restriction == RESTRICTION_NONE) return;
    unsigned place = place_of(restriction);
    sender.restrictions[place] = restriction;
    sender.restriction_bits |= (uint64_t)1 << place;
    own_restriction_bits |= (uint64_t)1 << place;
}

void sender_rights_adopt_callers(void)
{
    if (caller_is_alone()) {
        sender_rights_forget();
        return;
    }
    own_generation = ++sender.generation;
    sender.privileges = privileges_of_caller();
}

void sender_rights_refresh(void)
{
    if (sender.generation) sender.privileges = privileges_of_caller();
}

void sender_rights_follow_ids(const struct privileges *before)
{
    struct privileges after = privileges_of_caller();
    privileges_follow_ids(&sender.privileges, before, &after);
}

void sender_rights_forget(void)
{
    sender = (__typeof__(sender)){0};
    own_generation = own_restriction_bits = 0;
}
