/* make_manual for a command whose words mean something to roff or to a shell. test_manual.py has them too. */
#include "tools/cli/manual/manual.h"

#define AWKWARD ".so it's \"a\" \\fB \\ [b]: $(touch ran) `touch ran` ~^%s"

static const struct option_choice moods[] = {{"it's", 1}, {"alias", 1}, {"$(true)", 2}, {"back\\slash", 3}, {0}};

static const struct option_spec options[] = {
    {"mood", OPTION_TEXT, NULL, "A:B", .help = AWKWARD, .choices = moods},
    {"more", OPTION_FLAG, .help = "'br begins like a request"},
    {0},
};

static const struct command odd = {
    .name = "odd", .arguments = "", .summary = AWKWARD, .examples = ".sp 3\n'ex", .options = options};

int main(int argc, char **argv)
{
    return manual_main((struct command_row[]){{.heading = "Odd ones:"}, {.command = &odd}, {0}}, argc, argv);
}
