/* A title that starts other processes. */
#include <process.h>

#include "tests/kits/windows/agent/title.h"

static HANDLE start(char *line)
{
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION child;
    REQUIRE(CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child));
    return child.hProcess;
}

/* LINE */
static void runs(char **arguments)
{
    join(start(arguments[0]));
}

/* LINE */
static void leaves_behind(char **arguments)
{
    start(arguments[0]);
}

/* MEBIBYTES: holds that much until the test's line. */
static void holds(char **arguments)
{
    size_t size_bytes = (size_t)atoi(arguments[0]) << 20;
    keep(memset(malloc(size_bytes), 1, size_bytes));
    await_test();
}

/* AGENT: loads it after the test's line. */
static void loads_the_agent_later(char **arguments)
{
    await_test();
    load(arguments[0]);
    keep(malloc(7001));
}

static void prints_environment(char **arguments)
{
    for (char **each = _environ; *each; each++) puts(*each);
}

/* PROGRAM: passes on the process's environment, and then the C runtime's copy of it. */
static void passes_environment(char **arguments)
{
    const char *const words[] = {"child", "prints_environment", NULL};
    REQUIRE(_spawnv(_P_WAIT, arguments[0], words) == 0);
    REQUIRE(_spawnve(_P_WAIT, arguments[0], words, (const char *const *)_environ) == 0);
}

PLAY_SCENES(SCENE(runs), SCENE(leaves_behind), SCENE(holds), SCENE(loads_the_agent_later), SCENE(prints_environment),
            SCENE(passes_environment))
