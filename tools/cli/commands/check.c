/* check.c: the `check` command. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "proto/os/files.h"
#include "proto/os/system.h"
#include "tools/analysis/base/exit_status.h"
#include "tools/analysis/gate/budget_file.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/junit.h"

enum { FIRST_STACKS = 3 };

static struct {
    struct word_list limits[8], budgets, suppressions, statuses;
    char *baseline, *junit_path;
    struct option_number limit, depth;
    bool all, allows_wrapper, allows_unseen_calls;
} given;

/* The first have the names of limit_keys. */
static const struct option_spec options[] = {
    {"max-unfreed", OPTION_LIST, &given.limits[0], "A=SIZE", .help = "The most unfreed bytes in allocator A"},
    {"max-lost", OPTION_LIST, &given.limits[1], "A=SIZE",
     .help = "The most bytes that the snapshot found lost in the heap, or in a scanned pool"},
    {"max-peak", OPTION_LIST, &given.limits[2], "A=SIZE",
     .help = "The highest usage of allocator A, or of the process if A is resident or private"},
    {"max-growth", OPTION_LIST, &given.limits[3], "[A=]SIZE|N%",
     .help = "How far unfreed bytes and peak may each rise above the baseline's, in each allocator"},
    {"max-unfreed-growth", OPTION_LIST, &given.limits[4], "[A=]SIZE|N%", .help = "The same for unfreed bytes alone"},
    {"max-peak-growth", OPTION_LIST, &given.limits[5], "[A=]SIZE|N%", .help = "The same for the peak alone"},
    {"max-frame-allocations", OPTION_LIST, &given.limits[6], "A=N", .help = "The most allocations in any one frame"},
    {"max-frame-bytes", OPTION_LIST, &given.limits[7], "A=SIZE", .help = "The most bytes allocated in any one frame"},
    {"budget", OPTION_LIST, &given.budgets, "FILE", .help = "An INI file of limits, whose keys are these options"},
    {"baseline", OPTION_TEXT, &given.baseline, "S", .refuses_repeat = true,
     .help = "The session that growth is measured from. Without a limit on growth, none is allowed"},
    {"suppressions", OPTION_LIST, &given.suppressions, "FILE", .help = "Known leaks, as lines of leak:PATTERN"},
    {"allow-exit-status", OPTION_LIST, &given.statuses, "N",
     .help = "Also judge a title that ended with N, or with signal N - 128"},
    {"allow-wrapper", OPTION_FLAG, &given.allows_wrapper,
     .help = "Also judge a launcher, shell or build tool that started other programs"},
    {"allow-unseen-calls", OPTION_FLAG, &given.allows_unseen_calls,
     .help = "Also judge a heap that may lack some of the title's calls"},
    {"junit", OPTION_TEXT, &given.junit_path, "FILE", .help = "Also write a JUnit report"},
    {"limit", OPTION_COUNT, &given.limit, "N",
     .help = "Show N stacks per broken limit (0 for all; text has 3 by default)"},
    {"depth", OPTION_COUNT, &given.depth, "N", .help = "Show N frames of each (0 for all; text has 8 by default)"},
    {"all", OPTION_FLAG, &given.all, .help = "Show every stack, with every frame"},
    {0},
};

struct check {
    struct invocation *call;
    struct budget budget;
    struct source session, baseline;
    struct verdict verdict;
};

static int add_option(struct check *c, const struct limit_key *key, const char *text, const char *origin)
{
    const Heapwire__Selection *s = c->call->selection;
    struct heapwire_error *err = c->call->err;
    struct limit place = {.section = "", .origin = origin, .selection = s};
    struct word_list allocators = {.items = s->allocators, .count = s->n_allocators};
    int rc = budget_add(&c->budget, key, text, place, allocators, err);
    return rc < 0 ? error_set(err, rc, "%s: %s", origin, err->message) : 0;
}

static int gather_limits(struct check *c)
{
    struct invocation *call = c->call;
    for (const struct option_spec *spec = options; limit_find_key(spec->name); spec++) {
        const struct word_list *values = spec->target;
        const char *origin = invocation_keep(call, memory_format("--%s", spec->name));
        for (size_t i = 0; i < values->count; i++)
            TRY(add_option(c, limit_find_key(spec->name), values->items[i], origin));
    }
    for (size_t i = 0; i < given.budgets.count; i++)
        TRY(budget_file_read(&c->budget, given.budgets.items[i], call->selection, call->err));
    for (size_t i = 0; i < given.suppressions.count; i++)
        TRY(suppressions_read(&c->budget.suppressions, given.suppressions.items[i], call->err));

    const struct limit *growth = NULL;
    for (size_t i = 0; i < c->budget.limits.count && !growth; i++)
        if (c->budget.limits.items[i].of_growth) growth = &c->budget.limits.items[i];
    if (growth && !given.baseline)
        return error_set(call->err, HEAPWIRE_EINVALID, "%s: a limit on growth needs --baseline", growth->origin);
    if (!growth && given.baseline) return add_option(c, limit_find_key("max-growth"), "0", "--baseline");
    if (c->budget.limits.count) return 0;
    return error_set(call->err, HEAPWIRE_EINVALID,
                     "there is no limit to check: give --max-lost, --max-unfreed, --max-peak, --baseline or --budget");
}

