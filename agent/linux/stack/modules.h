/* modules.h: which load of which module holds an address, and which modules have been unloaded.
 *
 * It never takes a lock of the loader's, which dl_iterate_phdr() would: the title may hold that in one thread while it
 * waits for another thread that allocates. It asks _dl_find_object(), or before glibc 2.35 the kernel.
 * Threads: hold the lock unless a function says otherwise. */
#ifndef HEAPWIRE_AGENT_STACK_MODULES_H
#define HEAPWIRE_AGENT_STACK_MODULES_H

#include "agent/stack/image.h"

struct module {
    uint32_t number; /* As interned, or 0 for the agent's hidden code. */
    struct image image;
    uintptr_t entry; /* The program's entry point, if it may lack an unwind table. */

    /* What tells this load from a later one at its address. */
    uintptr_t known_address;
    const void *link_map;
    uint64_t inode;
    bool is_in_maps;

    _Atomic(struct module *) next_loaded;
};

void modules_init(void); /* Without the lock, since it calls the loader. */
void modules_hide(uintptr_t begin, uintptr_t end);

/* The address must be on the caller's stack, which keeps its module loaded. *out is NULL if it is in no module.
 * Fails if memory ran out. */
bool modules_find(uintptr_t address, const struct module **out);

/* Reports and forgets each module that is gone. A quick check can take a module for another of the same layout that
 * has replaced it, so it is enough only if nothing was loaded since the unload. */
enum modules_check { MODULES_QUICK, MODULES_THOROUGH };
void modules_check(enum modules_check how, void (*unloaded)(const struct image *image));

/* These need no lock. */
const uint8_t *modules_unwind_table(uint32_t number); /* 0 is the agent's hidden code. */
bool modules_quick_check_is_cheap(void);

extern struct image modules_loader;

static inline bool modules_is_loader(uintptr_t address)
{
    return address >= modules_loader.start && address < modules_loader.end;
}

#endif
