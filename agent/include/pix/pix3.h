/* pix3.h: PIX's two memory calls, recorded by heapwire on every platform.
 *
 * They record when USE_PIX is defined. Otherwise they vanish, and the title needs no library. */
#ifndef HEAPWIRE_PIX3_H
#define HEAPWIRE_PIX3_H

#include <stddef.h>
#include <stdint.h>

/* As in windows.h, which may come before or after this header. */
typedef unsigned short USHORT;
typedef unsigned long long UINT64;

#if defined(__GNUC__)
#define HEAPWIRE_PIX_INLINE static inline __attribute__((always_inline))
#else
#define HEAPWIRE_PIX_INLINE static __forceinline
#endif

#if defined(USE_PIX) && !defined(HEAPWIRE_DISABLE)

#include <heapwire.h>

/* Other names for the same functions, so that no wrapper's frame comes between the title and its stack. */
#define PIXRecordMemoryAllocationEvent heapwire_alloc
#define PIXRecordMemoryFreeEvent heapwire_free

#else

HEAPWIRE_PIX_INLINE void PIXRecordMemoryAllocationEvent(USHORT allocatorId, void *baseAddress, size_t size,
                                                        UINT64 metadata)
{
    (void)allocatorId, (void)baseAddress, (void)size, (void)metadata;
}

HEAPWIRE_PIX_INLINE void PIXRecordMemoryFreeEvent(USHORT allocatorId, void *baseAddress, size_t size, UINT64 metadata)
{
    (void)allocatorId, (void)baseAddress, (void)size, (void)metadata;
}

#endif

#endif
