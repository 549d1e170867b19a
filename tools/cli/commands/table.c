#include "tools/cli/commands/table.h"

/* To add a command, define `const struct command command_NAME` in a file of this folder, and give it a row here. */
#define ROWS(HEADING, COMMAND)                                                                                         \
    HEADING("Record:")                                                                                                 \
    COMMAND(run)                                                                                                       \
    COMMAND(attach)                                                                                                    \
    COMMAND(serve)                                                                                                     \
    COMMAND(token)                                                                                                     \
    COMMAND(import)                                                                                                    \
    HEADING("Tell a leak from kept memory:")                                                                           \
    COMMAND(leaks)                                                                                                     \
    COMMAND(holders)                                                                                                   \
    COMMAND(why)                                                                                                       \
    COMMAND(footprint)                                                                                                 \
    HEADING("Find where the memory went:")                                                                             \
    COMMAND(view)                                                                                                      \
    COMMAND(unfreed)                                                                                                   \
    COMMAND(tree)                                                                                                      \
    COMMAND(counters)                                                                                                  \
    COMMAND(virtual)                                                                                                   \
    COMMAND(allocations)                                                                                               \
    COMMAND(show)                                                                                                      \
    COMMAND(growth)                                                                                                    \
    COMMAND(frames)                                                                                                    \
    COMMAND(tags)                                                                                                      \
    HEADING("Use it better:")                                                                                          \
    COMMAND(fragmentation)                                                                                             \
    COMMAND(temporaries)                                                                                               \
    COMMAND(sizes)                                                                                                     \
    HEADING("Compare builds:")                                                                                         \
    COMMAND(diff)                                                                                                      \
    COMMAND(check)                                                                                                     \
    HEADING("Take the data elsewhere:")                                                                                \
    COMMAND(sql)                                                                                                       \
    COMMAND(export)                                                                                                    \
    HEADING("Manage sessions:")                                                                                        \
    COMMAND(sessions)                                                                                                  \
    COMMAND(info)                                                                                                      \
    COMMAND(wait)                                                                                                      \
    COMMAND(rename)                                                                                                    \
    COMMAND(delete)                                                                                                    \
    COMMAND(symbolize)                                                                                                 \
    HEADING("Drive a connected title:")                                                                                \
    COMMAND(titles)                                                                                                    \
    COMMAND(start)                                                                                                     \
    COMMAND(mark)                                                                                                      \
    COMMAND(snapshot)                                                                                                  \
    COMMAND(stop)

#define SKIP(text)
#define DECLARE(name) extern const struct command command_##name;
ROWS(SKIP, DECLARE)

#define HEADING_ROW(text) {.heading = (text)},
#define COMMAND_ROW(name) {.command = &command_##name},
const struct command_row command_table[] = {ROWS(HEADING_ROW, COMMAND_ROW){0}};
