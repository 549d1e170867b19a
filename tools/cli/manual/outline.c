#include "tools/cli/manual/outline.h"

#include <stdlib.h>

#include "tools/cli/invocation/arguments.h"

static void describe(struct outline_command *c, const struct command *command)
{
    c->command = c->call.command = command;
    arguments_list_options(&c->call);
}

struct outline outline_make(const struct command_row *table, const char *date)
{
    static const struct option_spec root_options[] = {{"version", OPTION_FLAG, .help = "Show the version"}, {0}};
    static const struct command root = {.name = "", .arguments = "", .options = root_options};
    size_t row_count = 0;
    while (table[row_count].heading || table[row_count].command) row_count++;

    struct outline outline = {.date = date, .commands = memory_zeroed(row_count + 1, sizeof *outline.commands)};
    for (size_t i = 0; i < row_count; i++) {
        if (table[i].heading)
            outline.commands[outline.count].heading = table[i].heading;
        else
            describe(&outline.commands[outline.count++], table[i].command);
    }
    outline.root = &outline.commands[outline.count];
    describe(outline.root, &root);
    return outline;
}

void outline_release(struct outline *outline)
{
    for (struct outline_command *c = outline->commands; c <= outline->root; c++) invocation_release(&c->call);
    free(outline->commands);
}

const struct option_spec *outline_option(const struct outline_command *c, size_t index)
{
    for (int group = 0; group < GROUP_COUNT; group++)
        for (const struct option_spec *spec = c->call.options[group]; spec->name; spec++)
            if (index-- == 0) return spec;
    return NULL;
}