static int reach_verdict(struct check *c)
{
    struct invocation *call = c->call;
    TRY(gather_limits(c));
    uint64_t *statuses = invocation_keep(call, calloc(given.statuses.count + 1, sizeof *statuses));
    for (size_t i = 0; i < given.statuses.count; i++)
        TRY(option_parse_number("--allow-exit-status", given.statuses.items[i], &statuses[i], call->err));

    TRY(source_open(&c->session, connection_ask_for_source, call, call->session, call->err));
    int rc = given.baseline ? source_open(&c->baseline, connection_ask_for_source, call, given.baseline, call->err) : 0;
    if (rc < 0) return error_set(call->err, rc, "--baseline: %s", call->err->message);
    return judge_run(
        &c->session, given.baseline ? &c->baseline : NULL, &c->budget,
        (struct allowances){statuses, given.statuses.count, given.allows_wrapper, given.allows_unseen_calls},
        &c->verdict, call->err);
}

static struct verdict_report make_report(const struct check *c, bool for_people)
{
    bool whole = given.all || !for_people;
    return (struct verdict_report){.verdict = &c->verdict,
                                   .session = c->session.session,
                                   .baseline = c->baseline.session,
                                   .suppressions = &c->budget.suppressions,
                                   .max_stacks = given.limit.given || whole ? given.limit.value : FIRST_STACKS,
                                   .style = stack_choose_style(given.depth, whole)};
}

/* Writes the verdict, or else the error. */
static int write_junit(const struct check *c, const char *error, struct heapwire_error *err)
{
    FILE *file = NULL;
    int rc = files_open_output(given.junit_path, &file);
    struct verdict_report report = make_report(c, true);
    if (file && error) junit_write_error(file, error);
    if (file && !error) junit_write(file, &report);
    const char *cause = !file ? system_error_text(rc) : fflush(file) != 0 || ferror(file) ? strerror(errno) : NULL;
    if (file && fclose(file) != 0 && !cause) cause = strerror(errno);
    return cause ? error_set(err, HEAPWIRE_EFAILED, "cannot write %.500s: %s", given.junit_path, cause) : 0;
}

/* Where its file name was left out, --junit takes the next word, which may be a budget or a session. */
static int refuse_other_file(const char *path, struct heapwire_error *err)
{
    if (connection_is_session_file(path))
        return error_set(err, HEAPWIRE_EINVALID, "--junit %.500s is a session, not a report", path);
    const char *dot = path ? strrchr(path, '.') : NULL;
    if (!path || (dot && strcasecmp(dot, ".xml") == 0) || !files_is_regular(path)) return 0;
    char first;
    if (files_is_at(fileno(stdout), path) || files_read_start(path, &first, 1) < 1 || first == '<') return 0;
    return error_set(err, HEAPWIRE_EINVALID, "--junit %.500s would overwrite a file that is not a report", path);
}

static int print_verdict(const struct check *c)
{
    struct invocation *call = c->call;
    struct verdict_report report = make_report(c, !call->json);
    if (call->json)
        verdict_emit(&(struct json_writer){.file = stdout}, &report);
    else
        verdict_print(&call->out, &report);
    if (c->verdict.outcome == OUTCOME_OVER) call->exit_status = EXIT_OVER_BUDGET;
    if (c->verdict.outcome != OUTCOME_UNJUDGED) return 0;
    return error_set(call->err, HEAPWIRE_EFAILED, "cannot judge: %s",
                     (char *)invocation_keep(call, verdict_first_reason(&c->verdict)));
}

/* `rc` is that of reading the arguments. A failure there is written to the JUnit report like any other. */
static int check_and_report(struct invocation *call, int rc)
{
    struct check c = {.call = call};
    TRY(refuse_other_file(given.junit_path, call->err));
    /* An earlier run's report must not stand for this one, however this one ends. A pipe is opened only once. */
    if (rc == 0 && given.junit_path && files_is_regular(given.junit_path))
        rc = write_junit(&c, "the check did not finish", call->err);
    if (rc == 0) rc = reach_verdict(&c);

    struct heapwire_error junit_error = {0};
    int junit_rc = given.junit_path ? write_junit(&c, rc < 0 ? call->err->message : NULL, &junit_error) : 0;
    if (rc == 0) rc = print_verdict(&c);
    if (rc == 0 && junit_rc < 0) rc = error_set(call->err, junit_rc, "%s", junit_error.message);
    judge_release(&c.verdict);
    source_close(&c.baseline);
    source_close(&c.session);
    budget_release(&c.budget);
    return rc;
}

static int run(struct invocation *call)
{
    return check_and_report(call, 0);
}

const struct command command_check = {
    .name = "check",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Hold a session against limits or a baseline, as a gate in CI",
    .details = "It exits with 0 if every limit is kept, and with 1 after printing the stacks that break one. It exits "
               "with 3 where it cannot judge: the session is incomplete, the title failed, the baseline is the session "
               "itself, an allocator was not captured, a snapshot is missing, a selection matches nothing or a limit "
               "lies within the error of a sample. Allocator "
               "A is as for --allocator, or all.",
    .examples = "heapwire check --max-lost heap=0 --max-peak heap=512MiB --suppressions known-leaks.txt\n"
                "heapwire check --baseline label:branch=main --max-growth 2% --from mark:level2\n"
                "heapwire check nightly --budget memory.ini --junit memory.xml",
    .options = options,
    .selection = SELECTION_WHOLE,
    .run = run,
    .on_wrong_usage = check_and_report,
};
