/* run.h: decodes one EventRun, a window of events at a time, and trusts none of it. */
#ifndef HEAPWIRE_SERVER_INGEST_DECODE_RUN_H
#define HEAPWIRE_SERVER_INGEST_DECODE_RUN_H

#include "proto/wire/wire.h"
#include "server/ingest/model/model.h"

enum {
    RUN_WINDOW_EVENTS = 256,
    /* Columns are checked once per window, so decoding may read this far past the end of one. */
    RUN_SLACK_BYTES = (RUN_WINDOW_EVENTS * WIRE_MAX_EXTRAS + 1) * VARINT_MAX_BYTES,
};

enum { RUN_TIMES, RUN_STACKS, RUN_ADDRESSES, RUN_SIZES, RUN_EXTRAS, RUN_COLUMNS };

struct run {
    struct event *next, *end; /* What is left of the window. */
    struct event *window;
    const Heapwire__EventRun *message;
    size_t decoded_count, text_count;
    const uint8_t *cursors[RUN_COLUMNS], *ends[RUN_COLUMNS];
    uint64_t time_ns, address, stacks[2];
};

/* The room that run_start() needs. */
size_t run_column_bytes(const Heapwire__EventRun *message);
size_t run_window_events(const Heapwire__EventRun *message);

/* Borrows the message and both buffers. RUN_SLACK_BYTES after the columns' room must be readable. */
int run_start(struct run *run, const Heapwire__EventRun *message, uint8_t *columns, struct event *window,
              struct heapwire_error *err);

/* Decodes the next window, which is empty at the run's end. */
int run_refill(struct run *run, struct model *m, struct heapwire_error *err);

#endif
