/* The agent's life in a process: whether it records, starting the sender, forks, and exit. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/linux/gate.h"
#include "agent/linux/handover.h"
#include "agent/linux/linux.h"
#include "agent/linux/sender_thread.h"
#include "agent/linux/socket.h"
#include "agent/linux/unread_filter.h"
#include "agent/record.h"
#include "agent/sender.h"
#include "agent/warning.h"

/* Until this has passed after a goodbye that may not be the last, the process is taken to be ending. */
#define EXIT_GRACE_NS (100 * NS_PER_MS)

extern void *__libc_stack_end;

static struct settings settings;
static char run_name[sizeof settings.name]; /* Before a child's program is added to it. */
static char root_pid_variable[48], name_variable[sizeof "HEAPWIRE_NAME=" + sizeof run_name];

static atomic_bool prepared, configured, recording, launched, exit_handler_ran, destructors_ran;
static bool takes_root_role;

/* A page that a child with a copy of the memory sees as zeros. */
static struct {
    atomic_uint kinds;
    bool is_set;
} * unforked;

const struct settings *linux_settings(void)
{
    return configured ? &settings : NULL;
}

bool linux_is_recording(void)
{
    return recording && platform_is_own_process();
}

void linux_stop_recording(void)
{
    recording = false;
    record_switch(0);
    linux_unguard_signals();
}

static void forget_parents_threads(void)
{
    record_switch(0);
    gate_forget_calls();
    sender_thread_forget();
    socket_forget();
}

bool linux_settle_into_child(void)
{
    if (!recording || platform_is_own_process()) return true;
    if (!unforked || unforked->is_set) return false;
    recording = false;
    forget_parents_threads();
    return true;
}

void linux_count_children(int change)
{
    if (!recording || settings.children) return;
    sender_count_unrecorded_children(change);
    linux_note_unrecorded_child();
}

static void do_chores(void)
{
    sender_thread_follow();
    linux_watch_family();
}

const char **linux_first_environment(void)
{
    uintptr_t *argument_count = __libc_stack_end;
    return (const char **)argument_count + 1 + *argument_count + 1;
}

/* The first hooked call can come before the C library has set `environ`. A set-user-ID title must not let its caller
 * choose where its addresses are sent. */
const char *const *linux_environment(void)
{
    if (getauxval(AT_SECURE)) return NULL;
    if (environ || program_invocation_name[0]) return (const char *const *)environ;
    return linux_first_environment();
}

static bool children_may_record(void)
{
    return settings.children || settings.only[0];
}

static void name_as_child(void)
{
    if (!settings.only[0])
        snprintf(settings.name, sizeof settings.name, "%.3800s/%.255s", run_name, linux_program_name());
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
    hide_capture_from_children();
    stack_init(settings.stack_depth);
    linux_variant_begin(&settings);
    recording = true;
    linux_guard_signals();
    sender_init((struct sender_setup){&settings, linux_variant_kinds, .late = late, .between_rounds = do_chores});
}

/* Returns false if a setting is wrong. */
static bool configure(const char *const *given)
{
    linux_note_process();
    handover_take(linux_environment());
    linux_variant_configure(linux_environment());
    if (!settings_read(&settings, given, linux_environment())) return false;
    if (!settings.collector[0]) return true;
    configured = true;

    takes_root_role = !settings.root_pid && !given;
    bool is_root = !settings.root_pid || settings.root_pid == (uint64_t)getpid();
    snprintf(run_name, sizeof run_name, "%s", settings.name[0] ? settings.name : linux_program_name());
    bool records = settings.only[0] ? linux_program_is(settings.only) : is_root || settings.children;
    linux_note_home_network(settings_find(linux_environment(), "HEAPWIRE_NETWORK"));
    linux_inherit_connection(records ? &settings : NULL);
    if (records) {
        if (!is_root) name_as_child();
        if (!settings.token[0]) handover_read_token(settings.token);
        begin_recording(given != NULL);
    }
    return true;
}

