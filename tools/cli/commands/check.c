/* check.c: the `check` command. */
#include <errno.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/error.h"
#include "tools/analysis/base/memory.h"
#include "tools/analysis/gate/budget_file.h"
#include "tools/analysis/input/selection.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/junit.h"

enum { FIRST_STACKS = 3, FIRST_FRAMES = 8 };

struct check {
    struct invocation *call;
    struct word_list limits[LIMIT_KEY_COUNT], budgets, baselines, suppressions, statuses;
    char *baseline_word, *junit_path;
    struct option_number limit, depth;
    bool all, allows_wrapper, allows_unseen_calls;
    Heapwire__Request request;

    struct budget budget;
    struct source session, baseline;
    struct verdict verdict;
};

static int parse_options(struct check *c)
{
    const struct option_spec others[] = {
        {"budget", OPTION_LIST, &c->budgets, "FILE", "An INI file of limits, whose keys are these options"},
        {"baseline", OPTION_LIST, &c->baselines, "S",
         "The session that growth is measured from. Without a limit on growth, none is allowed"},
        {"suppressions", OPTION_LIST, &c->suppressions, "FILE", "Known leaks, as lines of leak:PATTERN"},
        {"allow-exit-status", OPTION_LIST, &c->statuses, "N",
         "Also judge a title that ended with N, or with signal N - 128"},
        {"allow-wrapper", OPTION_FLAG, &c->allows_wrapper, NULL,
         "Also judge a launcher, shell or build tool that started other programs"},
        {"allow-unseen-calls", OPTION_FLAG, &c->allows_unseen_calls, NULL,
         "Also judge a heap that may lack some of the title's calls"},
        {"junit", OPTION_TEXT, &c->junit_path, "FILE", "Also write a JUnit report"},
        {"limit", OPTION_COUNT, &c->limit, "N", "Show N stacks per broken limit (0 for all; text has 3 by default)"},
        {"depth", OPTION_COUNT, &c->depth, "N", "Show N frames of each (0 for all; text has 8 by default)"},
        {"all", OPTION_FLAG, &c->all, NULL, "Show every stack, with every frame"},
        {0},
    };
    struct option_spec options[LIMIT_KEY_COUNT + sizeof others / sizeof *others];
    for (size_t i = 0; i < LIMIT_KEY_COUNT; i++)
        options[i] = (struct option_spec){limit_keys[i].name, OPTION_LIST, &c->limits[i], limit_keys[i].value_name,
                                          limit_keys[i].help};
    memcpy(options + LIMIT_KEY_COUNT, others, sizeof others);
    int rc = selection_parse(c->call, options, SELECTION_WHOLE, &c->request);
    if (rc != 0 || !c->baselines.count) return rc;
    c->baseline_word = c->baselines.items[0];
    return c->baselines.count == 1 ? 0
                                   : error_set(c->call->err, HEAPWIRE_EINVALID, "--baseline can be given only once");
}

static int add_option(struct check *c, const struct limit_key *key, const char *text, const char *origin)
{
    const Heapwire__Selection *s = c->request.selection;
    struct heapwire_error *err = c->call->err;
    struct limit place = {.section = "", .origin = origin, .selection = s};
    struct word_list allocators = {.items = s->allocators, .count = s->n_allocators};
    int rc = budget_add(c->call, &c->budget, key, text, place, allocators);
    return rc < 0 ? error_set(err, rc, "%s: %s", origin, err->message) : 0;
}

static int gather_limits(struct check *c)
{
    struct invocation *call = c->call;
    for (size_t i = 0; i < LIMIT_KEY_COUNT; i++)
        for (size_t j = 0; j < c->limits[i].count; j++)
            TRY(add_option(c, &limit_keys[i], c->limits[i].items[j],
                           invocation_keep(call, memory_format("--%s", limit_keys[i].name))));
    for (size_t i = 0; i < c->budgets.count; i++)
        TRY(budget_file_read(call, &c->budget, c->budgets.items[i], c->request.selection));
    for (size_t i = 0; i < c->suppressions.count; i++)
        TRY(suppressions_read(&c->budget.suppressions, c->suppressions.items[i], call->err));

    const struct limit *growth = NULL;
    for (size_t i = 0; i < c->budget.limits.count && !growth; i++)
        if (c->budget.limits.items[i].of_growth) growth = &c->budget.limits.items[i];
    if (growth && !c->baseline_word)
        return error_set(call->err, HEAPWIRE_EINVALID, "%s: a limit on growth needs --baseline", growth->origin);
    if (!growth && c->baseline_word) return add_option(c, &limit_keys[LIMIT_KEY_GROWTH], "0", "--baseline");
    if (c->budget.limits.count) return 0;
    return error_set(call->err, HEAPWIRE_EINVALID,
                     "there is no limit to check: give --max-unfreed, --max-peak, --baseline or --budget");
}

