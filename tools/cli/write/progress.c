#include "tools/cli/write/progress.h"

#include <stdlib.h>

#include "proto/os/clock.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"

enum { QUIET_MS = 300, REDRAW_MS = 80, SILENCE_MS = 2000 };

struct progress progress_begin(const struct terminal *t)
{
    uint64_t now = clock_now_ms();
    return (struct progress){.terminal = t, .begun_ms = now, .heard_ms = now, .next_ms = now + QUIET_MS};
}

static void draw(struct progress *p, const char *activity, const char *amount)
{
    const struct terminal *t = p->terminal;
    if (!t->interactive || clock_now_ms() < p->next_ms) return;
    p->next_ms = clock_now_ms() + REDRAW_MS;
    p->shown = true;
    char *text = memory_format("%s%s %s", activity, terminal_ellipsis(t), amount);
    char *line = terminal_fit(t, text, terminal_room(t, 1, 1));
    fputs("\r\033[K", t->file);
    terminal_write(t, STYLE_DIM, line);
    fflush(t->file);
    free(line);
    free(text);
}

static struct formatted elapsed(const struct progress *p)
{
    struct formatted f;
    snprintf(f.text, sizeof f.text, "%u s", (unsigned)((clock_now_ms() - p->begun_ms) / 1000));
    return f;
}

void progress_show(struct progress *p, const Heapwire__Progress *state)
{
    p->heard_ms = clock_now_ms();
    struct formatted amount = elapsed(p);
    if (state->total)
        snprintf(amount.text, sizeof amount.text, "%.0f%%", 100.0 * (double)state->done / (double)state->total);
    draw(p, state->activity, amount.text);
}

struct progress_wait progress_idle(struct progress *p)
{
    struct progress_wait wait = {clock_now_ms() - p->begun_ms, clock_now_ms() - p->heard_ms};
    if (wait.silent_ms >= SILENCE_MS) draw(p, "waiting for the collector", elapsed(p).text);
    return wait;
}

void progress_end(struct progress *p)
{
    p->heard_ms = clock_now_ms();
    if (!p->shown) return;
    p->shown = false;
    fputs("\r\033[K", p->terminal->file);
    fflush(p->terminal->file);
}
