#include "agent/linux/process/process.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/base/warning.h"
#include "agent/linux/confine/needs.h"
#include "agent/linux/confine/unread_filter.h"
#include "agent/linux/io/connection.h"
#include "agent/linux/io/output.h"
#include "agent/linux/io/socket.h"
#include "agent/linux/io/stderr.h"
#include "agent/linux/os/agent_scope.h"
#include "agent/linux/os/facts.h"
#include "agent/linux/os/filters.h"
#include "agent/linux/os/token.h"
#include "agent/linux/process/descendants.h"
#include "agent/linux/process/exit_waiter.h"
#include "agent/linux/process/sender_thread.h"
#include "agent/linux/process/signals.h"
#include "agent/linux/process/variant.h"
#include "agent/linux/snapshot/emulator.h"
#include "agent/linux/snapshot/waiter.h"
#include "agent/record/record.h"
#include "agent/send/attached.h"
#include "agent/send/link.h"

/* Until this has passed after a goodbye that may not be the last, the process is taken to be ending. */
#define EXIT_GRACE_NS (100 * NS_PER_MS)

static struct settings settings;
static char run_name[sizeof settings.name]; /* Before a child's program is added to it. */
static char root_pid_variable[48], name_variable[sizeof "HEAPWIRE_NAME=" + sizeof run_name];
static char output_variable[sizeof "HEAPWIRE_OUTPUT=" + sizeof settings.output];

static atomic_bool prepared, configured, recording, launched, exit_handler_ran, destructors_ran;
static bool takes_root_role;
static struct attachment *attachment; /* While the settings are those of a launcher that has attached. */

/* A page that a child with a copy of the memory sees as zeros. */
static struct {
    atomic_uint kinds;
    bool is_set;
} * unforked;

const struct settings *process_settings(void)
{
    return configured ? &settings : NULL;
}

bool process_is_recording(void)
{
    return recording && platform_is_own_process();
}

void process_stop_recording(void)
{
    recording = false;
    record_switch(0);
    signals_release_all();
}

static void forget_parents_threads(void)
{
    record_switch(0);
    filters_forget_calls();
    sender_thread_forget();
    socket_forget();
}

bool process_settle_into_child(void)
{
    if (!recording || platform_is_own_process()) return true;
    if (!unforked || unforked->is_set) return false;
    recording = false;
    forget_parents_threads();
    return true;
}

void process_count_children(int change)
{
    if (!recording || settings.children) return;
    sender_count_unrecorded_children(change);
    descendants_note_child();
}

static void do_chores(void)
{
    sender_thread_follow();
    descendants_watch();
    if (!attachment) return;
    attached_watch();
    if (exit_waiter_is_only_sender_left()) sender_stop();
}

static bool children_may_record(void)
{
    return settings.children || settings.only[0];
}

static void name_as_child(void)
{
    if (!settings.only[0])
        snprintf(settings.name, sizeof settings.name, "%.3800s/%.255s", run_name, facts_program_name());
}

/* A forked child runs other libraries' handlers before ours, or none at all, and must not record in them. */
static void hide_capture_from_children(void)
{
    size_t page_bytes = (size_t)getpagesize();
    if (!unforked) unforked = platform_map(page_bytes);
    if (!unforked) return;
    syscall(SYS_madvise, unforked, page_bytes, MADV_WIPEONFORK);
    unforked->is_set = true;
    record_kinds = &unforked->kinds;
}

static void begin_recording(bool late)
{
    static bool can_walk;
    hide_capture_from_children();
    if (!can_walk) stack_init(settings.stack_depth);
    can_walk = true;
    emulator_look_for();
    struct sender_setup setup = {&settings, variant_kinds, .late = late, .between_rounds = do_chores,
                                 .is_attached = attachment != NULL};
    variant_begin(&setup);
    recording = true;
    signals_catch_all(variant_kinds == KIND_ALL && !attachment);
    sender_init(setup);
}

