/* extent.h: checks --sample and --keep, which say how much of a title is recorded and how much of that is kept. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_IDENTITY_EXTENT_H
#define HEAPWIRE_TOOLS_LAUNCHER_IDENTITY_EXTENT_H

#include <stdint.h>

#include "proto/base/error.h"
#include "tools/launcher/identity/settings.h"

/* `what` names the option or variable. Failures here and below are HEAPWIRE_EINVALID. */
int extent_parse_sample(const char *what, const char *text, uint64_t *out_bytes, struct heapwire_error *err);

/* Checks the two settings. Where one is not given, it checks the variable that the title will inherit. */
int extent_check(const struct launch_settings *settings, struct heapwire_error *err);

#endif
