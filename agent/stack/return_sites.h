/* return_sites.h: what is known of each return address: its interned code and its unwind rule.
 * All threads share it, and take the lock only for an address that is new. */
#ifndef HEAPWIRE_AGENT_STACK_RETURN_SITES_H
#define HEAPWIRE_AGENT_STACK_RETURN_SITES_H

#include "agent/platform.h"
#include "agent/stack/rule.h"
#include "agent/stack/table.h"

struct return_site {
    uint32_t rule; /* 0 if memory ran out. */
    uint32_t code;
};

extern PLATFORM_HIDDEN struct table return_sites_table;

/* Its upper half counts the times that sites were forgotten, which makes every remembered walk void. Its lower half
 * counts the unloads under way. */
extern PLATFORM_HIDDEN _Atomic uint64_t return_sites_state;
#define RETURN_SITES_UNLOADS_MASK UINT64_C(0xffffffff)

void return_sites_init(void);

/* Forgets the sites whose code has been unloaded. Takes the lock. */
void return_sites_check(enum platform_check how);

struct return_site return_sites_resolve(uintptr_t return_address, struct cfi *scratch);

/* The address must be on the caller's stack. For an instruction that a signal interrupted, give its address plus 1. */
static inline struct return_site return_sites_get(uintptr_t return_address, struct cfi *scratch)
{
    uint64_t value = table_get(&return_sites_table, return_address);
    struct return_site site = {(uint32_t)value, (uint32_t)(value >> 32)};
    return value && rule_kind(site.rule) != RULE_NO_MODULE ? site : return_sites_resolve(return_address, scratch);
}

/* The code that goes outside a stack's last site: the marker that says why it is the last, or INTERN_HIDDEN if the
 * stack is whole. Fails if memory ran out. */
bool return_sites_end_marker(struct return_site last, bool is_at_depth_limit, uint32_t *code);

#endif
