/* program.h: what a session says about the program that it recorded. */
#ifndef HEAPWIRE_TOOLS_ANALYSIS_SESSION_PROGRAM_H
#define HEAPWIRE_TOOLS_ANALYSIS_SESSION_PROGRAM_H

#include <stdbool.h>

#include "heapwire.pb-c.h"

/* The name that the program was started by. */
const char *program_name(const Heapwire__Session *s);

/* One link may lead to another file in each build, and one file may be another program under each of its links. */
bool program_is_same(const Heapwire__Session *a, const Heapwire__Session *b);

bool program_is_shell(const Heapwire__Session *s);

/* A shell, or another program that is mostly run to start others. */
bool program_is_wrapper(const Heapwire__Session *s);

#endif
