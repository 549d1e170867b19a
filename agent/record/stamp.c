#include "agent/record/stamp.h"

struct stamp_claim stamp_claim;

void stamp_renew_claim(const struct lane *lane)
{
    uintptr_t claim = atomic_load(&stamp_claim.lane), offer = (uintptr_t)lane;
    if (claim == offer)
        atomic_compare_exchange_strong(&stamp_claim.lane, &claim, offer + STAMP_HELD);
    else if (!claim)
        atomic_compare_exchange_strong(&stamp_claim.lane, &claim, offer);
}
