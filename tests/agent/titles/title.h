/* title.h: what the agent's test titles share.
 * Tests find a title's blocks by their sizes, which the C library's own never have. */
#ifndef HEAPWIRE_TESTS_AGENT_TITLES_TITLE_H
#define HEAPWIRE_TESTS_AGENT_TITLES_TITLE_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/agent/titles/scenes.h"

#define KEEP_FRAME __attribute__((noinline))
#define REQUIRE(condition)                                                                                             \
    ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), _exit(99)))

/* Keeps the compiler from removing an allocation, or making it a tail call. */
static inline __attribute__((always_inline)) void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static inline __attribute__((always_inline)) void churn(size_t size_bytes, long count)
{
    for (long i = 0; i < count; i++) free(keep(malloc(size_bytes)));
    keep(NULL);
}

static inline pthread_t start_thread(void *(*run)(void *), void *argument)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, run, argument) == 0);
    return thread;
}

#endif
