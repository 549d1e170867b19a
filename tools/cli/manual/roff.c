#include "tools/cli/manual/roff.h"

#include <ctype.h>
#include <string.h>

#include "tools/cli/invocation/help.h"

enum { LINE_BYTES = 60 }; /* After that many, a line of the source ends at the next space. */

/* roff would obey a backslash, and set the others as typographic marks, which a shell does not take when pasted. */
static void put_character(char c)
{
    static const char special[] = "\\-'\"`^~";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(dq", "\\(ga", "\\(ha", "\\(ti"};
    const char *found = strchr(special, c);
    if (found)
        fputs(escapes[found - special], stdout);
    else
        putchar(c);
}

/* Writes lines of text between two bits of markup. Text that `flows` may be broken at any space. */
static void put(const char *before, const char *text, const char *after, bool flows)
{
    fputs(before, stdout);
    for (size_t column = 0; *text; text++) {
        if (*text == '\n' || (flows && *text == ' ' && column > LINE_BYTES)) {
            putchar('\n');
            column = 0;
            continue;
        }
        if (column++ == 0 && *text == '.') fputs("\\&", stdout); /* Or the line would be a request. */
        put_character(*text);
    }
    fputs(after, stdout);
}

static void put_examples(const char *examples)
{
    put(".PP\n.RS 4\n.nf\n", examples, "\n.fi\n.RE\n", false);
}

static void put_options(const struct option_spec *specs)
{
    for (const struct option_spec *spec = specs; spec->name; spec++) {
        put(".TP\n\\fB\\-\\-", spec->name, "\\fR", false);
        if (spec->value_name) put(" \\fI", spec->value_name, "\\fR", false);
        put("\n", spec->help, spec->kind == OPTION_LIST ? "\n(repeatable).\n" : ".\n", true);
    }
}

/* Options that a section of their own explains. */
static void put_option_names(const char *label, const struct option_spec *specs)
{
    if (!specs->name) return;
    printf(".PP\n%s\n", label);
    for (const struct option_spec *spec = specs; spec->name; spec++)
        put("\\fB\\-\\-", spec->name, spec[1].name ? "\\fR,\n" : "\\fR.\n", false);
}

static void put_command(const struct outline_command *c)
{
    const struct command *command = c->command;
    if (c->heading) {
        fputs(".SH ", stdout);
        for (const char *at = c->heading; *at && *at != ':'; at++) put_character((char)toupper((unsigned char)*at));
        putchar('\n');
    }
    put(".SS heapwire ", command->name, *command->arguments ? " [OPTIONS] " : " [OPTIONS]", false);
    put("", command->arguments, "\n", false);
    put("", command->summary, ".\n", true);
    if (command->details) put("", command->details, "\n", true);
    put_examples(command->examples);
    put_options(c->call.options[GROUP_OWN]);
    put_option_names("Selection:", c->call.options[GROUP_SELECTION]);
    put_option_names("Common options:", c->call.options[GROUP_COMMON]);
}

void roff_write(const struct outline *outline)
{
    printf(".TH HEAPWIRE 1 %s \"heapwire %s\"\n.nh\n.ad l\n", outline->date, HEAPWIRE_VERSION);
    put(".SH NAME\nheapwire \\- ", HELP_TAGLINE, "\n", false);
    puts(".SH SYNOPSIS\n.B heapwire\n.I COMMAND\n.RI [ ARGUMENTS ]\n.RI [ OPTIONS ]");
    put(".SH DESCRIPTION\n",
        "heapwire records the allocations and frees of a running program, with their times, threads and call stacks. "
        "The program is called the title, and its recording a session. The other commands ask a session who allocated, "
        "and what was never freed:",
        "\n", true);
    put_examples(HELP_EXAMPLES);
    put(".PP\n", HELP_OF_SESSIONS(""), "\n", true);
    put("", "Where S stands in brackets, the default is latest.", "\n", true);
    put(".PP\n", HELP_OF_TIMES, "\n", true);
    for (size_t i = 0; i < outline->count; i++) put_command(&outline->commands[i]);

    struct memory_owner owner = {0};
    puts(".SH SELECTION\nThese choose the allocations that an answer is about.");
    put_options(selection_options(selection_begin(&owner, SELECTION_WHOLE)));
    memory_release(&owner);
    puts(".SH COMMON OPTIONS");
    put_options(outline->root->call.options[GROUP_COMMON]);
    put_options(outline->root->call.options[GROUP_OWN]);
}
