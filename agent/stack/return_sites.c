#include "agent/stack/return_sites.h"

#include "agent/stack/intern.h"
#include "agent/stack/lock.h"
#include "proto/wire/wire.h"

struct table return_sites_table = TABLE_EMPTY(return_sites_table);
_Alignas(64) _Atomic uint64_t return_sites_state;

static uintptr_t fiber_start;
static bool has_sites_in_no_module; /* That were found so since sites were last forgotten. */

void return_sites_init(void)
{
    platform_modules_init();
    fiber_start = platform_fiber_start();
}

static void void_remembered_walks(void)
{
    return_sites_state += RETURN_SITES_UNLOADS_MASK + 1;
}

static void forget_module(uintptr_t start, uintptr_t end)
{
    table_forget_range(&return_sites_table, start + 1, end);
    void_remembered_walks();
}

void return_sites_check(enum platform_check how)
{
    if (!lock_acquire()) return;
    platform_modules_check(how, forget_module);
    /* A module may be about to take the place of generated code. */
    if (has_sites_in_no_module) void_remembered_walks();
    has_sites_in_no_module = false;
    lock_release();
}

/* This rule has no operands, so it has room to say when it was made. */
static uint32_t current_no_module_rule(void)
{
    return RULE_NO_MODULE | (uint32_t)(return_sites_state >> 32) << RULE_KIND_BITS;
}

static struct return_site look_up(uintptr_t return_address)
{
    uint64_t value = table_get(&return_sites_table, return_address);
    return (struct return_site){(uint32_t)value, (uint32_t)(value >> 32)};
}

static bool is_current(struct return_site site)
{
    return site.rule && (rule_kind(site.rule) != RULE_NO_MODULE || site.rule == current_no_module_rule());
}

static uint32_t find_rule(const struct platform_module *module, uintptr_t address, struct cfi *scratch)
{
    if (address == fiber_start) return RULE_OUTERMOST;
    if (platform_find_cfi(scratch, module->unwind_table, address)) return rule_from_cfi(scratch);
    /* The loader's entry point, which runs the libraries' constructors, has no unwind table. Nor has the program's,
     * if it was linked with an old glibc for aarch64. */
    enum { ENTRY_CODE_BYTES = 64 };
    return platform_is_loader(address) || address - module->entry < ENTRY_CODE_BYTES ? RULE_OUTERMOST : RULE_UNWALKABLE;
}

static struct return_site add(uintptr_t return_address, struct cfi *scratch)
{
    static const struct return_site failed;
    struct return_site site = look_up(return_address);
    if (is_current(site)) return site;
    /* No call comes before the start of a context, and the byte before it belongs to another function. */
    uintptr_t address = return_address == fiber_start ? return_address : return_address - 1;
    struct platform_module module;
    enum platform_lookup found = platform_find_module(address, &module);
    if (found == PLATFORM_OUT_OF_MEMORY) return failed;

    bool is_signal_return = platform_is_signal_return(return_address);
    if (found == PLATFORM_IN_NO_MODULE &&
        is_signal_return) { /* As under QEMU, which has no vDSO to keep that code in. */
        site = (struct return_site){RULE_SIGNAL_RETURN, intern_code(0, address)};
        if (!site.code) return failed;
    } else if (found == PLATFORM_IN_NO_MODULE) {
        has_sites_in_no_module = true;
        site = (struct return_site){current_no_module_rule(), site.rule ? site.code : intern_code(0, address)};
        if (!site.code) return failed;
    } else {
        site = (struct return_site){is_signal_return ? RULE_SIGNAL_RETURN : find_rule(&module, address, scratch),
                                    INTERN_HIDDEN};
        if (module.number) site.code = intern_code(module.number, address - module.load_bias);
        if (module.number && !site.code) return failed;
    }
    return table_put(&return_sites_table, return_address, site.rule | (uint64_t)site.code << 32) ? site : failed;
}

struct return_site return_sites_resolve(uintptr_t return_address, struct cfi *scratch)
{
    /* Fiber libraries end a stack with a return address of 0. Other tiny values would read as the markers. */
    if (return_address == 0) return (struct return_site){RULE_OUTERMOST, INTERN_HIDDEN};
    if (return_address - 1 <= WIRE_CODE_UNWALKABLE) return (struct return_site){RULE_UNWALKABLE, INTERN_HIDDEN};
    struct return_site site = look_up(return_address);
    if (is_current(site)) return site;
    if (!lock_acquire()) return (struct return_site){0};
    site = add(return_address, scratch);
    lock_release();
    return site;
}

bool return_sites_end_marker(struct return_site last, bool is_at_depth_limit, uint32_t *code)
{
    *code = INTERN_HIDDEN;
    if (rule_kind(last.rule) == RULE_OUTERMOST) return true;
    bool is_truncated = is_at_depth_limit && rule_kind(last.rule) < RULE_OUTERMOST;
    *code = intern_marker(is_truncated ? WIRE_CODE_TOO_DEEP : WIRE_CODE_UNWALKABLE);
    return *code != 0;
}
