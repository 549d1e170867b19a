#include "agent/windows/sender/parking.h"

#include "agent/base/clock.h"
#include "agent/record/threads.h"
#include "agent/send/link.h"
#include "agent/send/questions.h"
#include "agent/send/sender.h"
#include "agent/windows/os/nt.h"
#include "agent/windows/sender/socket.h"
#include "agent/windows/sender/substitute.h"

enum { PARKING_MS = 2000 };

static atomic_uint must_park, is_parked;
static atomic_bool is_resting;

void parking_sender_sleeps(void)
{
    if (!atomic_load(&must_park)) {
        atomic_store(&is_resting, true);
        return;
    }
    questions_take(false, false);
    socket_settle();
    atomic_store(&is_resting, true);
    atomic_store(&is_parked, true);
    platform_wake(&is_parked);
    for (;;) Sleep(INFINITE);
}

void parking_sender_wakes(void)
{
    atomic_store(&is_resting, false);
}

void parking_park_sender(void)
{
    atomic_store(&must_park, true);
    if (substitute_keep_role()) {
        atomic_store(&is_resting, true);
        return;
    }
    sender_interrupt();
    uint64_t deadline_ns = platform_now_ns() + PARKING_MS * NS_PER_MS;
    for (uint64_t now_ns; !atomic_load(&is_parked) && (now_ns = platform_now_ns()) < deadline_ns;)
        platform_wait(&is_parked, false, deadline_ns - now_ns);
}

/* A sender that was ended in the middle of something leaves nothing to go on with. */
bool platform_is_own_process(void)
{
    return !nt_is_exiting() || atomic_load(&is_resting);
}

void parking_serve_alone(void)
{
    static bool has_taken_over;
    if (!has_taken_over) {
        has_taken_over = true;
        for (struct thread *thread = threads_first(); thread; thread = thread->next)
            for (struct lane *lane = &thread->lane; lane; lane = atomic_load(&lane->nested))
                atomic_store(&lane->hold_ticks, 0);
    }
    /* Outside of a finish, this is a thread that has filled the buffer. */
    if (atomic_exchange(&must_park, false)) sender_resume(0);
    if (link_is_open())
        sender_serve_once();
    else
        sender_give_up(); /* Winsock may have shut down. */
}

bool parking_allows_finish(void)
{
    if (!nt_is_exiting()) return !atomic_load(&must_park);
    atomic_store(&must_park, false);
    return true;
}
