#include "tools/launcher/options/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/units.h"
#include "tools/launcher/attach/attach.h"
#include "tools/launcher/identity/extent.h"

#ifdef _WIN32
enum { CAN_LOAD_LATE = true };
#else
enum { CAN_LOAD_LATE = false };
#endif

static void print_help(void)
{
    puts("Usage: heapwire-run --collector HOST:PORT [OPTION]... -- PROGRAM [ARG]...\n"
         "       heapwire-run --collector HOST:PORT [OPTION]... --attach PID [--for TIME]\n"
         "\n"
         "Records a program to a 'heapwire serve' or to a file, and exits with the\n"
         "program's status.\n"
         "\n"
         "  --collector HOST:PORT  Where to send the events (default: HEAPWIRE_COLLECTOR)\n"
         "  --output FILE          In place of that: record to this new file, for\n"
         "                         'heapwire import' (default: HEAPWIRE_OUTPUT)\n"
         "  --name N               The session's name (default: the program's)\n"
         "  --label KEY=VALUE      Label the session, to find it as label:KEY=VALUE\n"
         "  --capture KINDS        A list out of heap,virtual,custom (default: all), or\n"
         "                         none to wait for 'heapwire start'\n"
         "  --hook SPEC            Record a function as the allocator custom:ID, as in\n"
         "                         7:alloc:PoolAlloc:2 or 7:free:PoolFree:2\n"
         "  --scan-pool A          Also look for leaks in this custom allocator, given\n"
         "                         as custom:ID, as custom or by its name\n"
         "  --no-snapshot          Take no snapshot as the program exits\n"
         "  --sample SIZE          Record the heap only once in SIZE bytes on average,\n"
         "                         such as 512KiB. Its figures are then estimates\n"
         "  --keep TIME|SIZE       Keep the detail of only the newest part, such as\n"
         "                         10m or 2GiB\n"
         "  --attach PID           Record a running process until Ctrl-C, and leave it\n"
         "                         running\n"
         "  --for TIME             With --attach: stop after this long, such as 30s");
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

/* An option wins over the variables. Of those, the file wins, as it does in the agent. */
static int choose_target(struct launcher_options *options, struct heapwire_error *err)
{
    struct launch_settings *settings = &options->settings;
    if (settings->collector && settings->output)
        return error_set(err, HEAPWIRE_EINVALID, "give --collector or --output, not both");
    if (!settings->collector && !settings->output) {
        if (options->output_variable && *options->output_variable)
            settings->output = options->output_variable;
        else
            settings->collector = options->collector_variable;
    }
    const char *target = settings->output ? settings->output : settings->collector;
    if (!target || !*target)
        return error_set(err, HEAPWIRE_EINVALID,
                         "give --collector HOST:PORT or --output FILE, or set HEAPWIRE_COLLECTOR or HEAPWIRE_OUTPUT");
    if (settings->output) settings->token = NULL;
    const char *capture = settings->capture ? settings->capture : getenv("HEAPWIRE_CAPTURE");
    if (settings->output && capture && strcmp(capture, "none") == 0)
        return error_set(err, HEAPWIRE_EINVALID, "--capture none waits for 'heapwire start', which needs a collector");
    return 0;
}

static int check(struct launcher_options *options, struct heapwire_error *err)
{
    struct launch_settings *settings = &options->settings;
    TRY(choose_target(options, err));
    if (settings->capture && !is_capture(settings->capture))
        return error_set(err, HEAPWIRE_EINVALID,
                         "--capture: '%.200s' is not a list out of heap,virtual,custom, or none", settings->capture);
    TRY(extent_check(settings, err));
    TRY(identity_inherit_labels(&options->labels, options->labels_variable, err));
    if (options->labels.count) settings->labels = options->labels.text;
    const char *capture = settings->capture ? settings->capture : getenv("HEAPWIRE_CAPTURE");
    TRY(hook_list_finish(&options->hooks, options->hooks_variable, capture, err));
    if (options->hooks.count) settings->hooks = options->hooks.text;
    TRY(scan_pools_finish(&options->scan_pools, options->scan_pools_variable, capture, err));
    if (*options->scan_pools.text) settings->scan_pools = options->scan_pools.text;
    return identity_choose_name(settings->name, options->name_variable, &settings->name, err);
}

/* The values that are not kept as they are typed. */
struct typed {
    const char *label, *hook, *scan_pool, *process_id, *duration;
};

static int choose_title(const struct typed *typed, bool has_program, struct launcher_options *options,
                        struct heapwire_error *err)
{
    if (!typed->process_id) {
        if (typed->duration) return error_set(err, HEAPWIRE_EINVALID, "--for needs --attach");
        return has_program ? 0
                           : error_set(err, HEAPWIRE_EINVALID, "give a program to run, or --attach PID (see --help)");
    }
    if (has_program) return error_set(err, HEAPWIRE_EINVALID, "give a program to run or --attach, not both");
    TRY(attach_parse_process_id("--attach", typed->process_id, &options->process_id, err));
    if (typed->duration && units_parse_duration(typed->duration, &options->duration_ns, err) < 0)
        return error_set(err, HEAPWIRE_EINVALID, "--for: %.900s", err->message);
    if (typed->duration && !options->duration_ns) return error_set(err, HEAPWIRE_EINVALID, "--for: give more than 0 s");
    return attach_check_settings(&options->settings, err);
}

/* Where the value of --OPTION or --OPTION=VALUE goes. False for any other word. */
static bool find_value(const char *word, struct launch_settings *settings, struct typed *typed, const char ***out)
{
    const struct {
        const char *name, **value;
    } options[] = {{"--collector", &settings->collector},
                   {"--output", &settings->output},
                   {"--name", &settings->name},
                   {"--capture", &settings->capture},
                   {"--sample", &settings->sample},
                   {"--keep", &settings->keep},
                   {"--label", &typed->label},
                   {"--hook", &typed->hook},
                   {"--scan-pool", &typed->scan_pool},
                   {"--attach", &typed->process_id},
                   {"--for", &typed->duration}};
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
    struct typed typed = {0};
    while (next < argc && argv[next][0] == '-' && argv[next][1]) {
        const char *word = argv[next++], *equals = strchr(word, '=');
        const char **value;
        if (find_value(word, &options->settings, &typed, &value)) {
            if (!equals && next == argc) return error_set(err, HEAPWIRE_EINVALID, "%s needs a value", word);
            *value = equals ? equals + 1 : argv[next++];
            if (value == &typed.label) TRY(identity_add_label(&options->labels, typed.label, err));
            if (value == &typed.hook) TRY(hook_list_add(&options->hooks, typed.hook, err));
            if (value == &typed.scan_pool) TRY(scan_pools_add(&options->scan_pools, typed.scan_pool, err));
        } else if (strcmp(word, "--no-snapshot") == 0) {
            options->settings.no_snapshot = true;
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
    TRY(choose_title(&typed, next < argc, options, err));
    options->program_index = next;
    return check(options, err);
}
