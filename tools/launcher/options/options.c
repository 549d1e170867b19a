#include "tools/launcher/options/options.h"

#include <stdio.h>
#include <string.h>

#ifdef _WIN32
enum { CAN_LOAD_LATE = true };
#else
enum { CAN_LOAD_LATE = false };
#endif

static void print_help(void)
{
    puts("Usage: heapwire-run --collector HOST:PORT [--name N] [--capture KINDS] -- PROGRAM [ARG]...\n"
         "\n"
         "Records a program to a 'heapwire serve', and exits with the program's status.\n"
         "\n"
         "  --collector HOST:PORT  Where to send the events (default: HEAPWIRE_COLLECTOR)\n"
         "  --name N               The session's name (default: the program's)\n"
         "  --label KEY=VALUE      Label the session, to find it as label:KEY=VALUE\n"
         "  --capture KINDS        A list out of heap,virtual,custom (default: all), or\n"
         "                         none to wait for 'heapwire start'");
    if (CAN_LOAD_LATE)
        puts("  --load-late            Load the agent after the program's DLLs have started,\n"
             "                         for a program that checks its own headers");
    puts("\nThe collector's token is read from HEAPWIRE_TOKEN.");
}

static bool is_capture(const char *text)
{
    if (strcmp(text, "none") == 0) return true;
    for (;; text++) {
        size_t length = strcspn(text, ",");
        bool known = false;
        for (const char *const *kind = (const char *const[]){"heap", "virtual", "custom", NULL}; *kind; kind++)
            known |= strlen(*kind) == length && strncmp(text, *kind, length) == 0;
        text += length;
        if (!known || !*text) return known;
    }
}

static int check(struct launcher_options *options, struct heapwire_error *err)
{
    struct launch_settings *settings = &options->settings;
    if (!settings->collector || !*settings->collector)
        return error_set(err, HEAPWIRE_EINVALID, "give --collector HOST:PORT, or set HEAPWIRE_COLLECTOR");
    if (settings->capture && !is_capture(settings->capture))
        return error_set(err, HEAPWIRE_EINVALID,
                         "--capture: '%.200s' is not a list out of heap,virtual,custom, or none", settings->capture);
    int rc = identity_inherit_labels(&options->labels, options->labels_variable, err);
    if (options->labels.count) settings->labels = options->labels.text;
    return rc < 0 ? rc : identity_choose_name(settings->name, options->name_variable, &settings->name, err);
}

/* Where the value of --OPTION or --OPTION=VALUE goes. False for any other word. */
static bool find_value(const char *word, struct launch_settings *settings, const char **label, const char ***out)
{
    const struct {
        const char *name, **value;
    } options[] = {{"--collector", &settings->collector},
                   {"--name", &settings->name},
                   {"--capture", &settings->capture},
                   {"--label", label}};
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < sizeof options / sizeof *options; i++) {
        *out = options[i].value;
        if (strlen(options[i].name) == length && strncmp(word, options[i].name, length) == 0) return true;
    }
    return false;
}

/* Not getopt_long, which Microsoft's C library lacks. */
int launcher_options_parse(int argc, char *const *argv, struct launcher_options *options, struct heapwire_error *err)
{
    int next = 1;
    while (next < argc && argv[next][0] == '-' && argv[next][1]) {
        const char *word = argv[next++], *equals = strchr(word, '='), *label = NULL;
        const char **value;
        if (find_value(word, &options->settings, &label, &value)) {
            if (!equals && next == argc) return error_set(err, HEAPWIRE_EINVALID, "%s needs a value", word);
            *value = equals ? equals + 1 : argv[next++];
            if (label && identity_add_label(&options->labels, label, err) < 0) return err->code;
        } else if (CAN_LOAD_LATE && strcmp(word, "--load-late") == 0) {
            options->load_late = true;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help();
            return 1;
        } else if (strcmp(word, "--version") == 0) {
            puts("heapwire-run " HEAPWIRE_VERSION);
            return 1;
        } else if (strcmp(word, "--") == 0) {
            break;
        } else {
            return error_set(err, HEAPWIRE_EINVALID, "unknown option %.200s (see --help)", word);
        }
    }
    if (next >= argc) return error_set(err, HEAPWIRE_EINVALID, "give a program to run (see --help)");
    options->program_index = next;
    return check(options, err);
}
