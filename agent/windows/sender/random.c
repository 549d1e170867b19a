/* random.c: random bytes from the system. */
#include "agent/platform.h"
#include "agent/windows/os/nt.h"

/* RtlGenRandom(), by the name that advapi32.dll exports. BCryptGenRandom() may load DLLs, which must not happen while
 * the title's own initialise. */
BOOLEAN NTAPI SystemFunction036(void *bytes, ULONG size_bytes);

bool platform_random(void *bytes, size_t size_bytes)
{
    return SystemFunction036(bytes, (ULONG)size_bytes);
}
