/* A library whose constructor runs before a preloaded agent's, and whose handlers run after the title's. */
#include "tests/agent/titles/title.h"

static void *blocks[2];

static void last_handler(int status, void *unused)
{
    (void)status, (void)unused;
    free(blocks[1]);
}

__attribute__((constructor)) static void begin(void)
{
    const char *what = getenv("EARLY");
    blocks[0] = keep(malloc(7101));
    if (!what) return;
    if (strcmp(what, "flood") == 0) churn(7102, 20000);
    if (strcmp(what, "exit") == 0) exit(5);
    if (strcmp(what, "abort") == 0) abort();
    blocks[1] = keep(malloc(7103));
    on_exit(last_handler, NULL);
}

__attribute__((destructor)) static void end(void)
{
    free(blocks[0]);
}
