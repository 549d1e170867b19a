/* The agent's life in a process: whether this copy records, starting the sender, and being attached to. */
#include <string.h>

#include "agent/base/warning.h"
#include "agent/record/api.h"
#include "agent/send/attached.h"
#include "agent/send/sender.h"
#include "agent/windows/hooks/children.h"
#include "agent/windows/hooks/endings.h"
#include "agent/windows/hooks/patches.h"
#include "agent/windows/hooks/threads.h"
#include "agent/windows/hooks/unpaired.h"
#include "agent/windows/launch/handover.h"
#include "agent/windows/os/agent_scope.h"
#include "agent/windows/os/facts.h"
#include "agent/windows/os/pe.h"
#include "agent/windows/sender/output.h"
#include "agent/windows/sender/socket.h"
#include "agent/windows/sender/substitute.h"
#include "agent/windows/snapshot/stop.h"

enum { SENDER_STACK_BYTES = 1 << 20 };

/* AGENT_EXPORT. A title can hold several copies: linked, launched, and in our WinPixEventRuntime.dll. */
__declspec(dllexport) const struct api *heapwire_shared_agent;

__declspec(dllexport) struct attachment heapwire_attachment = {.version = ATTACH_VERSION};

static struct settings settings;
static bool is_usable;
/* Set under the loader's lock. The sender clears them, in this order, when an attachment ends. */
static atomic_bool is_configured, is_recording, is_attached;
static _Atomic DWORD sender_id;

static void hand_over_if_first(const struct loaded *module)
{
    const struct api *const *other = (const struct api *const *)pe_export(module->base, AGENT_EXPORT);
    if (!other || !*other || other == &heapwire_shared_agent) return;
    heapwire_shared_agent = NULL;
    api_hand_over(*other);
}

static void become_sender(void)
{
    platform_local()->is_agent = true;
    platform_local()->heap_state = HEAP_AGENT;
}

static void end_attachment(bool has_had_sender)
{
    patches_end();
    children_are_watched = false;
    sender_id = 0;
    is_configured = false;
    is_recording = false;
    is_attached = false;
    attached_end(has_had_sender);
}

/* sender_run() returns only when an attachment is over. */
static DWORD WINAPI run_sender(void *unused)
{
    (void)unused;
    become_sender();
    substitute_retire();
    sender_run();
    end_attachment(true);
    return 0;
}

static void watch_attachment(void)
{
    if (is_attached) attached_watch();
}

/* The thread runs once the loader's lock is free. */
static void begin_recording(enum arrival arrival)
{
    static bool can_walk;
    DWORD id;
    HANDLE thread = CreateThread(NULL, SENDER_STACK_BYTES, run_sender, NULL,
                                 CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION, &id);
    if (!thread) {
        WARN("not recording: cannot start a thread");
        return;
    }
    sender_id = id;
    is_recording = true;
    if (!can_walk) stack_init(settings.stack_depth);
    can_walk = true;
    children_have_sessions = settings.children;
    children_are_watched = true;
    substitute_prepare(&settings, arrival);
    struct sender_setup setup = {&settings, KIND_ALL, .late = arrival != ARRIVAL_WITH_PROCESS,
                                 .between_rounds = watch_attachment, .is_attached = is_attached};
    patches_begin(&setup);
    if (!setup.late) unpaired_add_older_blocks();
    sender_init(setup);
    patches_ask_at_startup(&settings);
    ResumeThread(thread);
    CloseHandle(thread);
}

static bool program_is(const char *name)
{
    const char *own = facts_program_name();
    size_t length = strlen(name);
    return _strnicmp(own, name, length) == 0 && (!own[length] || _stricmp(own + length, ".exe") == 0);
}

static void name_as_child(void)
{
    const char *program = facts_program_name();
    size_t length = strlen(settings.name);
    if (settings.only[0] || !length || length + 1 + strlen(program) >= sizeof settings.name) return;
    settings.name[length] = '/';
    memcpy(settings.name + length + 1, program, strlen(program) + 1);
}

/* Tells a child that holds the agent too that it is not the first process. */
static void export_root_role(void)
{
    char digits[16], *first = digits + sizeof digits;
    *--first = '\0';
    for (DWORD id = GetCurrentProcessId(); id; id /= 10) *--first = (char)('0' + id % 10);
    SetEnvironmentVariableA("HEAPWIRE_ROOT_PID", first);
}

/* NULL if the launcher left none for this collector. The section stays open, and so stays there for children. */
static const struct handover *open_handover(void)
{
    static struct handover copy;
    _Static_assert(sizeof copy.collector == sizeof settings.collector && sizeof copy.token == sizeof settings.token,
                   "a handover holds these two settings whole");
    const char *name = settings_find(facts_environment(), HANDOVER_VARIABLE);
    HANDLE section = name ? OpenFileMappingA(FILE_MAP_READ, FALSE, name) : NULL;
    const struct handover *view = section ? MapViewOfFile(section, FILE_MAP_READ, 0, 0, sizeof *view) : NULL;
    if (!view) return NULL;
    copy = *view;
    UnmapViewOfFile(view);
    copy.token[sizeof copy.token - 1] = '\0';
    return strncmp(copy.collector, settings.collector, sizeof copy.collector) == 0 ? &copy : NULL;
}

