/* family.h: the title's size beside that of the processes which it started. The collector tells a launcher from a
 * title by it. Each port provides this. */
#ifndef HEAPWIRE_AGENT_FAMILY_H
#define HEAPWIRE_AGENT_FAMILY_H

#include <stdint.h>

/* What the OS will not say is 0. */
struct family {
    uint64_t peak_resident_bytes;
    uint64_t child_peak_resident_bytes; /* Of the largest descendant, ended or not. */
    uint32_t running_child_count;
};

/* For the sender's thread. It may look through other processes, so call it only for a title that has started some. */
struct family platform_family(void);

#endif
