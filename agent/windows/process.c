/* The agent's life in a process: whether this copy records, hooking the modules, and starting the sender. */
#include <string.h>

#include "agent/base/warning.h"
#include "agent/record/api.h"
#include "agent/send/sender.h"
#include "agent/windows/hooks/children.h"
#include "agent/windows/hooks/endings.h"
#include "agent/windows/hooks/exceptions.h"
#include "agent/windows/hooks/hooks.h"
#include "agent/windows/hooks/threads.h"
#include "agent/windows/hooks/unpaired.h"
#include "agent/windows/launch/handover.h"
#include "agent/windows/os/facts.h"
#include "agent/windows/os/pe.h"
#include "agent/windows/sender/socket.h"
#include "agent/windows/sender/substitute.h"
#include "agent/windows/stack/loads.h"

enum { SENDER_STACK_BYTES = 1 << 20 };

/* PE_AGENT_EXPORT. A title can hold several copies: linked, launched, and in our WinPixEventRuntime.dll. */
__declspec(dllexport) const struct api *heapwire_shared_agent;

static struct settings settings;
static bool is_usable, is_configured, is_recording; /* Under the loader's lock. */
static DWORD sender_id;

static void hand_over_if_first(const struct loaded *module)
{
    const struct api *const *other = (const struct api *const *)pe_export(module->base, PE_AGENT_EXPORT);
    if (!other || !*other || other == &heapwire_shared_agent) return;
    heapwire_shared_agent = NULL;
    api_hand_over(*other);
}

static void on_load(const struct loaded *module)
{
    loads_add(module);
    unpaired_add_module(module);
    hooks_bind(module);
    hooks_patch(module);
}

static void on_unload(const struct loaded *module)
{
    hooks_unbind(module);
    loads_remove(module);
}

static DWORD WINAPI run_sender(void *unused)
{
    (void)unused;
    platform_local()->is_agent = true;
    substitute_retire();
    sender_run();
    return 0;
}

/* The thread runs once the loader's lock is free. */
static void begin_recording(bool late)
{
    HANDLE thread = CreateThread(NULL, SENDER_STACK_BYTES, run_sender, NULL,
                                 CREATE_SUSPENDED | STACK_SIZE_PARAM_IS_A_RESERVATION, &sender_id);
    if (!thread) {
        WARN("not recording: cannot start a thread");
        return;
    }
    is_recording = true;
    stack_init(settings.stack_depth);
    if (!loader_watch(on_load, on_unload))
        warning_add_unseen_calls("the DLLs that the title loads later are not recorded, because the loader refused to "
                                 "report them");
    loader_each(loads_add);
    loader_each(unpaired_add_module);
    if (!late) unpaired_add_older_blocks();
    children_have_sessions = settings.children;
    sender_init((struct sender_setup){&settings, KIND_ALL, .late = late});
    substitute_prepare(&settings, !late);
    endings_watch();
    exceptions_watch();
    loader_each(hooks_bind);
    loader_each(hooks_patch);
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
    if (!settings_read(&settings, given, facts_environment())) return false;
    if (!settings.collector[0]) return true;
    is_configured = true;
    const struct handover *handover = open_handover();
    if (handover && !settings.token[0]) memcpy(settings.token, handover->token, sizeof settings.token);
    socket_prepare(settings.host, handover, do_chores);

    bool is_root = !settings.root_pid || settings.root_pid == GetCurrentProcessId();
    if (!settings.root_pid && !given) export_root_role();
    if (settings.only[0] ? program_is(settings.only) : is_root || settings.children) {
        if (!is_root) name_as_child();
        begin_recording(late);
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
    DWORD saved_error = GetLastError();
    bool was_recording = is_recording;
    if (!is_configured && configure(given ? given : none, true) && !is_configured)
        WARN("not recording: heapwire_start needs HEAPWIRE_COLLECTOR=HOST:PORT");
    bool has_begun = is_recording && !was_recording, runs = is_configured;
    nt.LdrUnlockLoaderLock(0, cookie);
    if (has_begun && !loader_is_locked_here()) sender_await_start();
    SetLastError(saved_error);
    return runs ? 0 : -1;
}

static void attach(HINSTANCE own, bool late)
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
    if (settings_find(facts_environment(), "HEAPWIRE_COLLECTOR")) configure(NULL, late);
}

BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *is_with_process);
BOOL WINAPI DllMain(HINSTANCE own, DWORD reason, void *is_with_process)
{
    DWORD saved_error = GetLastError();
    if (reason == DLL_PROCESS_ATTACH) attach(own, !is_with_process);
    /* Other DLLs allocate for a new thread before it runs. */
    if (reason == DLL_THREAD_ATTACH && GetCurrentThreadId() == sender_id) platform_local()->is_agent = true;
    if (reason == DLL_THREAD_DETACH) threads_forget_own_name();
    if (reason == DLL_PROCESS_DETACH && is_recording) endings_finish_unloading();
    SetLastError(saved_error);
    return TRUE;
}
