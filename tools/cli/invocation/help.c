#include "tools/cli/invocation/help.h"

#include <stdlib.h>
#include <string.h>

#include "tools/analysis/base/memory.h"

enum { HELP_COLUMNS = 100, OPTION_COLUMNS = 27 };

static struct terminal page(const struct terminal *t)
{
    struct terminal narrowed = *t;
    if (narrowed.width > HELP_COLUMNS) narrowed.width = HELP_COLUMNS;
    return narrowed;
}

static void print_heading(const struct terminal *t, const char *heading)
{
    terminal_newline(t);
    terminal_line(t, STYLE_BOLD, "%s", heading);
}

static void print_examples(const struct terminal *t, const char *examples)
{
    print_heading(t, strchr(examples, '\n') ? "Examples:" : "Example:");
    while (*examples) {
        size_t length = strcspn(examples, "\n");
        terminal_line(t, STYLE_COMMAND, "  %.*s", (int)length, examples);
        examples += length + (examples[length] != '\0');
    }
}

static void print_options(const struct terminal *t, const struct option_spec *specs)
{
    for (const struct option_spec *spec = specs; spec && spec->name; spec++) {
        char *usage = memory_format("  --%s %s", spec->name, spec->value_name ? spec->value_name : "");
        if (strlen(usage) >= OPTION_COLUMNS) {
            terminal_line(t, STYLE_PLAIN, "%s", usage);
            *usage = '\0';
        }
        terminal_print(t, STYLE_PLAIN, "%-*s", OPTION_COLUMNS, usage);
        terminal_paragraph(t, STYLE_PLAIN, OPTION_COLUMNS, "%s%s", spec->help,
                           spec->kind == OPTION_LIST ? " (repeatable)" : "");
        free(usage);
    }
}

void help_print_overview(const struct terminal *t, const struct command_row *rows, size_t count)
{
    struct terminal p = page(t);
    terminal_line(&p, STYLE_PLAIN, "heapwire: a live memory profiler for games and other native programs");
    terminal_newline(&p);
    terminal_line(&p, STYLE_PLAIN, "Usage: heapwire COMMAND [ARGUMENTS] [OPTIONS]");
    for (size_t i = 0; i < count; i++) {
        if (rows[i].heading) {
            print_heading(&p, rows[i].heading);
            continue;
        }
        terminal_print(&p, STYLE_PLAIN, "  %-13s", rows[i].command->name);
        terminal_paragraph(&p, STYLE_PLAIN, 15, "%s", rows[i].command->summary);
    }
    print_examples(&p, "heapwire run -- ./game --level 2\nheapwire unfreed\nheapwire tree --from 10s --to 25s");
    terminal_newline(&p);
    terminal_paragraph(&p, STYLE_PLAIN, 0,
                       "'heapwire COMMAND --help' lists a command's options, and 'heapwire --version' gives the "
                       "version. Exit status: 0 done, 1 over budget, 2 wrong usage, 3 failed.");
}

void help_print_command(const struct terminal *t, const struct command *command, const struct option_spec *own,
                        const struct option_spec *selection, const struct option_spec *common)
{
    struct terminal p = page(t);
    terminal_line(&p, STYLE_PLAIN, "Usage: heapwire %s [OPTIONS]%s%s", command->name, *command->arguments ? " " : "",
                  command->arguments);
    terminal_newline(&p);
    terminal_paragraph(&p, STYLE_PLAIN, 0, "%s. %s", command->summary, command->details ? command->details : "");
    print_heading(&p, "Options:");
    print_options(&p, own);
    print_options(&p, common);
    if (selection) {
        print_heading(&p, "Selection:");
        print_options(&p, selection);
    }
    bool takes_session = strncmp(command->arguments, "[S]", 3) == 0 || command->arguments[0] == 'S';
    if (takes_session) {
        terminal_newline(&p);
        terminal_paragraph(&p, STYLE_PLAIN, 0,
                           "S is a session's id or name, label:KEY=VALUE, latest%s, or the path of a session file.",
                           command->arguments[0] == '[' ? " (the default)" : "");
    }
    if (selection)
        terminal_paragraph(&p, STYLE_PLAIN, 0,
                           "T is 1.5s, 250ms, 2m30s, 1:30, -5s (from the end), start, end, peak, peak:ALLOCATOR, "
                           "frame:N, failure:N, mark:NAME or mark:NAME#3.");
    print_examples(&p, command->examples);
}
