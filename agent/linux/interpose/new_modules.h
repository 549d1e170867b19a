/* new_modules.h: tells of each module that dlopen() has mapped, before any of its code runs.
 *
 * dlopen() cannot be hooked, but the loader calls calloc() after it has mapped the new files and before it binds them.
 * It does so for their symbol versions, so a file that has none is noticed only with the next one that has. */
#ifndef HEAPWIRE_AGENT_LINUX_INTERPOSE_NEW_MODULES_H
#define HEAPWIRE_AGENT_LINUX_INTERPOSE_NEW_MODULES_H

#include "agent/linux/interpose/next.h"
#include "agent/platform.h"

struct module_watcher {
    /* Runs in an agent scope, with the loader's lock on its list. It may be told of a module again. */
    void (*notice)(const struct dl_phdr_info *module);
    struct module_watcher *next;
};

/* The watcher must last. Fails if the loader does not tell when it is loading. */
bool new_modules_watch(struct module_watcher *watcher);

size_t new_modules_count_all(void); /* The length of the loader's list. */

extern struct module new_modules_loader; /* Empty while there is no watcher. */

PLATFORM_COLD void new_modules_look(void);

PLATFORM_INLINE void new_modules_note_calloc(const void *return_address)
{
    if (!PLATFORM_LIKELY(!module_holds(&new_modules_loader, (uintptr_t)return_address))) new_modules_look();
}

#endif