/* Returns false if a setting is wrong. */
static bool configure(const char *const *given)
{
    stderr_note_file();
    facts_read();
    token_take(facts_environment());
    variant_configure(facts_environment());
    if (!settings_read(&settings, given, facts_environment())) return false;
    if (!settings_have_target(&settings)) return true;
    output_prepare(&settings);
    configured = true;

    takes_root_role = !settings.root_pid && !given;
    bool is_root = !settings.root_pid || settings.root_pid == (uint64_t)getpid();
    snprintf(run_name, sizeof run_name, "%s", settings.name[0] ? settings.name : facts_program_name());
    bool records = settings.only[0] ? facts_program_is(settings.only) : is_root || settings.children;
    connection_note_home_network(settings_find(facts_environment(), "HEAPWIRE_NETWORK"));
    connection_inherit(records ? &settings : NULL);
    if (records) {
        if (!is_root) name_as_child();
        if (!settings.token[0]) token_read(settings.token);
        begin_recording(given != NULL);
    }
    return true;
}

static bool is_loaded_to_attach(void)
{
    char name[16] = "";
    syscall(SYS_prctl, PR_GET_NAME, name);
    return strcmp(name, ATTACH_THREAD_NAME) == 0;
}

void platform_prepare(void)
{
    if (atomic_load_explicit(&prepared, memory_order_relaxed)) return;
    if (!variant_is_ready() || unread_filter_is_present()) {
        record_switch(0);
        return;
    }
    if (atomic_exchange(&prepared, true)) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    record_switch(0);
    if (!variant_defers() && settings_name_target(facts_environment()) && !is_loaded_to_attach()) configure(NULL);
    agent_scope_leave(&scope);
}

/* Tells later images and children which process came first, and its name. setenv() would leave a block of ours in the
 * title's heap, for the title's next setenv() to free. */
static void export_root_role(void)
{
    size_t count = 0, kept = 0;
    while (environ && environ[count]) count++;
    char **variables = platform_map((count + 3) * sizeof *variables);
    if (!variables) return;
    snprintf(root_pid_variable, sizeof root_pid_variable, "HEAPWIRE_ROOT_PID=%d", getpid());
    snprintf(name_variable, sizeof name_variable, "HEAPWIRE_NAME=%s", run_name);
    snprintf(output_variable, sizeof output_variable, "HEAPWIRE_OUTPUT=%s", settings.output);
    for (size_t i = 0; i < count; i++) {
        const char *const one[] = {environ[i], NULL};
        if (settings.output[0] && settings_find(one, "HEAPWIRE_OUTPUT"))
            variables[kept++] = output_variable; /* They may start in another folder. */
        else if (!settings_find(one, "HEAPWIRE_ROOT_PID") && !settings_find(one, "HEAPWIRE_NAME"))
            variables[kept++] = environ[i];
    }
    variables[kept++] = root_pid_variable;
    if (!settings.only[0] || settings.name[0]) variables[kept] = name_variable;
    environ = variables;
    variant_configure(facts_environment());
}

/* Call it in an agent scope. */
static void start_sender(void)
{
    bool has_locked = sender_thread_lock(true);
    const char *failure = recording ? sender_thread_start() : NULL;
    if (failure) {
        process_stop_recording();
        WARN("not recording: cannot start a thread: ", failure);
    }
    exit_waiter_start();
    if (has_locked) sender_thread_unlock();
}

static void before_fork(void)
{
    stack_fork_prepare();
}

static void after_fork_in_parent(void)
{
    stack_fork_parent();
    process_count_children(1);
}

/* One that does not record is left so that a launcher can attach to it. */
static void after_fork_in_child(void)
{
    struct agent_scope scope;
    agent_scope_enter(&scope);
    forget_parents_threads();
    threads_forget_all();
    link_forget();
    stack_fork_child();
    recording = recording && children_may_record() && !needs_bar_agent();
    if (recording) {
        hide_capture_from_children();
        facts_read();
        name_as_child();
        struct sender_setup setup = {&settings, variant_kinds, .late = true, .forked = true,
                                     .between_rounds = do_chores};
        variant_begin(&setup);
        sender_init(setup);
        exit_waiter_watch_main_thread();
        start_sender();
    } else if (attachment) {
        signals_release_all();
        attachment->state = ATTACH_NONE;
        attachment = NULL;
        configured = false;
    }
    agent_scope_leave(&scope);
}

