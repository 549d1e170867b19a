/* make_manual.c: a step of the build, which writes the man page or a shell's completion from the table of commands. */
#include "tools/cli/commands/table.h"
#include "tools/cli/manual/manual.h"

int main(int argc, char **argv)
{
    return manual_main(command_table, argc, argv);
}
