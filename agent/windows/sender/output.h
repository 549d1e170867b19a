/* output.h: file/port.h's file. */
#ifndef HEAPWIRE_AGENT_WINDOWS_SENDER_OUTPUT_H
#define HEAPWIRE_AGENT_WINDOWS_SENDER_OUTPUT_H

#include "agent/base/settings.h"

/* Call it with any new settings, before the title can change its folder. With `exports`, the title's children get the
 * absolute path too. */
void output_prepare(struct settings *settings, bool exports);

#endif
