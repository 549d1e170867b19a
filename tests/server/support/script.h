/* script.h: a title's events written out one by one, and the messages that an agent would make of them.
 * Nothing here allocates. */
#ifndef HEAPWIRE_TESTS_SERVER_SUPPORT_SCRIPT_H
#define HEAPWIRE_TESTS_SERVER_SUPPORT_SCRIPT_H

#include "heapwire.pb-c.h"
#include "proto/base/error.h"
#include "server/ingest/model/event.h"

/* Stack k's innermost frame is called 0x100k. The odd stacks pass through load_level, and the even ones through a
 * module that has no symbols. Threads count from 1. */
enum { SCRIPT_STACKS = 6, SCRIPT_FIRST_CODE = 0x1000, SCRIPT_THREADS = 3, SCRIPT_TAGS = 4, SCRIPT_MAX_EVENTS = 1024 };
extern const char *const script_tag_paths[SCRIPT_TAGS]; /* "", "a", "a/b" and "c". */

struct scripted {
    unsigned kind;
    uint64_t address, size, extras[EVENT_EXTRAS];
    unsigned stack, tag;
    unsigned thread;  /* 0 for 1. */
    uint64_t time_ns; /* 0 for 10 ns after the event before. */
    const char *mark;
};

/* A zeroed one is empty. */
struct script {
    struct scripted events[SCRIPT_MAX_EVENTS];
    size_t count;
};

void script_add(struct script *s, struct scripted event);

/* Adds every kind of event, in four cycles that each begin with a game frame and the mark "cycle". With mismatches it
 * also frees heap blocks that it never made, and makes one over another. */
void script_add_tour(struct script *s, bool with_mismatches);

/* Process 42 of the run "run", which is /bin/game. */
extern const Heapwire__Process script_process;

/* Where the messages go. Each is borrowed for the call. */
struct script_sink {
    int (*take)(void *context, const Heapwire__AgentMessage *message, struct heapwire_error *err);
    void *context;
};

int script_send_definitions(struct script_sink to, struct heapwire_error *err);
int script_send_events(struct script_sink to, const struct scripted *events, size_t count, struct heapwire_error *err);

/* Messages, as in GAP(.to_ns = 5). Each lasts to the end of the block. */
#define AGENT_MESSAGE(CASE, field, Type, type, ...)                                                                    \
    (&(Heapwire__AgentMessage){                                                                                        \
        PROTOBUF_C_MESSAGE_INIT(&heapwire__agent_message__descriptor),                                                 \
        .message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_##CASE,                                                       \
        .field = &(Heapwire__##Type){PROTOBUF_C_MESSAGE_INIT(&heapwire__##type##__descriptor), __VA_ARGS__}})
#define BEGIN(...) AGENT_MESSAGE(BEGIN, begin, CaptureBegin, capture_begin, .kinds = 7, __VA_ARGS__)
#define GAP(...) AGENT_MESSAGE(GAP, gap, Gap, gap, __VA_ARGS__)
#define GOODBYE(why) AGENT_MESSAGE(GOODBYE, goodbye, Goodbye, goodbye, .cause = HEAPWIRE__GOODBYE__CAUSE__CAUSE_##why)
#define HEARTBEAT(ns) AGENT_MESSAGE(HEARTBEAT, heartbeat, Heartbeat, heartbeat, .time_ns = (ns))
#define NOTICE(...) AGENT_MESSAGE(NOTICE, notice, Notice, notice, __VA_ARGS__)
#define SAMPLE(...) AGENT_MESSAGE(SAMPLE, sample, MemorySample, memory_sample, __VA_ARGS__)

static inline ProtobufCBinaryData bytes_of(const char *text)
{
    return (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
}

#endif
