/* generated.h: machine code made at run time, which belongs to no module and has no unwind table. */
#ifndef HEAPWIRE_TESTS_AGENT_STACK_GENERATED_H
#define HEAPWIRE_TESTS_AGENT_STACK_GENERATED_H

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* GENERATED_CALL_END is the offset of the return address. */
#if defined(__aarch64__)
/* stp x29, x30, [sp, #-16]!; blr x0; ldp x29, x30, [sp], #16; ret */
static const unsigned generated_code[] = {0xa9bf7bfd, 0xd63f0000, 0xa8c17bfd, 0xd65f03c0};
enum { GENERATED_CALL_END = 8 };
#else
static const unsigned char generated_code[] = {0x50, 0xff, 0xd7, 0x58, 0xc3}; /* push rax; call rdi; pop rax; ret */
enum { GENERATED_CALL_END = 3 };
#endif

typedef void trampoline(void (*callback)(void));

static inline trampoline *generate_trampoline(void)
{
    void *page = mmap(NULL, sizeof generated_code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED) abort();
    memcpy(page, generated_code, sizeof generated_code);
    __builtin___clear_cache(page, (char *)page + sizeof generated_code);
    if (mprotect(page, sizeof generated_code, PROT_READ | PROT_EXEC)) abort();
    return (trampoline *)page;
}

#endif
