/* identity.h: checks the name and the labels that a launcher is to give a session, before the program is started. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_IDENTITY_IDENTITY_H
#define HEAPWIRE_TOOLS_LAUNCHER_IDENTITY_IDENTITY_H

#include "proto/base/error.h"
#include "proto/wire/naming.h"

/* Sets *out to the option's value, or else the variable's, or else NULL. Either may be NULL or empty. */
int identity_choose_name(const char *option, const char *variable, const char **out, struct heapwire_error *err);

/* The value for HEAPWIRE_LABELS. Zeroed is empty. */
struct identity_labels {
    char text[NAMING_LABELS_BYTES];
    size_t count;
};

int identity_add_label(struct identity_labels *labels, const char *option, struct heapwire_error *err);

/* After the options: adds the labels of the variable, which may be NULL, except for keys that an option has. */
int identity_inherit_labels(struct identity_labels *labels, const char *variable, struct heapwire_error *err);

#endif
