/* intern.h: numbers the modules, code addresses and stacks, and keeps them for stack.h's readers.
 * It knows nothing of how a stack was walked.
 *
 * A stack is known by a 64-bit hash of its codes, taken from the outermost inward, so that stacks with the same
 * callers share that much of the work. Among a million nodes, the chance that any two share a hash is 1 in 37 million.
 * Every function that returns a number returns 0 if memory ran out or it could not have the lock. */
#ifndef HEAPWIRE_AGENT_STACK_INTERN_H
#define HEAPWIRE_AGENT_STACK_INTERN_H

#include "agent/stack/stack.h"
#include "agent/stack/table.h"

#define INTERN_EMPTY_HASH UINT64_C(0x243f6a8885a308d3)

enum { INTERN_NEIGHBOUR_BITS = 2, INTERN_NEIGHBOUR_MASK = (1 << INTERN_NEIGHBOUR_BITS) - 1 };
enum { INTERN_HIDDEN = 0 }; /* The code of a frame that is left out of its stack. */

/* These two need the lock, and give a new number each time. The module's path and build id are copied. */
uint32_t intern_module(struct stack_module module);
uint32_t intern_code(uint32_t module, uint64_t address);

/* The code for WIRE_CODE_TOO_DEEP or WIRE_CODE_UNWALKABLE. Takes the lock the first time. */
uint32_t intern_marker(unsigned wire_code);

/* The hash of a stack, from that of its callers and its innermost code. The calls that one function makes are mostly
 * seen together and so have codes close together. Their stacks become neighbours, in one bucket of the table. */
static inline uint64_t intern_hash(uint64_t callers_hash, uint32_t code)
{
    uint64_t mixed = (callers_hash ^ (code >> INTERN_NEIGHBOUR_BITS) * TABLE_MULTIPLIER) * UINT64_C(0xd6e8feb86659fd93);
    return code == INTERN_HIDDEN ? callers_hash : mixed ^ mixed >> 32 ^ (code & INTERN_NEIGHBOUR_MASK);
}

/* A tag, or all zeros for none. */
struct intern_tagging {
    uint64_t salt; /* Turns a stack's keys into those of its tag node. */
    struct stack_tag *tag;
};

/* Neighbours stay neighbours under a tag. */
static inline struct intern_tagging intern_tagging_of(struct stack_tag *tag)
{
    return (struct intern_tagging){tag ? tag->hash & ~(uint64_t)INTERN_NEIGHBOUR_MASK : 0, tag};
}

/* The node of a stack, given its codes and the hash up to each of them, outermost first.
 * Takes the lock if the stack is new. A stack of hidden frames alone has no node. */
uint32_t intern_stack(const uint32_t *codes, const uint64_t *hashes, size_t count,
                      const struct intern_tagging *tagging);

#endif
