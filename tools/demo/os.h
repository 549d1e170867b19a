/* os.h: what the demo needs from the operating system.
 *
 * The page calls are macros, so that the game's own function is the innermost frame of their stacks.
 * OS_ALLOCATE_PAGES reserves and commits, and gives OS_NO_PAGES on failure. */
#ifndef HEAPWIRE_DEMO_OS_H
#define HEAPWIRE_DEMO_OS_H

#ifdef _WIN32

#include <windows.h>

#define OS_ALLOCATE_PAGES(size_bytes) VirtualAlloc(NULL, size_bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)
#define OS_RELEASE_PAGES(pages, size_bytes) VirtualFree(pages, 0, MEM_RELEASE)
#define OS_NO_PAGES NULL

static inline void os_sleep(unsigned duration_ms)
{
    Sleep(duration_ms);
}

#else

#include <sys/mman.h>
#include <time.h>

#define OS_ALLOCATE_PAGES(size_bytes) mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
#define OS_RELEASE_PAGES(pages, size_bytes) munmap(pages, size_bytes)
#define OS_NO_PAGES MAP_FAILED

static inline void os_sleep(unsigned duration_ms)
{
    struct timespec duration = {.tv_sec = duration_ms / 1000, .tv_nsec = duration_ms % 1000 * 1000000L};
    nanosleep(&duration, NULL);
}

#endif

#endif
