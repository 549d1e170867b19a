/* withdraw.h: takes hooks out of the loader's sight once they would hide a plugin's own functions.
 *
 * Where the program has no function of some name, the loader binds a plugin's calls to the plugin's own, or to that of
 * a library which came with it. A hook of that name would come first. So the agent looks at new modules before the
 * loader binds them. */
#ifndef HEAPWIRE_AGENT_LINUX_INTERPOSE_WITHDRAW_H
#define HEAPWIRE_AGENT_LINUX_INTERPOSE_WITHDRAW_H

#include "agent/linux/interpose/next.h"

struct optional_hooks {
    const char *const *names;
    size_t count;
    bool (*can_replace)(const char *module_path);
};

/* From now on, withdraws all of these when a module is loaded that defines one, unless they can replace its own. What
 * is bound to them stays bound. Call it once, in an agent scope. `hooks` must outlive the call. */
void withdraw_when_replaced(const struct optional_hooks *hooks);

#endif
