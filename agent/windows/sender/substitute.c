#include "agent/windows/sender/substitute.h"

#include "agent/base/warning.h"
#include "agent/record/buffer.h"
#include "agent/send/link.h"
#include "agent/send/sender.h"
#include "agent/windows/os/agent_scope.h"
#include "agent/windows/os/loader.h"
#include "agent/windows/sender/parking.h"
#include "agent/windows/sender/socket.h"

enum { HELD_UP_PATIENCE_MS = 2000, HELD_UP_POLL_MS = 10, BEGIN_PATIENCE_MS = 500 };

static SRWLOCK role = SRWLOCK_INIT; /* The sender takes it for good. */
static atomic_bool has_begun, is_before_entry_point;
static const struct settings *settings;
static bool came_with_process;

/* A call that was queued while the process started runs right before its entry point. */
static void WINAPI await_first_connection(ULONG_PTR unused)
{
    (void)unused;
    DWORD saved_error = GetLastError();
    if (!loader_is_locked_here()) {
        sender_await_start();
        /* A LoadLibrary() would keep the sender from beginning, and yet wait for it to ask about the DLL. */
        for (int i = 0; i < BEGIN_PATIENCE_MS && !atomic_load(&has_begun); i++) Sleep(1);
    }
    atomic_store(&is_before_entry_point, false);
    SetLastError(saved_error);
}

void substitute_prepare(const struct settings *given, enum arrival arrival)
{
    settings = given;
    came_with_process = arrival == ARRIVAL_WITH_PROCESS;
    atomic_store(&is_before_entry_point, arrival != ARRIVAL_LATER);
    if (arrival != ARRIVAL_LATER) QueueUserAPC(await_first_connection, NT_OWN_THREAD, 0);
}

bool substitute_is_before_entry_point(void)
{
    return atomic_load(&is_before_entry_point);
}

/* Each attachment has a thread of its own. */
void substitute_retire(void)
{
    if (!atomic_load(&has_begun)) AcquireSRWLockExclusive(&role);
    atomic_store(&has_begun, true);
}

bool substitute_is_retired(void)
{
    return atomic_load(&has_begun) && !nt_is_exiting();
}

bool substitute_keep_role(void)
{
    return TryAcquireSRWLockExclusive(&role);
}

/* Winsock loads DLLs for the first connection. */
static bool is_held_up(void)
{
    return !atomic_load(&has_begun) || (!socket_has_tried_to_connect() && loader_is_locked());
}

static bool can_substitute(void)
{
    return !atomic_load(&has_begun) && loader_is_locked_here() && socket_knows_address();
}

bool substitute_is_at_startup(void)
{
    return came_with_process && can_substitute();
}

/* The buffer is full. */
void platform_launch(void)
{
    if (!nt_is_exiting() && is_held_up() && (!substitute_is_at_startup() || settings->drop_when_full)) buffer_grow();
}

bool substitute_await_sender(void)
{
    if (nt_is_exiting() || can_substitute()) return true;
    if (!atomic_load(&has_begun) && loader_is_locked_here()) return false;
    for (unsigned waited_ms = 0; is_held_up() && waited_ms < HELD_UP_PATIENCE_MS; waited_ms += HELD_UP_POLL_MS)
        Sleep(HELD_UP_POLL_MS);
    return !is_held_up();
}

void substitute_warn_of_held_up_sender(void)
{
    if (!settings->kinds) return;
    WARN("nothing was recorded: the title ended while a DLL was initialising, and the agent could not connect then",
         socket_knows_address() ? "" : "; give HEAPWIRE_COLLECTOR as an IP address, or use heapwire-run");
}

static void serve_before_sender(atomic_uint *word, unsigned expected)
{
    if (!socket_has_tried_to_connect()) sender_connect();
    for (unsigned progress = link_progress() - 1; progress != link_progress() && atomic_load(word) == expected;) {
        progress = link_progress();
        sender_serve_once();
    }
    socket_settle();
}

bool substitute_serve(atomic_uint *word, unsigned expected)
{
    bool is_alone = nt_is_exiting();
    if (!is_alone && !(can_substitute() && TryAcquireSRWLockExclusive(&role))) return false;
    struct agent_scope scope = agent_scope_enter();
    struct windows_local *local = windows_local();
    local->core.is_agent = local->is_substitute = true;
    if (is_alone) {
        parking_serve_alone();
    } else {
        serve_before_sender(word, expected);
        ReleaseSRWLockExclusive(&role);
    }
    local->core.is_agent = local->is_substitute = false;
    agent_scope_leave(scope);
    return true;
}

/* A wait for what has happened already does no more than connect. */
void substitute_connect_at_startup(void)
{
    static atomic_uint has_happened = true;
    if (substitute_is_at_startup()) substitute_serve(&has_happened, false);
}
