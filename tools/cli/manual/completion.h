/* completion.h: writes the commands and options to stdout as data for a shell. The functions that complete by it are
 * in fixed.bash, fixed.zsh and fixed.fish. */
#ifndef HEAPWIRE_TOOLS_CLI_MANUAL_COMPLETION_H
#define HEAPWIRE_TOOLS_CLI_MANUAL_COMPLETION_H

#include "tools/cli/manual/outline.h"

void completion_write_bash(const struct outline *outline);
void completion_write_zsh(const struct outline *outline);
void completion_write_fish(const struct outline *outline);

#endif
