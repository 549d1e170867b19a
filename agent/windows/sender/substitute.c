/* Who does the sender's work while its own thread cannot.
 *
 * A new thread runs only once the loader's lock is free, so not while DLLs initialise. The thread that holds the lock
 * then connects and sends, when it has to wait for room or for a goodbye. It calls Winsock no sooner, because another
 * thread can hold Winsock's locks and be waiting for the loader's. For that reason the buffer grows instead in a
 * LoadLibrary(), when there may be such threads.
 *
 * After ExitProcess() has ended the sender, the one thread that is left does the same: see endings.c. */
#include "agent/buffer.h"
#include "agent/link.h"
#include "agent/sender.h"
#include "agent/warning.h"
#include "agent/windows/loader.h"
#include "agent/windows/port.h"

enum { HELD_UP_PATIENCE_MS = 2000, HELD_UP_POLL_MS = 10 };

static SRWLOCK role = SRWLOCK_INIT; /* The sender takes it for good. */
static atomic_bool has_begun;
static const struct settings *settings;
static bool came_with_process;

/* A call that was queued while the process started runs right before its entry point. */
static void WINAPI await_first_connection(ULONG_PTR unused)
{
    (void)unused;
    DWORD saved_error = GetLastError();
    if (!loader_is_locked_here()) sender_await_start();
    SetLastError(saved_error);
}

void windows_prepare_stand_in(const struct settings *given, bool is_with_process)
{
    settings = given;
    came_with_process = is_with_process;
    if (is_with_process) QueueUserAPC(await_first_connection, NT_OWN_THREAD, 0);
}

void windows_sender_begins(void)
{
    AcquireSRWLockExclusive(&role);
    atomic_store(&has_begun, true);
}

bool windows_sender_runs(void)
{
    return atomic_load(&has_begun) && !windows_is_alone();
}

bool windows_keep_sender_from_beginning(void)
{
    return TryAcquireSRWLockExclusive(&role);
}

/* Winsock loads DLLs for the first connection. */
static bool is_held_up(void)
{
    return !atomic_load(&has_begun) || (!windows_has_tried_to_connect() && loader_is_locked());
}

static bool can_stand_in(void)
{
    return !atomic_load(&has_begun) && loader_is_locked_here() && windows_knows_collectors_address();
}

bool windows_is_starting(void)
{
    return came_with_process && can_stand_in();
}

/* The buffer is full. */
void platform_launch(void)
{
    if (!windows_is_alone() && is_held_up() && (!windows_is_starting() || settings->drop_when_full)) buffer_grow();
}

bool windows_await_sender(void)
{
    if (windows_is_alone() || can_stand_in()) return true;
    if (!atomic_load(&has_begun) && loader_is_locked_here()) return false;
    for (unsigned waited_ms = 0; is_held_up() && waited_ms < HELD_UP_PATIENCE_MS; waited_ms += HELD_UP_POLL_MS)
        Sleep(HELD_UP_POLL_MS);
    return !is_held_up();
}

void windows_warn_of_held_up_sender(void)
{
    if (!settings->kinds) return;
    WARN("nothing was recorded: the title ended while a DLL was initialising, and the agent could not connect then",
         windows_knows_collectors_address() ? "" : "; give HEAPWIRE_COLLECTOR as an IP address, or use heapwire-run");
}

static void serve_before_sender(atomic_uint *word, unsigned expected)
{
    if (!windows_has_tried_to_connect()) sender_connect();
    bool was_open = link_is_open();
    for (unsigned progress = link_progress() - 1; progress != link_progress() && atomic_load(word) == expected;) {
        progress = link_progress();
        sender_serve_once();
    }
    if (was_open && !link_is_open())
        WARN("lost the collector at ", settings->collector, " while the title's DLLs were initialising");
    windows_settle_socket();
}

bool windows_stand_in(atomic_uint *word, unsigned expected)
{
    bool is_alone = windows_is_alone();
    if (!is_alone && !(can_stand_in() && TryAcquireSRWLockExclusive(&role))) return false;
    DWORD saved_error = GetLastError();
    struct windows_local *local = windows_local();
    local->core.is_agent = local->is_standing_in = true;
    if (is_alone) {
        windows_serve_alone();
    } else {
        serve_before_sender(word, expected);
        ReleaseSRWLockExclusive(&role);
    }
    local->core.is_agent = local->is_standing_in = false;
    SetLastError(saved_error);
    return true;
}
