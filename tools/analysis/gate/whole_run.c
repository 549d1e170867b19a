#include "tools/analysis/gate/whole_run.h"

#include <inttypes.h>

#include "proto/wire/caveats.h"
#include "proto/wire/end_cause.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"

/* A Windows exit code has 32 bits, whichever sign it came with. */
static uint64_t status_of(const Heapwire__ExitStatus *status)
{
    if (!status) return 0;
    if (status->how_case == HEAPWIRE__EXIT_STATUS__HOW_SIGNAL) return 128 + (uint64_t)status->signal;
    return status->how_case == HEAPWIRE__EXIT_STATUS__HOW_EXIT_CODE ? (uint32_t)status->exit_code : 0;
}

/* Unseen heap calls leave the other allocators and the process's own figures whole, so they count limit by limit. */
static bool lacks_only_heap_calls(const Heapwire__Session *s)
{
    size_t harmless_count = (size_t)caveat_applies(CAVEAT_BEGAN_LATE, s) + caveat_applies(CAVEAT_SAMPLED, s) +
                            caveat_applies(CAVEAT_FOLDED, s);
    return caveat_applies(CAVEAT_CALLS_UNSEEN, s) && s->n_caveats == 1 + harmless_count;
}

static char *problem_of_coverage(const Heapwire__Session *s, const char *ending)
{
    if (s->lost_event_count)
        return memory_format("is incomplete: it lost %s", format_counted(s->lost_event_count, "event").text);
    if (caveat_applies(CAVEAT_CONTINUED, s))
        return memory_format("is incomplete: it only continues session %" PRIu64 " after a broken connection",
                             s->previous_session_id);
    if (caveat_applies(CAVEAT_CONFINED, s)) return memory_format("ends before its title did (%s)", ending);
    if (caveat_applies(CAVEAT_CUT_SHORT, s))
        return memory_format("is incomplete, so events may be missing (%s)", ending);
    return memory_copy("is incomplete, as its warnings explain");
}

static char *problem_of_ending(const Heapwire__Session *s, const char *ending, struct allowances allowed)
{
    if (end_cause_of(s) == END_EXEC)
        return memory_copy("ends where its program became another by exec: check the last session of that run");
    uint64_t status = status_of(s->exit_status);
    for (size_t i = 0; i < allowed.status_count; i++)
        if (status && allowed.statuses[i] == status) return NULL;
    bool crashed = end_cause_of(s) == END_SIGNAL;
    if (!status) return crashed ? memory_copy("is of a title that crashed") : NULL;
    return memory_format("is of a title that %s (%s); if that is how it should end, add --allow-exit-status %" PRIu64,
                         crashed ? "crashed or was ended" : "failed", ending, status);
}

char *whole_run_problem(const Heapwire__Session *s, struct allowances allowed)
{
    if (s->live) return memory_copy("is still live, and so incomplete: `heapwire wait` returns once it has ended");
    char ending[END_CAUSE_TEXT_BYTES];
    end_cause_describe(ending, s);
    return s->complete || lacks_only_heap_calls(s) ? problem_of_ending(s, ending, allowed)
                                                   : problem_of_coverage(s, ending);
}
