/* heapwire-run: records a program to a collector elsewhere or to a file, on a machine that has only the agent. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/launcher/collector_link.h"
#include "tools/launcher/linux/attach/title.h"
#include "tools/launcher/linux/process.h"
#include "tools/launcher/options/options.h"
#include "tools/launcher/output_file.h"

static int report(const struct heapwire_error *err, int status)
{
    fprintf(stderr, "heapwire-run: %s\n", err->message);
    return status;
}

/* The recording has worked whatever happens here. */
static void summarize(const struct launch_settings *settings, uint64_t session_id)
{
    struct heapwire_error err = {0};
    struct collector_link c;
    if (collector_link_open(settings->collector, &c, &err) < 0 ||
        summary_print(&c.link, settings->token, session_id, &err) < 0)
        fprintf(stderr, "heapwire-run: session %" PRIu64 " has ended, but the collector gave no summary: %s\n",
                session_id, err.message);
    collector_link_close(&c);
}

static int attach(const struct launcher_options *options, const struct output_file *output, struct heapwire_error *err)
{
    struct running_title *title = NULL;
    struct attach a = {0};
    const char *path = options->settings.output, *until = options->duration_ns ? "" : ", until Ctrl-C";
    process_take_signals(&(struct process_inheritance){0});
    int rc = running_title_open(options->process_id, &title, err);
    if (rc == 0) rc = running_title_begin(title, &a, &options->settings, err);
    if (rc == 0 && path)
        fprintf(stderr, "heapwire-run: recording process %" PRIu64 " to %s%s\n", options->process_id, path, until);
    else if (rc == 0)
        fprintf(stderr, "heapwire-run: recording process %" PRIu64 " as session %" PRIu64 "%s\n", options->process_id,
                a.session_id, until);
    if (rc == 0) rc = attach_record(&a, options->duration_ns, err);
    if (path && a.serial) output_file_conclude(output, (struct outcome){0});
    if (!path && rc == 0) summarize(&options->settings, a.session_id);
    running_title_close(title);
    return rc;
}

int main(int argc, char **argv)
{
    const char *children = getenv("HEAPWIRE_CHILDREN");
    struct launcher_options options = {.settings = {.token = getenv("HEAPWIRE_TOKEN"),
                                                    .only = getenv("HEAPWIRE_ONLY"),
                                                    .children = children && strcmp(children, "1") == 0},
                                       .collector_variable = getenv("HEAPWIRE_COLLECTOR"),
                                       .output_variable = getenv("HEAPWIRE_OUTPUT"),
                                       .name_variable = getenv("HEAPWIRE_NAME"),
                                       .labels_variable = getenv("HEAPWIRE_LABELS"),
                                       .hooks_variable = getenv("HEAPWIRE_HOOKS"),
                                       .scan_pools_variable = getenv("HEAPWIRE_SCAN_POOL")};
    struct heapwire_error err = {0};
    int rc = launcher_options_parse(argc, argv, &options, &err);
    if (rc != 0) return rc < 0 ? report(&err, EXIT_USAGE) : 0;
    static struct output_file output;
    if (options.settings.output) {
        if (output_file_prepare(options.settings.output, options.process_id, &output, &err) < 0)
            return report(&err, EXIT_FAILED);
        options.settings.output = output.path;
    }
    if (options.process_id) return attach(&options, &output, &err) < 0 ? report(&err, EXIT_FAILED) : 0;
    struct launch_settings settings = options.settings;

    char **arguments = argv + options.program_index;
    struct executable program = {0};
    if (executable_find(arguments[0], &program, &err) < 0) return report(&err, program.failure_status);

    /* A child and not an exec, because the paths of the agent and the token lead through descriptors of this process.
     */
    struct process_inheritance inheritance;
    process_take_signals(&inheritance);
    struct launch_environment environment = {0};
    struct process_end end = {.status = EXIT_FAILED};
    rc = launch_environment_make(&settings, &program.program, &environment, &err);
    struct program_obstacle obstacle = executable_obstacle(&program, settings.only, &environment);
    if (rc == 0 && obstacle.rest)
        fprintf(stderr, "heapwire-run: %s%s%s\n", arguments[0], obstacle.start, obstacle.rest);
    if (rc == 0) rc = process_run(&program, arguments, &environment, &inheritance, &end, &err);
    launch_environment_release(&environment);
    if (rc == 0 && settings.output)
        output_file_conclude(&output, (struct outcome){.has_others = launch_records_descendants(&settings),
                                                       .process_id = (uint64_t)end.pid,
                                                       .exit = end.signal ? RECORDING_EXIT_SIGNAL : RECORDING_EXIT_CODE,
                                                       .exit_value = (uint32_t)(end.signal ? end.signal : end.status)});
    return rc < 0 ? report(&err, end.status) : end.status;
}