static bool can_finish(void)
{
    if (process_is_recording()) platform_launch();
    return process_is_recording();
}

void process_finish_exit(int status)
{
    if (!can_finish()) return;
    waiter_at_exit(&CALLER);
    sender_finish(ENDING_EXIT, status & 0xff);
}

/* Handlers run newest first, and one of them runs all destructors. A handler that the loader's constructors registered
 * comes after that one. Any other has to register again from a destructor, if destructors are run at all. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    exit_handler_ran = true;
    if (!can_finish()) return;
    if (destructors_ran) waiter_in_exit_handler(&CALLER);
    sender_finish(ENDING_EXIT, status & 0xff);
    if (!destructors_ran) sender_resume(EXIT_GRACE_NS);
}

__attribute__((destructor)) static void at_unload(void)
{
    destructors_ran = true;
    if (!exit_handler_ran) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    on_exit(at_exit, NULL);
    agent_scope_leave(&scope);
}

static void watch_endings(void)
{
    static bool is_watching;
    if (is_watching) return;
    is_watching = true;
    on_exit(at_exit, NULL);
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
    variant_launch();
}

void platform_launch(void)
{
    platform_prepare();
    if (!configured || !platform_is_own_process() || atomic_exchange(&launched, true)) return;
    struct agent_scope scope;
    agent_scope_enter(&scope);
    if (takes_root_role) export_root_role();
    if (recording) {
        variant_before_sender();
        start_sender();
    }
    if (recording) watch_endings();
    agent_scope_leave(&scope);
    if (recording) sender_await_start();
}

static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;

int platform_start(const char *const *given)
{
    static const char *const none[] = {NULL};
    struct agent_scope scope;
    agent_scope_enter(&scope);
    pthread_mutex_lock(&start_lock);
    if (!configured && needs_bar_agent())
        WARN("not recording: the title's seccomp filter forbids system calls that the agent makes");
    else if (!configured && configure(given ? given : none) && !configured)
        WARN("not recording: heapwire_start needs HEAPWIRE_COLLECTOR=HOST:PORT or HEAPWIRE_OUTPUT=FILE");
    pthread_mutex_unlock(&start_lock);
    agent_scope_leave(&scope);
    platform_launch();
    return configured ? 0 : -1;
}

static void end_attachment(bool has_had_sender)
{
    socket_close();
    process_stop_recording();
    attachment = NULL;
    configured = launched = false;
    attached_end(has_had_sender);
}

void process_detach(void)
{
    if (attachment) end_attachment(true);
}

static bool start_attached(const struct attach_request *request)
{
    sender_thread_collect();
    facts_read();
    connection_start_over(request->socket);
    if (!attached_read_settings(request, &settings)) return false;
    output_prepare(&settings);
    if (needs_bar_agent()) {
        WARN("the title's seccomp filter forbids system calls that the agent makes");
        return false;
    }
    configured = launched = true;
    begin_recording(true);
    variant_before_sender();
    watch_endings();
    start_sender();
    return recording;
}

/* A process that only passes the settings on to its children needs them as much as one that records. */
enum attach_result process_attach(struct attachment *shared, const struct attach_request *request)
{
    platform_prepare();
    struct agent_scope scope;
    agent_scope_enter(&scope);
    pthread_mutex_lock(&start_lock);
    bool has_own = configured && !attachment && (recording || children_may_record());
    enum attach_result result = attached_begin(shared, request, has_own ? &settings : NULL);
    if (result == ATTACH_BEGUN) {
        attachment = shared;
        if (!start_attached(request)) end_attachment(false);
    }
    pthread_mutex_unlock(&start_lock);
    agent_scope_leave(&scope);
    return result;
}

__attribute__((constructor)) static void at_load(void)
{
    if (QUIET_SYSCALL(SYS_gettid) == QUIET_SYSCALL(SYS_getpid)) exit_waiter_watch_main_thread();
    platform_launch();
}
