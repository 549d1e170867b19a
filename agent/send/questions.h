/* questions.h: carries a question about functions to the collector, and its answer back to the thread that waits for
 * it. There is one at a time. */
#ifndef HEAPWIRE_AGENT_SEND_QUESTIONS_H
#define HEAPWIRE_AGENT_SEND_QUESTIONS_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

/* For the thread that asks. The sender takes questions while it has a capture, and while it asks one itself, but
 * none while the link is down. They are late if a broken link has kept them until the modules have run. */
bool questions_are_taken(void);
bool questions_are_late(void);
void questions_post(Heapwire__FindFunctions *question);
void questions_sleep(void); /* For a moment, or until there is an answer. */
bool questions_is_open(void);

/* Ends the question, whose memory is then free again. Returns the answer, which lasts until the next question, or NULL.
 */
const Heapwire__FoundFunctions *questions_collect(void);

/* For the sender. */
void questions_take(bool from_title, bool from_sender);
bool questions_take_missed(void); /* Whether one was not taken, since the last call, because the link was down. */
void questions_set_late(bool is_set);
void questions_send(void);
void questions_note_break(void); /* One that is unanswered is sent again. */
void questions_answer(const Heapwire__FoundFunctions *answer);

#endif
