#include "tools/cli/invocation/arguments.h"

#include <popt.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/numbers.h"
#include "tools/analysis/base/format.h"

enum { GROUP_STRIDE = 1000 };

static int refuse_repeat(const struct invocation *call, int group, int index, uint64_t seen[GROUP_COUNT])
{
    const struct option_spec *spec = &call->options[group][index];
    bool is_refused = spec->refuses_repeat && seen[group] >> index & 1;
    seen[group] |= (uint64_t)1 << index;
    return is_refused ? error_set(call->err, HEAPWIRE_EINVALID, "--%s can be given only once", spec->name) : 0;
}

static int take_option(struct invocation *call, poptContext context, int group, const struct option_spec *spec)
{
    if (spec->kind == OPTION_FLAG) {
        *(bool *)spec->target = true;
        if (group == GROUP_SELECTION) memory_append(&call->selection_options, " --%s", spec->name);
        return 0;
    }
    char *value = invocation_keep(call, poptGetOptArg(context));
    if (group != GROUP_OWN)
        memory_append(group == GROUP_COMMON ? &call->place_options : &call->selection_options, " --%s %s", spec->name,
                      (char *)invocation_keep(call, format_shell_word(value)));
    return option_store(&call->owner, spec, invocation_keep(call, memory_format("--%s", spec->name)), value, call->err);
}

/* Reports the first mistake, but reads on, since a later option may say where to report it. */
static int take_options(struct invocation *call, poptContext context)
{
    struct heapwire_error first = {0};
    uint64_t seen[GROUP_COUNT] = {0};
    for (int found, left = call->argc; left && !call->help && (found = poptGetNextOpt(context)) != -1; left--) {
        int rc, group = (found - 1) / GROUP_STRIDE, index = (found - 1) % GROUP_STRIDE;
        if (found < 0)
            rc = error_set(call->err, HEAPWIRE_EINVALID, "%.200s: %s (see 'heapwire %s --help')",
                           poptBadOption(context, 0), poptStrerror(found), call->command->name);
        else
            rc = take_option(call, context, group, &call->options[group][index]);
        if (rc == 0) rc = refuse_repeat(call, group, index, seen);
        if (rc < 0 && !first.code) first = *call->err;
    }
    if (first.code) *call->err = first;
    return first.code;
}

static struct poptOption *make_popt_table(const struct option_spec *const groups[GROUP_COUNT])
{
    struct poptOption *table = NULL;
    size_t count = 0, capacity = 0;
    for (int group = 0; group < GROUP_COUNT; group++) {
        for (int i = 0; groups[group][i].name; i++) {
            const struct option_spec *spec = &groups[group][i];
            table = memory_reserve(table, &capacity, count + 1, sizeof *table);
            table[count++] = (struct poptOption){
                .longName = spec->name,
                .shortName = strcmp(spec->name, "help") == 0 ? 'h' : '\0',
                .argInfo = spec->kind == OPTION_FLAG ? POPT_ARG_NONE : POPT_ARG_STRING,
                .val = 1 + group * GROUP_STRIDE + i,
            };
        }
    }
    table = memory_reserve(table, &capacity, count + 1, sizeof *table);
    table[count] = (struct poptOption){0};
    return table;
}

static int check_words(const struct invocation *call)
{
    const struct command *command = call->command;
    const char *gap = *command->arguments ? " " : "";
    if (call->words.count > command->max_words)
        return error_set(call->err, HEAPWIRE_EINVALID, "unexpected argument '%.200s' (usage: heapwire %s%s%s)",
                         call->words.items[command->max_words], command->name, gap, command->arguments);
    if (call->words.count < command->min_words)
        return error_set(call->err, HEAPWIRE_EINVALID, "missing argument (usage: heapwire %s%s%s)", command->name, gap,
                         command->arguments);
    /* An unset variable in a script must not turn into "the latest session". */
    for (size_t i = 0; i < call->words.count && (i == 0 || command->role != COMMAND_LAUNCHES); i++)
        if (!*call->words.items[i])
            return error_set(call->err, HEAPWIRE_EINVALID, "an argument is empty (usage: heapwire %s%s%s)",
                             command->name, gap, command->arguments);
    if (call->store && call->collector)
        return error_set(call->err, HEAPWIRE_EINVALID, "give either --store or --collector, not both");
    return 0;
}

struct selection_draft *arguments_list_options(struct invocation *call)
{
    const struct option_spec common[] = {
        {"json", OPTION_FLAG, &call->json, .help = "Print one JSON object"},
        {"collector", OPTION_TEXT, &call->collector, "HOST:PORT",
         .help = "Use a running collector (HEAPWIRE_COLLECTOR), with the token in HEAPWIRE_TOKEN"},
        {"store", OPTION_TEXT, &call->store, "DIR",
         .help = "The folder of sessions (HEAPWIRE_STORE; default $XDG_DATA_HOME/heapwire)"},
        {"help", OPTION_FLAG, &call->help, .help = "Show this help"},
        {0},
    };
    static const size_t first_taken[] = {[COMMAND_ANSWERS] = 0,
                                         [COMMAND_LAUNCHES] = 1,
                                         [COMMAND_SHOWS] = 1,
                                         [COMMAND_SERVES] = 2,
                                         [COMMAND_STANDS_ALONE] = 3};
    struct option_spec *kept = memcpy(invocation_keep(call, malloc(sizeof common)), common, sizeof common);
    struct selection_draft *draft = selection_begin(&call->owner, call->command->selection);
    call->options[GROUP_OWN] = call->command->options ? call->command->options : &kept[COUNT_OF(common) - 1];
    call->options[GROUP_SELECTION] = selection_options(draft);
    call->options[GROUP_COMMON] = kept + first_taken[call->command->role];
    return draft;
}

int arguments_parse(struct invocation *call)
{
    const struct command *command = call->command;
    if (command->before_parsing) command->before_parsing(call);
    struct selection_draft *draft = arguments_list_options(call);
    struct poptOption *table = invocation_keep(call, make_popt_table(call->options));
    unsigned flags = POPT_CONTEXT_NO_EXEC | (command->role == COMMAND_LAUNCHES ? POPT_CONTEXT_POSIXMEHARDER : 0);
    poptContext context = memory_check(poptGetContext("heapwire", call->argc, call->argv, table, flags));
    int rc = take_options(call, context);
    for (const char *word; (word = poptGetArg(context));)
        word_list_add(&call->owner, &call->words, invocation_keep(call, strdup(word)));
    poptFreeContext(context);
    if (rc < 0 || call->help) return rc;

    TRY(check_words(call));
    /* S may be left out, so the first word is one only if the command was given all that it takes. */
    if (command_takes_session(command) && call->words.count == command->max_words) call->session = call->words.items[0];
    return command->selection ? selection_finish(draft, &call->selection, call->err) : 0;
}