static int reach_verdict(struct check *c)
{
    struct invocation *call = c->call;
    TRY(gather_limits(c));
    uint64_t *statuses = invocation_keep(call, calloc(c->statuses.count + 1, sizeof *statuses));
    for (size_t i = 0; i < c->statuses.count; i++)
        TRY(options_number("--allow-exit-status", c->statuses.items[i], &statuses[i], call->err));

    TRY(source_open(&c->session, connection_ask_for_source, call, c->request.session, call->err));
    int rc =
        c->baseline_word ? source_open(&c->baseline, connection_ask_for_source, call, c->baseline_word, call->err) : 0;
    if (rc < 0) return error_set(call->err, rc, "--baseline: %s", call->err->message);
    return judge_run(&c->session, c->baseline_word ? &c->baseline : NULL, &c->budget,
                     (struct allowances){statuses, c->statuses.count, c->allows_wrapper, c->allows_unseen_calls},
                     &c->verdict, call->err);
}

static struct verdict_report make_report(const struct check *c, bool for_people)
{
    bool whole = c->all || !for_people, brief = !c->depth.given && !whole;
    return (struct verdict_report){.verdict = &c->verdict,
                                   .session = c->session.session,
                                   .baseline = c->baseline.session,
                                   .suppressions = &c->budget.suppressions,
                                   .max_stacks = c->limit.given || whole ? c->limit.value : FIRST_STACKS,
                                   .max_frames = brief ? FIRST_FRAMES : c->depth.value,
                                   .brief = brief};
}

/* Writes the verdict, or else the error. */
static int write_junit(const struct check *c, const char *error, struct heapwire_error *err)
{
    FILE *file = fopen(c->junit_path, "we");
    struct verdict_report report = make_report(c, true);
    if (file && error) junit_write_error(file, error);
    if (file && !error) junit_write(file, &report);
    int cause = !file || fflush(file) != 0 || ferror(file) ? errno : 0;
    if (file && fclose(file) != 0 && !cause) cause = errno;
    return cause ? error_set(err, HEAPWIRE_EFAILED, "cannot write %.500s: %s", c->junit_path, strerror(cause)) : 0;
}

/* Where its file name was left out, --junit takes the next word, which may be a budget or a session. */
static int refuse_other_file(const char *path, struct heapwire_error *err)
{
    if (connection_is_session_file(path))
        return error_set(err, HEAPWIRE_EINVALID, "--junit %.500s is a session, not a report", path);
    const char *dot = path ? strrchr(path, '.') : NULL;
    struct stat info, out;
    if (!path || (dot && strcasecmp(dot, ".xml") == 0) || stat(path, &info) < 0 || !S_ISREG(info.st_mode)) return 0;
    if (fstat(STDOUT_FILENO, &out) == 0 && out.st_dev == info.st_dev && out.st_ino == info.st_ino) return 0;
    FILE *file = fopen(path, "re");
    int first = file ? getc(file) : EOF;
    if (file) fclose(file);
    if (first == EOF || first == '<') return 0;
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
    if (c->verdict.outcome != OUTCOME_UNJUDGED) return c->verdict.outcome == OUTCOME_OVER ? EXIT_OVER_BUDGET : 0;
    return error_set(call->err, HEAPWIRE_EFAILED, "cannot judge: %s",
                     (char *)invocation_keep(call, verdict_first_doubt(&c->verdict)));
}

static int run(struct invocation *call)
{
    struct check c = {.call = call, .request = HEAPWIRE__REQUEST__INIT};
    int rc = parse_options(&c);
    if (rc == COMMAND_DONE_EARLY) return rc;
    TRY(refuse_other_file(c.junit_path, call->err));
    /* An earlier run's report must not stand for this one, however this one ends. A pipe is opened only once. */
    struct stat info;
    if (rc == 0 && c.junit_path && stat(c.junit_path, &info) == 0 && S_ISREG(info.st_mode))
        rc = write_junit(&c, "the check did not finish", call->err);
    if (rc == 0) rc = reach_verdict(&c);

    struct heapwire_error junit_error = {0};
    int junit_rc = c.junit_path ? write_junit(&c, rc < 0 ? call->err->message : NULL, &junit_error) : 0;
    if (rc == 0) rc = print_verdict(&c);
    if (rc >= 0 && junit_rc < 0) rc = error_set(call->err, junit_rc, "%s", junit_error.message);
    judge_release(&c.verdict);
    source_close(&c.baseline);
    source_close(&c.session);
    budget_release(&c.budget);
    return rc;
}

const struct command command_check = {
    .name = "check",
    .arguments = "[S]",
    .max_words = 1,
    .summary = "Hold a session against limits or a baseline, as a gate in CI",
    .details = "It exits with 0 if every limit is kept, and with 1 after printing the stacks that break one. It exits "
               "with 3 where it cannot judge: the session is incomplete, the title failed, the baseline is the session "
               "itself, an allocator was not captured or a selection matches nothing. Allocator A is as for "
               "--allocator, or all.",
    .examples = "heapwire check --max-unfreed heap=0 --max-peak heap=512MiB --suppressions known-leaks.txt\n"
                "heapwire check --baseline label:branch=main --max-growth 2% --from mark:level2\n"
                "heapwire check nightly --budget memory.ini --junit memory.xml",
    .run = run,
};
