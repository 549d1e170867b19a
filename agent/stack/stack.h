/* stack.h: walks the calling thread's stack and interns it, so that an event carries one number.
 *
 * Nothing here uses the title's allocator or changes errno. Modules, code addresses, tags and nodes are numbered from 1
 * as heapwire.proto's Definitions numbers them, and last as long as the process: each capture sends them all again. */
#ifndef HEAPWIRE_AGENT_STACK_STACK_H
#define HEAPWIRE_AGENT_STACK_STACK_H

#include "agent/platform.h"

/* Call once, before anything else here. A deeper stack keeps its innermost max_depth frames, hidden ones included.
 * It calls dlsym(), which may allocate. */
void stack_init(unsigned max_depth);

/* What one thread remembers of its earlier walks. It may pass to a new thread when its own has ended. */
struct stack_cache;
struct stack_cache *stack_cache_create(void); /* NULL if memory ran out. */

/* What a thread allocates for. The caller makes it, with a number of 0, and keeps it for ever. */
struct stack_tag {
    struct stack_tag *parent;
    uint64_t hash;           /* Well mixed, and different for each tag. */
    _Atomic uint32_t number; /* Given when a capture first uses it, or one nested in it. */
};

/* Later captures give a tag node below the stack's innermost, or with NULL that innermost again. The tag is folded into
 * the keys by which stacks are found anyway, so it costs them nothing. As for stack_capture(), keep signal handlers
 * out. */
void stack_set_tag(struct stack_cache *cache, struct stack_tag *tag);

/* The stack of the function that called a hook, given as its registers will be when the hook returns. The caller keeps
 * a signal handler from entering again with the same cache. Returns the innermost node.
 *
 * A new stack can't be added when memory has run out, or by a signal handler that interrupted the adding of another. It
 * then comes out as WIRE_CODE_UNWALKABLE alone, perhaps without its tag. The result is 0 only if memory ran out in
 * stack_init(). */
uint32_t stack_capture(struct stack_cache *cache, uintptr_t return_address, uintptr_t stack_pointer,
                       uintptr_t frame_pointer);

/* Whether a capture has ever come out without its tag. */
bool stack_has_lost_a_tag(void);

/* Call before and after the title unloads a library, since other code may come to have its addresses. Other unloads
 * are noticed from the loader's own allocations, so also call the pair when heap calls begin to be captured again. */
void stack_unload_begin(void);
void stack_unload_end(void);
void stack_check_for_unloads(void); /* For an allocation of the loader's whose stack is not taken. */

/* For pthread_atfork(). Without them, a child must call nothing here. They never block. */
void stack_fork_prepare(void);
void stack_fork_parent(void);
void stack_fork_child(void);

/* Reading the definitions, from any thread and without a lock. */
struct stack_counts {
    uint32_t modules, codes, tags, nodes;
};
/* A copy of an ELF module's symbol table, as in heapwire.proto's ModuleLoad. */
struct stack_symbols {
    uint8_t *entries, *names;
    size_t entries_bytes, names_bytes;
    bool only_exports;
    uint8_t *file; /* Or NULL. */
    size_t file_bytes;
};
struct stack_module {
    const char *path;
    const uint8_t *build_id;
    size_t build_id_bytes;
    uint64_t load_address;
    uint64_t inode;                      /* Or 0. */
    const struct stack_symbols *symbols; /* Or NULL. */
};
struct stack_code {
    uint32_t module;
    uint64_t address;
};
struct stack_node {
    uint32_t parent; /* Its number, or 0. */
    uint32_t code;   /* Of a tag node: STACK_TAG_BIT plus the tag's number. */
};
#define STACK_TAG_BIT UINT32_C(0x80000000)

/* Covers every stack that stack_capture() has returned, and all that those refer to. */
struct stack_counts stack_defined(void);
struct stack_module stack_module_at(uint32_t number);
struct stack_code stack_code_at(uint32_t number);
const struct stack_tag *stack_tag_at(uint32_t number);
struct stack_node stack_node_at(uint32_t number);

#endif
