/* heapwire.h: tells the heapwire memory profiler about a title's own allocators, frames and moments. For C and C++.
 *
 * Any thread may call these at any time. None uses the title's allocator or changes errno, except heapwire_start().
 * While no capture runs they record nothing and cost next to nothing. Define HEAPWIRE_DISABLE to compile them away:
 * their arguments are then not evaluated, and the title needs no library. */
#ifndef HEAPWIRE_H
#define HEAPWIRE_H

#include <stddef.h>
#include <stdint.h>

/* The version of this header. The number is for #if: that of 1.2.3 is 10203. */
#define HEAPWIRE_VERSION_MAJOR 0
#define HEAPWIRE_VERSION_MINOR 1
#define HEAPWIRE_VERSION_PATCH 0
#define HEAPWIRE_VERSION_NUMBER (HEAPWIRE_VERSION_MAJOR * 10000 + HEAPWIRE_VERSION_MINOR * 100 + HEAPWIRE_VERSION_PATCH)

#ifndef HEAPWIRE_DISABLE

#ifndef HEAPWIRE_API
#if defined(__GNUC__) && !defined(_WIN32)
#define HEAPWIRE_API __attribute__((visibility("default")))
#else
#define HEAPWIRE_API
#endif
#endif

/* The memory is never read, so GCC need not warn that it is uninitialised. */
#if defined(__GNUC__) && !defined(__clang__) && __GNUC__ >= 11
#define HEAPWIRE_ADDRESS_ONLY __attribute__((access(none, 2)))
#else
#define HEAPWIRE_ADDRESS_ONLY
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Records an allocation. `allocator` is any number that the title chooses. `address` need not be memory, and may be 0.
 * `user_data` is shown with the allocation. */
HEAPWIRE_API HEAPWIRE_ADDRESS_ONLY void heapwire_alloc(uint16_t allocator, const void *address, size_t size,
                                                       uint64_t user_data);

/* Frees every live byte of that allocator in [address, address + size): part of a block, a block, or many. With size 0,
 * frees what is left of the newest allocation made at that address. */
HEAPWIRE_API HEAPWIRE_ADDRESS_ONLY void heapwire_free(uint16_t allocator, const void *address, size_t size,
                                                      uint64_t user_data);

/* Frees all that is live in that allocator, as when an arena is reset. */
HEAPWIRE_API void heapwire_free_all(uint16_t allocator);

/* Records that the allocator had no room for `size` bytes. It changes no total. */
HEAPWIRE_API void heapwire_alloc_failed(uint16_t allocator, size_t size);

/* Names what this thread allocates for, from any allocator, until the matching pop. Tags nest, up to 64 pushes deep,
 * and a '/' in a name nests too. The first 1,024 bytes are copied. NULL or "" leaves the tag as it is, and still needs
 * its pop. Tags are kept while no capture runs. */
HEAPWIRE_API void heapwire_push_tag(const char *name);
HEAPWIRE_API void heapwire_pop_tag(void);

/* Names an allocator, in this capture and all later ones. The first 255 bytes are copied. */
HEAPWIRE_API void heapwire_name_allocator(uint16_t allocator, const char *name);

/* Records a moment that queries can name as mark:NAME. The first 4,096 bytes are copied. */
HEAPWIRE_API void heapwire_mark(const char *name);

/* Starts frame 0, 1, 2, ... of the session. */
HEAPWIRE_API void heapwire_frame(void);

/* Takes a snapshot of which blocks can be reached and of what is resident, and returns once it is taken. The title's
 * other threads stand still meanwhile. */
HEAPWIRE_API void heapwire_snapshot(void);

/* Starts the agent where there are no environment variables to do it. `settings` ends with NULL, and holds what the
 * environment would, such as "HEAPWIRE_COLLECTOR=10.0.0.5:7719" or "HEAPWIRE_OUTPUT=game.hwr". What it leaves out is
 * taken from the environment.
 *
 * Returns 0 if the agent runs, whether or not the collector can be reached yet. If it was running already, nothing
 * changes. Returns -1, with a line on stderr, if a setting is wrong or no collector or file is named. */
HEAPWIRE_API int heapwire_start(const char *const *settings);

#ifdef __cplusplus
}
#endif

#else

/* sizeof keeps a variable that is only passed to these from counting as unused. */
#define heapwire_alloc(allocator, address, size, user_data)                                                            \
    ((void)sizeof(allocator), (void)sizeof(address), (void)sizeof(size), (void)sizeof(user_data))
#define heapwire_free(allocator, address, size, user_data) heapwire_alloc(allocator, address, size, user_data)
#define heapwire_free_all(allocator) ((void)sizeof(allocator))
#define heapwire_alloc_failed(allocator, size) ((void)sizeof(allocator), (void)sizeof(size))
#define heapwire_push_tag(name) ((void)sizeof(name))
#define heapwire_pop_tag() ((void)0)
#define heapwire_name_allocator(allocator, name) ((void)sizeof(allocator), (void)sizeof(name))
#define heapwire_mark(name) ((void)sizeof(name))
#define heapwire_frame() ((void)0)
#define heapwire_snapshot() ((void)0)
#define heapwire_start(...) heapwire_disabled_start(sizeof(__VA_ARGS__))

static inline int heapwire_disabled_start(size_t unused)
{
    (void)unused;
    return 0;
}

#endif

#endif
