#include "server/symbols/pe/coprocess.h"

#include "proto/os/clock.h"

enum { READ_BYTES = 64 << 10, MAX_LINE_BYTES = 64 << 20 };

int coprocess_start(struct coprocess *p, const char *const *argv, struct heapwire_error *err)
{
    /* Our own environment holds the token, and settings that change LLVM's output or send it online. This setting keeps
     * it from naming the frames of its own crashes. */
    if (stream_start_program(&p->stream, argv, "LLVM_DISABLE_SYMBOLIZATION=1", err) == 0) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "%.300s cannot be run: %s", argv[0], err->message);
}

static bool is_late(struct coprocess *p)
{
    return p->timed_out = clock_now_ms() >= p->stream.deadline_ms;
}

bool coprocess_ask(struct coprocess *p, const char *text, uint64_t timeout_ms)
{
    struct heapwire_error err;
    p->stream.deadline_ms = clock_now_ms() + timeout_ms;
    if (stream_write(&p->stream, text, strlen(text), &err) == 0) return true;
    is_late(p);
    return false;
}

static bool receive(struct coprocess *p)
{
    struct heapwire_error err;
    size_t count = p->input.count;
    if (count > MAX_LINE_BYTES || array_reserve(&p->input, count + READ_BYTES, &err) < 0 || is_late(p)) return false;
    if (stream_read_some(&p->stream, p->input.items + count, READ_BYTES, &p->input.count, &err) == 0) return true;
    is_late(p);
    return false;
}

char *coprocess_line(struct coprocess *p)
{
    p->input.count -= p->taken_bytes;
    if (p->input.count) memmove(p->input.items, p->input.items + p->taken_bytes, p->input.count);
    p->taken_bytes = 0;
    for (size_t searched_bytes = 0;;) {
        size_t new_bytes = p->input.count - searched_bytes;
        char *end = new_bytes ? memchr(p->input.items + searched_bytes, '\n', new_bytes) : NULL;
        if (end) {
            *end = '\0';
            p->taken_bytes = (size_t)(end + 1 - p->input.items);
            return p->input.items;
        }
        searched_bytes = p->input.count;
        if (!receive(p)) return NULL;
    }
}

void coprocess_stop(struct coprocess *p)
{
    stream_close(&p->stream);
    free(p->input.items);
    *p = (struct coprocess){0};
}