static void do_chores(void)
{
    endings_check_last_thread();
    children_watch();
}

/* Returns false if a setting is wrong. */
static bool configure(const char *const *given, bool late)
{
    facts_read();
    facts_keep_stderr();
    if (!settings_read(&settings, given, facts_environment())) return false;
    if (!settings_have_target(&settings)) return true;
    output_prepare(&settings, !given);
    is_configured = true;
    const struct handover *handover = open_handover();
    if (handover && !settings.token[0]) memcpy(settings.token, handover->token, sizeof settings.token);
    socket_prepare(settings.host, handover, do_chores);

    bool is_root = !settings.root_pid || settings.root_pid == GetCurrentProcessId();
    if (!settings.root_pid && !given) export_root_role();
    if (settings.only[0] ? program_is(settings.only) : is_root || settings.children) {
        if (!is_root) name_as_child();
        bool is_by_launcher = !given && handover && handover->late_process_id == GetCurrentProcessId();
        begin_recording(!late ? ARRIVAL_WITH_PROCESS : is_by_launcher ? ARRIVAL_BEFORE_ENTRY_POINT : ARRIVAL_LATER);
    }
    return true;
}

/* DllMain does that, before any other code of this DLL can be reached. */
void platform_prepare(void)
{
}

int platform_start(const char *const *given)
{
    static const char *const none[] = {NULL};
    ULONG_PTR cookie;
    if (!is_usable || nt.LdrLockLoaderLock(0, NULL, &cookie) < 0) return -1;
    struct agent_scope scope = agent_scope_enter();
    bool was_recording = is_recording;
    if (!is_configured && configure(given ? given : none, true) && !is_configured)
        WARN("not recording: heapwire_start needs HEAPWIRE_COLLECTOR=HOST:PORT or HEAPWIRE_OUTPUT=FILE");
    bool has_begun = is_recording && !was_recording, runs = is_configured;
    nt.LdrUnlockLoaderLock(0, cookie);
    if (has_begun && !loader_is_locked_here()) sender_await_start();
    agent_scope_leave(scope);
    return runs ? 0 : -1;
}

static bool start_attached(const struct attach_request *request)
{
    facts_read();
    is_attached = true;
    if (!attached_read_settings(request, &settings)) return false;
    is_configured = true;
    output_prepare(&settings, false);
    socket_prepare(settings.host, NULL, do_chores);
    begin_recording(ARRIVAL_LATER);
    return is_recording;
}

/* The launcher makes a thread that begins here, in the copy that records. */
__declspec(dllexport) int heapwire_attach(const struct attach_request *request);
int heapwire_attach(const struct attach_request *request)
{
    ULONG_PTR cookie;
    if (nt.LdrLockLoaderLock(0, NULL, &cookie) < 0) return ATTACH_BUSY;
    struct agent_scope scope = agent_scope_enter();
    bool has_own = !is_attached && is_recording;
    enum attach_result result = attached_begin(&heapwire_attachment, request, has_own ? &settings : NULL);
    if (result == ATTACH_BEGUN && !start_attached(request)) end_attachment(false);
    agent_scope_leave(scope);
    nt.LdrUnlockLoaderLock(0, cookie);
    return (int)result;
}

static bool is_loaded_to_attach(void)
{
    char name[sizeof ATTACH_THREAD_NAME + 1];
    nt_thread_name(NT_OWN_THREAD, name, sizeof name);
    return strcmp(name, ATTACH_THREAD_NAME) == 0;
}

static void settle_in(HINSTANCE own, bool late)
{
    record_switch(0);
    is_usable = nt_init();
    if (!is_usable) return;
    heapwire_shared_agent = &api_own;
    loader_each(hand_over_if_first);
    if (!heapwire_shared_agent) return;

    /* Hooks, the sender and other copies all need this one's code for good. */
    HMODULE pinned;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN, (const WCHAR *)own,
                       &pinned);
    loader_detach_last(own);
    struct agent_scope scope = agent_scope_enter();
    if (!is_loaded_to_attach() && settings_name_target(facts_environment())) configure(NULL, late);
    agent_scope_leave(scope);
}

BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *is_with_process);
BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *is_with_process)
{
    DWORD saved_error = GetLastError();
    if (reason == DLL_PROCESS_ATTACH) settle_in(own, !is_with_process);
    /* Other DLLs allocate for a new thread before it runs. */
    if (reason == DLL_THREAD_ATTACH && GetCurrentThreadId() == sender_id) become_sender();
    if (reason == DLL_THREAD_ATTACH) stop_await_end();
    if (reason == DLL_THREAD_DETACH) threads_forget_own_name();
    if (reason == DLL_PROCESS_DETACH && is_recording) endings_finish_unloading();
    SetLastError(saved_error);
    return TRUE;
}
