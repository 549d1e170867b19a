/* failures.h: records a failed allocation, and waits a short while for it to be sent.
 *
 * A title that fails to allocate may go straight on to __fastfail(), as Rust's do, and no hook sees that
 * instruction. */
#ifndef HEAPWIRE_AGENT_WINDOWS_SENDER_FAILURES_H
#define HEAPWIRE_AGENT_WINDOWS_SENDER_FAILURES_H

#include "agent/record/record.h"

/* As record_failure(). */
PLATFORM_COLD void failures_record(Heapwire__FailedAllocator allocator, uint64_t key, uint64_t size_bytes,
                                   const struct caller *caller);

#endif
