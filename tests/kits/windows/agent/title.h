/* title.h: what the Windows agent's test titles share.
 * Tests find a title's blocks by sizes over 7000, which the system's own never have, and smaller ones by function. */
#ifndef HEAPWIRE_TESTS_KITS_WINDOWS_AGENT_TITLE_H
#define HEAPWIRE_TESTS_KITS_WINDOWS_AGENT_TITLE_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/agent/titles/scenes.h"

#define KEEP_FRAME __attribute__((noinline))
#define REQUIRE(condition) ((condition) ? (void)0 : (printf("%s:%d: %s\n", __FILE__, __LINE__, #condition), exit(99)))

/* The function of that name in a DLL, as a pointer of the same type. */
#define LOOK_UP(library, name) ((__typeof__(&name))(void *)GetProcAddress(library, #name))

/* Keeps the compiler from removing an allocation. */
static inline __attribute__((always_inline)) void *keep(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

static inline __attribute__((always_inline)) void churn(size_t size_bytes, long count)
{
    for (long i = 0; i < count; i++) free(keep(malloc(size_bytes)));
}

static inline HANDLE start_thread(LPTHREAD_START_ROUTINE run, void *argument)
{
    HANDLE thread = CreateThread(NULL, 0, run, argument, 0, NULL);
    REQUIRE(thread);
    return thread;
}

static inline void join(HANDLE thread)
{
    REQUIRE(WaitForSingleObject(thread, INFINITE) == WAIT_OBJECT_0 && CloseHandle(thread));
}

static inline HMODULE load(const char *name)
{
    HMODULE library = LoadLibraryA(name);
    REQUIRE(library);
    return library;
}

/* Tells the test how far the title has come, and waits for its line. */
static inline void await_test(void)
{
    DWORD count;
    char byte;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), "ready\n", 6, &count, NULL);
    ReadFile(GetStdHandle(STD_INPUT_HANDLE), &byte, 1, &count, NULL);
}

#endif
