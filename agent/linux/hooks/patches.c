#include "agent/linux/hooks/patches.h"

#include <errno.h>
#include <string.h>
#include <sys/auxv.h>

#include "agent/base/clock.h"
#include "agent/base/warning.h"
#include "agent/detour/finder.h"
#include "agent/detour/layers.h"
#include "agent/linux/hooks/entry_hooks.h"
#include "agent/linux/hooks/go_exit.h"
#include "agent/linux/interpose/new_modules.h"
#include "agent/linux/interpose/sanitizer.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/facts.h"
#include "agent/linux/os/proc.h"
#include "agent/linux/process/process.h"

/* What the title's calls reach. It is looked up ahead, as the sender must not wait for a dlopen() to end. */
static struct {
    bool are_hooks_in_front, is_own_malloc, is_own_mmap;
    uintptr_t malloc, mmap;
    struct next next; /* Before any patch. */
} reached;

static bool is_attached;
static atomic_bool has_examined_all, are_modules_unrun;

static void notice_static_agent(const char *name, uintptr_t address, size_t size_bytes)
{
    (void)size_bytes;
    if (address && strcmp(name, "heapwire_alloc") == 0)
        warning_add_notice(KIND_ALL,
                           "the title's calls of heapwire.h are not recorded, because they go to its own copy of "
                           "libheapwire.a: link libheapwire.so instead, or use heapwire run");
}

static void notice_blind_spots(const struct code_module *module, bool is_elsewhere)
{
    if (is_attached && !module->code.is_of_system) platform_each_symbol(&module->code, notice_static_agent);
    if (is_elsewhere && (code_module_imports(module, "mmap") || code_module_imports(module, "mmap64")))
        warning_add_notice(KIND_VIRTUAL,
                           "the virtual memory calls of a library that was opened with dlmopen are not recorded");
    if (!platform_quick_check_is_cheap() && code_module_imports(module, "dlmopen"))
        warning_add_notice(KIND_ALL, "a library that is opened with dlmopen would not be recorded, because that needs "
                                     "glibc 2.35 or later");
}

static void examine(const struct dl_phdr_info *listed, bool is_new)
{
    struct code_module module;
    code_module_describe(listed, &module);
    struct platform_code *code = &module.code;
    if (code->start == next_own_module.begin || code->start == platform_loader_start ||
        code->start == getauxval(AT_SYSINFO_EHDR))
        return;
    bool is_elsewhere = new_modules_is_elsewhere(listed), is_first_c_library = code->is_c_library && !is_elsewhere;
    code->is_new = is_new;
    code->is_malloc_reported = sanitizer_tells_of_blocks();
    code->has_hooks_in_front = is_first_c_library && reached.are_hooks_in_front;
    if (!finder_examine(code)) return;
    if (is_first_c_library) entry_hooks_patch(&module, reached.are_hooks_in_front);
    if (!reached.is_own_mmap && reached.mmap - code->start < code->end - code->start && !code->is_c_library)
        entry_hooks_patch_tcmalloc(&module);
    go_exit_patch(&module);
    notice_blind_spots(&module, is_elsewhere);
}

/* Our malloc goes past the patch on the next one, unless a thread can choose an arena, which only the patch notes. */
static void *way_to(void *function, bool *has_arenas)
{
    const struct detour *detour = finder_detour((uintptr_t)function);
    const struct role *role = detour ? detour->role : NULL;
    if (!role || role->kinds != KIND_HEAP) return function;
    *has_arenas |= (role->traits & TRAIT_THREAD_ARENA) != 0;
    return *has_arenas ? function : (void *)detour->original;
}

static void choose_ways(void)
{
    if (sanitizer_is_present()) return;
    bool has_arenas = false;
#define CHOOSE_WAY(name) next_table.name = (__typeof__(next_table.name))way_to((void *)reached.next.name, &has_arenas);
    NEXT_HEAP_FUNCTIONS(CHOOSE_WAY)
#undef CHOOSE_WAY
    if (has_arenas) next_hooked_heap_kind = 0;
}

static void examine_old(const struct dl_phdr_info *module)
{
    examine(module, are_modules_unrun);
}

static void examine_new(const struct dl_phdr_info *module)
{
    if (has_examined_all && process_is_recording()) examine(module, true);
}

static void notice_unseen_calls(void)
{
    if (!reached.is_own_malloc && !finder_detour(reached.malloc))
        warning_add_unseen_calls(
            "heap calls are not recorded, because the title has a malloc of its own that the agent "
            "could not patch: report its blocks with heapwire_alloc");
    if (!reached.is_own_mmap && !entry_hooks_cover(reached.mmap))
        warning_add_notice(KIND_VIRTUAL,
                           "virtual memory calls are not recorded, because the title's calls reach an mmap "
                           "that the agent could not get in front of");
}

