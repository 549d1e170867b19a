#include "agent/windows/hooks/patches.h"

#include "agent/base/warning.h"
#include "agent/detour/finder.h"
#include "agent/detour/layers.h"
#include "agent/send/questions.h"
#include "agent/windows/code/code_module.h"
#include "agent/windows/code/code_pages.h"
#include "agent/windows/hooks/endings.h"
#include "agent/windows/hooks/exceptions.h"
#include "agent/windows/hooks/hooks.h"
#include "agent/windows/hooks/unpaired.h"
#include "agent/windows/os/agent_scope.h"
#include "agent/windows/os/facts.h"
#include "agent/windows/os/pe.h"
#include "agent/windows/sender/substitute.h"
#include "agent/windows/snapshot/encoded.h"
#include "agent/windows/snapshot/heaps.h"
#include "agent/windows/stack/loads.h"

extern IMAGE_DOS_HEADER __ImageBase;

#define QUESTIONS_DELAY_NS (100 * NS_PER_MS)

static SRWLOCK lock = SRWLOCK_INIT;
static atomic_bool is_searching;
static uint64_t prepared_os_ns; /* With a collector that takes questions, or 0. */
static bool is_attached;
static bool is_at_startup; /* The agent's DllMain is running, as one of those that the program imports. */

static const char *describe_late_patch(const struct platform_code *module, const char *cause)
{
    return detour_keep_text(
        "the first calls of an allocator may be missing",
        "the first calls of the allocator in %.200s may be missing, because it had started before %s", module->path,
        cause);
}

/* A capture that began late says as much of all blocks. Those from before the agent leave a session complete. */
static void tell_if_late(const struct platform_code *module)
{
    if (is_at_startup) {
        if (loader_has_started((const void *)module->start))
            warning_add_notice(KIND_HEAP | KIND_CUSTOM, describe_late_patch(module, "the agent: use heapwire-run"));
    } else if (record_wants(KIND_HEAP | KIND_CUSTOM) && !record_free_sizes) {
        const char *cause = module->is_executable
                                ? "the collector could say where its functions are"
                                : "the collector could say where its functions are: give HEAPWIRE_COLLECTOR as an IP "
                                  "address, or use heapwire-run";
        if (!module->is_executable || !substitute_is_before_entry_point())
            warning_add_unseen_calls(describe_late_patch(module, cause));
    }
}

static void examine(const struct loaded *module, bool is_new)
{
    if (pe_export(module->base, AGENT_EXPORT)) return;
    struct platform_code code = code_module_describe(module);
    code.is_malloc_reported = hooks_are_in_runtime(module);
    code.is_of_system |= code.is_malloc_reported;
    code.is_new = is_new;
    unsigned change_count = code_pages_change_count();
    finder_examine(&code);
    if (!is_new && change_count != code_pages_change_count()) tell_if_late(&code);
}

static void examine_old(const struct loaded *module)
{
    examine(module, false);
}

static void examine_all(void)
{
    loads_each(examine_old);
    if (finder_has_other_malloc()) facts_note_other_malloc();
}

/* A load that has waited for prepare() can get here just before the sender takes the title's questions. */
static void examine_new(const struct loaded *module)
{
    while (!platform_local()->is_agent && !questions_are_taken() &&
           platform_now_ns() - prepared_os_ns < QUESTIONS_DELAY_NS)
        platform_yield();
    examine(module, true);
}

static void on_load(const struct loaded *module)
{
    struct agent_scope scope = agent_scope_enter();
    nt_lock(&lock);
    loads_add(module);
    unpaired_add_module(module);
    if (!nt_is_exiting()) {
        hooks_set_in_runtime(module, true);
        hooks_set_in_imports(module);
        if (is_searching) examine_new(module);
    }
    nt_unlock(&lock);
    agent_scope_leave(scope);
}

static void on_unload(const struct loaded *module)
{
    nt_lock(&lock);
    hooks_forget_runtime(module);
    loads_remove(module);
    code_pages_forget(module->base);
    nt_unlock(&lock);
}

static bool prepare(const char *hooks)
{
    nt_lock(&lock);
    finder_begin(hooks, is_attached);
    examine_all();
    bool are_hooks_set = finder_end(is_attached ? HOOKS_MISSING_FAILS : HOOKS_MISSING_WARNS);
    prepared_os_ns = questions_are_taken() ? platform_now_ns() : 0;
    nt_unlock(&lock);
    return are_hooks_set;
}

static void ask_again(void)
{
    nt_lock(&lock);
    examine_all();
    nt_unlock(&lock);
}

static void set_in_old_runtime(const struct loaded *module)
{
    hooks_set_in_runtime(module, false);
}

static void set_hooks(void)
{
    loader_each(loads_add);
    loader_each(unpaired_add_module);
    layers_add_allocator((uintptr_t)&__ImageBase, (uintptr_t)&__ImageBase + pe_size_bytes((uint8_t *)&__ImageBase));
    endings_watch();
    hooks_set_in_system();
    exceptions_watch();
    heaps_init();
    encoded_init();
    loader_each(set_in_old_runtime);
    loader_each(hooks_set_in_imports);
}

void patches_begin(struct sender_setup *setup)
{
    static bool has_hooks;
    setup->prepare = prepare;
    setup->ask_again = ask_again;
    setup->report = finder_report;
    if (!has_hooks && !loader_watch(on_load, on_unload))
        warning_add_unseen_calls("the allocators of the DLLs that the title loads later are not recorded, because the "
                                 "loader refused to report them");
    nt_lock(&lock);
    if (!has_hooks) set_hooks();
    has_hooks = true;
    is_searching = true;
    is_attached = setup->is_attached;
    is_at_startup = !setup->late && setup->settings->kinds;
    if (!is_attached) examine_all();
    nt_unlock(&lock);
}

/* The program's own code waits for the sender, so only the constructors of its DLLs are a reason to connect here. */
void patches_ask_at_startup(const struct settings *settings)
{
    if (is_at_startup && (settings->hooks[0] || finder_has_questions_about_libraries()))
        substitute_connect_at_startup();
    is_at_startup = false;
}

void patches_end(void)
{
    is_searching = false;
}
