/* options.h: heapwire-run's command line, on every system. */
#ifndef HEAPWIRE_TOOLS_LAUNCHER_OPTIONS_OPTIONS_H
#define HEAPWIRE_TOOLS_LAUNCHER_OPTIONS_OPTIONS_H

#include "tools/launcher/identity/identity.h"
#include "tools/launcher/identity/settings.h"

/* As for the heapwire command. */
enum { EXIT_USAGE = 2, EXIT_FAILED = 3 };

struct launcher_options {
    struct launch_settings settings;             /* Points into the arguments, and at what follows. */
    const char *name_variable, *labels_variable; /* HEAPWIRE_NAME and HEAPWIRE_LABELS, or NULL. */
    struct identity_labels labels;
    bool load_late;    /* Only on Windows. */
    int program_index; /* Of the first word that is the program's. */
};

/* Changes only what the arguments give, so fill *options from the environment first. Returns 1 if it printed the help
 * or the version, and that was all that was wanted. */
int launcher_options_parse(int argc, char *const *argv, struct launcher_options *options, struct heapwire_error *err);

#endif