void patches_note_silent_sanitizer(void)
{
    if (!is_attached) notice_unseen_calls();
}

static void examine_all(void)
{
    new_modules_each(examine_old);
    choose_ways();
    has_examined_all = true;
    if (finder_has_other_malloc()) facts_note_other_malloc();
    if (!sanitizer_is_present() || (is_attached && !sanitizer_tells_of_blocks())) notice_unseen_calls();
}

/* A child must not be left with a closed function, nor with the loader's lock, by a thread that it does not have. */
static atomic_uint is_patching, fork_count;

static void wait_while(atomic_uint *word)
{
    uint64_t deadline_ns = platform_now_ns() + 2 * NS_PER_S;
    for (unsigned seen; (seen = *word) && platform_now_ns() < deadline_ns;) platform_wait(word, seen, NS_PER_MS);
}

static void before_fork(void)
{
    fork_count++;
    if (!is_patching) return;
    fork_count--;
    wait_while(&is_patching);
    fork_count++;
}

static void after_fork_in_parent(void)
{
    fork_count--;
}

static void after_fork_in_child(void)
{
    fork_count = is_patching = 0;
}

void patches_mind_forks(void)
{
    static bool is_minding;
    if (!is_minding) is_minding = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

static int call_locked(struct dl_phdr_info *first, size_t info_bytes, void *work)
{
    (void)first, (void)info_bytes;
    ((void (*)(void))work)();
    return 1;
}

static void with_modules_held(void (*work)(void))
{
    is_patching = true;
    wait_while(&fork_count);
    next_list_modules(call_locked, (void *)work);
    is_patching = false;
    platform_wake(&is_patching);
}

static const char *wanted_hooks;
static bool are_hooks_set = true;

static void prepare_locked(void)
{
    finder_begin(wanted_hooks, is_attached);
    examine_all();
    are_hooks_set = finder_end(is_attached                    ? HOOKS_MISSING_FAILS
                               : process_settings()->children ? HOOKS_MISSING_IS_USUAL
                                                              : HOOKS_MISSING_WARNS);
}

static bool prepare(const char *hooks)
{
    wanted_hooks = hooks;
    if (!has_examined_all || finder_has_questions(hooks)) with_modules_held(prepare_locked);
    return are_hooks_set;
}

static void ask_again(void)
{
    if (!finder_has_questions(wanted_hooks)) return;
    patches_mind_forks();
    with_modules_held(examine_all);
}

static void look_ahead(void)
{
    reached.are_hooks_in_front = next_hook_is_first("sysv_signal"); /* No allocator or sanitizer has one. */
    reached.is_own_malloc = reached.are_hooks_in_front && next_hook_is_first("malloc");
    reached.is_own_mmap = reached.are_hooks_in_front && next_hook_is_first("mmap");
    reached.malloc = next_first_definition("malloc");
    reached.mmap = next_first_definition("mmap");
    reached.next = next_table;
    layers_add_allocator(next_own_module.begin, next_own_module.begin + next_own_module.size_bytes);
    if (next_allocator_module.size_bytes)
        layers_add_allocator(next_allocator_module.begin,
                             next_allocator_module.begin + next_allocator_module.size_bytes);
}

void patches_begin(struct sender_setup *setup)
{
    static struct module_watcher watcher = {.notice = examine_new, .wants_every_module = true};
    setup->prepare = prepare;
    setup->ask_again = ask_again;
    setup->report = finder_report;
    if (setup->forked) return;
    has_examined_all = false;
    is_attached = setup->is_attached;
    if (!reached.next.malloc) look_ahead();
    new_modules_watch(&watcher);
    if (setup->late) patches_mind_forks();
    are_modules_unrun = !setup->late && proc_thread_count() <= 1;
    if (!is_attached) with_modules_held(examine_all);
    are_modules_unrun = false;
}

void platform_loader_allocates(void)
{
    new_modules_look();
}

/* Every library calls this profiler's hook, if there is one, just before its constructors. Those can use an allocator
 * that none of our other hooks stands in front of. */
LINUX_EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
    if (!program_invocation_name[0] || sanitizer_is_starting()) return; /* The C library has yet to start. */
    platform_prepare();
    if (!process_is_recording()) return;
    if (process_settings()->hooks[0] || finder_has_questions_about_libraries()) platform_launch();
    new_modules_look_anyway();
}