void platform_prepare(void)
{
    if (atomic_load_explicit(&prepared, memory_order_relaxed)) return;
    if (!linux_variant_is_ready() || unread_filter_is_present()) {
        record_switch(0);
        return;
    }
    if (atomic_exchange(&prepared, true)) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    record_switch(0);
    if (!linux_variant_defers() && settings_find(linux_environment(), "HEAPWIRE_COLLECTOR")) configure(NULL);
    linux_errand_end(&errand);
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
    for (size_t i = 0; i < count; i++) {
        const char *const one[] = {environ[i], NULL};
        if (!settings_find(one, "HEAPWIRE_ROOT_PID") && !settings_find(one, "HEAPWIRE_NAME"))
            variables[kept++] = environ[i];
    }
    variables[kept++] = root_pid_variable;
    if (!settings.only[0] || settings.name[0]) variables[kept] = name_variable;
    environ = variables;
    linux_variant_configure(linux_environment());
}

/* Call it in an errand. */
static void start_sender(void)
{
    bool has_locked = sender_thread_lock(true);
    const char *failure = recording ? sender_thread_start() : NULL;
    if (failure) {
        linux_stop_recording();
        WARN("not recording: cannot start a thread: ", failure);
    }
    linux_start_keeper();
    if (has_locked) sender_thread_unlock();
}

static void before_fork(void)
{
    if (recording && children_may_record()) stack_fork_prepare();
}

static void after_fork_in_parent(void)
{
    if (recording && children_may_record()) stack_fork_parent();
    linux_count_children(1);
}

static void after_fork_in_child(void)
{
    if (!recording) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    forget_parents_threads();
    recording = children_may_record() && !linux_filter_bars_agent();
    if (recording) {
        hide_capture_from_children();
        stack_fork_child();
        linux_note_process();
        name_as_child();
        sender_init((struct sender_setup){&settings, linux_variant_kinds, .late = true, .forked = true,
                                          .between_rounds = do_chores});
        linux_watch_main_thread();
        start_sender();
    }
    linux_errand_end(&errand);
}

void linux_finish_exit(int status)
{
    if (!linux_is_recording()) return;
    platform_launch();
    if (recording) sender_finish(ENDING_EXIT, status & 0xff);
}

/* Handlers run newest first, and one of them runs all destructors. A handler that the loader's constructors registered
 * comes after that one. Any other has to register again from a destructor, if destructors are run at all. */
static void at_exit(int status, void *unused)
{
    (void)unused;
    exit_handler_ran = true;
    linux_finish_exit(status);
    if (!destructors_ran && linux_is_recording()) sender_resume(EXIT_GRACE_NS);
}

__attribute__((destructor)) static void at_unload(void)
{
    destructors_ran = true;
    if (!exit_handler_ran) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    on_exit(at_exit, NULL);
    linux_errand_end(&errand);
}

void platform_launch(void)
{
    platform_prepare();
    if (!configured || !platform_is_own_process() || atomic_exchange(&launched, true)) return;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    if (takes_root_role) export_root_role();
    if (recording) {
        linux_variant_before_sender();
        start_sender();
    }
    if (recording) {
        on_exit(at_exit, NULL);
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
        linux_variant_launch();
    }
    linux_errand_end(&errand);
    if (recording) sender_await_start();
}

int platform_start(const char *const *given)
{
    static const char *const none[] = {NULL};
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct linux_errand errand;
    linux_errand_begin(&errand);
    pthread_mutex_lock(&lock);
    if (!configured && linux_filter_bars_agent())
        WARN("not recording: the title's seccomp filter forbids system calls that the agent makes");
    else if (!configured && configure(given ? given : none) && !configured)
        WARN("not recording: heapwire_start needs HEAPWIRE_COLLECTOR=HOST:PORT");
    pthread_mutex_unlock(&lock);
    linux_errand_end(&errand);
    platform_launch();
    return configured ? 0 : -1;
}

__attribute__((constructor)) static void at_load(void)
{
    linux_watch_main_thread();
    platform_launch();
}
