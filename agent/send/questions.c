#include "agent/send/questions.h"

#include "agent/base/clock.h"
#include "agent/send/link.h"

/* While it is SENDING or STORING, the sender has the question or the answer in hand. */
enum { NONE, POSTED, SENDING, SENT, STORING, ANSWERED };

static atomic_uint state;
static atomic_bool is_taken_from_title, is_taken_from_sender, has_missed, is_late;
static Heapwire__FindFunctions *posted;
static uint32_t last_id;
static const Heapwire__FoundFunctions *stored;

static bool move(unsigned from, unsigned to)
{
    return atomic_compare_exchange_strong(&state, &from, to);
}

bool questions_are_taken(void)
{
    bool is_sender = platform_local()->is_agent;
    bool are_taken = is_sender ? is_taken_from_sender : is_taken_from_title && platform_is_own_process();
    bool is_missed = are_taken ? link_is_down() : is_late;
    if (is_missed) has_missed = true;
    return are_taken && !is_missed;
}

bool questions_are_late(void)
{
    return is_late && platform_local()->is_agent;
}

bool questions_take_missed(void)
{
    return has_missed && atomic_exchange(&has_missed, false);
}

void questions_set_late(bool is_set)
{
    is_late = is_set;
}

void questions_take(bool from_title, bool from_sender)
{
    is_taken_from_title = from_title && link_finds_functions();
    is_taken_from_sender = from_sender && link_finds_functions();
}

void questions_post(Heapwire__FindFunctions *question)
{
    question->id = ++last_id;
    posted = question;
    state = POSTED;
}

bool questions_is_open(void)
{
    unsigned now = state;
    return now != NONE && now != ANSWERED;
}

void questions_sleep(void)
{
    unsigned now = state;
    if (now != ANSWERED) platform_wait(&state, now, 10 * NS_PER_MS);
}

const Heapwire__FoundFunctions *questions_collect(void)
{
    for (;; questions_sleep()) {
        if (move(ANSWERED, NONE)) return stored;
        if (move(POSTED, NONE) || move(SENT, NONE)) return NULL;
    }
}

void questions_send(void)
{
    if (state != POSTED || !link_is_open() || !move(POSTED, SENDING)) return;
    link_send_ahead(LINK_MESSAGE(FIND_FUNCTIONS, find_functions, posted));
    state = SENT;
}

void questions_note_break(void)
{
    move(SENT, POSTED);
}

void questions_answer(const Heapwire__FoundFunctions *answer)
{
    if (!move(SENT, STORING)) return;
    bool is_awaited = answer->id == posted->id;
    if (is_awaited) link_keep_received();
    if (is_awaited) stored = answer;
    state = is_awaited ? ANSWERED : SENT;
    platform_wake(&state);
}
