/* browser.h: shows a URL in the user's browser. */
#ifndef HEAPWIRE_TOOLS_CLI_INVOCATION_BROWSER_H
#define HEAPWIRE_TOOLS_CLI_INVOCATION_BROWSER_H

#include "proto/base/error.h"

/* Starts the program that BROWSER names, or else xdg-open, and does not wait for it. It outlives this process. */
int browser_open(const char *url, struct heapwire_error *err);

#endif
