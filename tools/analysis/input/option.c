#include "tools/analysis/input/option.h"

#include <ctype.h>
#include <errno.h>
#include <popt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "heapwire.pb-c.h"
#include "proto/base/units.h"
#include "proto/wire/message.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/base/memory.h"
#include "tools/cli/invocation/help.h"

enum { GROUP_OWN, GROUP_SELECTION, GROUP_COMMON, GROUP_COUNT, GROUP_STRIDE = 1000 };

/* The invocation owns each array that the list has had. The last item is followed by NULL. */
static void list_add(struct invocation *call, struct word_list *list, char *word)
{
    if (list->count == list->capacity) {
        list->capacity = 2 * list->capacity + 8;
        char **grown = invocation_keep(call, calloc(list->capacity + 1, sizeof(char *)));
        if (list->count) memcpy(grown, list->items, list->count * sizeof(char *));
        list->items = grown;
    }
    list->items[list->count++] = word;
}

struct word_list options_split(struct invocation *call, const char *text)
{
    struct word_list list = {0};
    char *rest = invocation_keep(call, strdup(text));
    while (rest) {
        char *word = strsep(&rest, ",");
        list_add(call, &list, word + strspn(word, " "));
    }
    return list;
}

int options_number(const char *what, const char *text, uint64_t *out, struct heapwire_error *err)
{
    char *end = NULL;
    errno = 0;
    *out = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[0]) || *end)
        return error_set(err, HEAPWIRE_EINVALID, "%s: '%s' is not a whole number from 0 up", what, text);
    if (errno) return error_set(err, HEAPWIRE_EINVALID, "%s: '%s' does not fit in 64 bits", what, text);
    return 0;
}

static bool same_name(const char *typed, const char *name)
{
    for (; *typed && *name; typed++, name++)
        if ((*typed == '-' ? '_' : tolower((unsigned char)*typed)) != *name) return false;
    return *typed == *name;
}

int options_choose(const char *what, const char *text, const struct option_choice *choices, int *out,
                   struct heapwire_error *err)
{
    for (const struct option_choice *c = choices; c->name; c++) {
        if (!same_name(text, c->name)) continue;
        *out = c->value;
        return 0;
    }
    char *names = NULL;
    for (const struct option_choice *c = choices; c->name; c++)
        if (c == choices || c->value != c[-1].value) memory_append(&names, "%s%s", names ? ", " : "", c->name);
    error_format(err, HEAPWIRE_EINVALID, "%s: '%.200s' is not one of %s", what, text, names ? names : "");
    free(names);
    return HEAPWIRE_EINVALID;
}

int options_check_directories(const char *what, const struct word_list *paths, struct heapwire_error *err)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct stat info;
        int cause = stat(paths->items[i], &info) < 0 ? errno : S_ISDIR(info.st_mode) ? 0 : ENOTDIR;
        if (cause) return error_set(err, HEAPWIRE_EINVALID, "%s %s: %s", what, paths->items[i], strerror(cause));
    }
    return 0;
}

static int parse_kinds(struct invocation *call, const char *what, const char *text, uint64_t *out)
{
    enum {
        HEAP = HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP,
        VIRTUAL = HEAPWIRE__CAPTURE_KIND__CAPTURE_VIRTUAL,
        CUSTOM = HEAPWIRE__CAPTURE_KIND__CAPTURE_CUSTOM,
    };
    static const struct option_choice kinds[] = {
        {"heap", HEAP}, {"virtual", VIRTUAL}, {"custom", CUSTOM}, {"all", MESSAGE_ALL_KINDS}, {"none", 0}, {0}};
    struct word_list names = options_split(call, text);
    *out = 0;
    for (size_t i = 0; i < names.count; i++) {
        int bits = 0;
        int rc = options_choose(what, names.items[i], kinds, &bits, call->err);
        if (rc < 0) return rc;
        if (!bits && names.count > 1)
            return error_set(call->err, HEAPWIRE_EINVALID, "%s: 'none' cannot be combined with other kinds", what);
        *out |= (uint64_t)bits;
    }
    return 0;
}

int options_store(struct invocation *call, const struct option_spec *spec, const char *what, char *value)
{
    struct heapwire_error *err = call->err;
    if (!*value) return error_set(err, HEAPWIRE_EINVALID, "%s: the value is empty", what);

    struct option_number *number = spec->target;
    struct time_spec time;
    int rc = 0;
    switch (spec->kind) {
    case OPTION_LIST: list_add(call, spec->target, value); return 0;
    case OPTION_COUNT: number->given = true; return options_number(what, value, &number->value, err);
    case OPTION_KINDS: number->given = true; return parse_kinds(call, what, value, &number->value);
    case OPTION_SIZE:
        number->given = true;
        rc = units_parse_size(value, &number->value, err);
        break;
    case OPTION_DURATION:
        number->given = true;
        rc = units_parse_duration(value, &number->value, err);
        break;
    default:
        *(char **)spec->target = value;
        if (spec->kind == OPTION_TIME) rc = units_parse_time(value, &time, err);
    }
    return rc < 0 ? error_set(err, HEAPWIRE_EINVALID, "%s: %s", what, err->message) : 0;
}

/* Whoever gives two filters expects both to apply, so the second must not just replace the first. */
static int refuse_repeat(const struct invocation *call, const struct option_spec *spec, uint64_t *seen, int index)
{
    bool is_repeat = *seen >> index & 1 && spec->kind != OPTION_LIST && spec->kind != OPTION_FLAG;
    *seen |= (uint64_t)1 << index;
    return is_repeat ? error_set(call->err, HEAPWIRE_EINVALID, "--%s can be given only once", spec->name) : 0;
}

static int take_option(struct invocation *call, poptContext context, int group, const struct option_spec *spec)
{
    if (spec->kind == OPTION_FLAG) {
        *(bool *)spec->target = true;
        return 0;
    }
    char *value = invocation_keep(call, poptGetOptArg(context));
    if (group != GROUP_OWN)
        memory_append(group == GROUP_COMMON ? &call->place_options : &call->selection_options, " --%s %s", spec->name,
                      (char *)invocation_keep(call, format_shell_word(value)));
    return options_store(call, spec, invocation_keep(call, memory_format("--%s", spec->name)), value);
}

/* Reports the first mistake, but reads on, since a later option may say where to report it. */
static int take_options(struct invocation *call, poptContext context,
                        const struct option_spec *const groups[GROUP_COUNT], const bool *help)
{
    struct heapwire_error first = {0};
    uint64_t seen = 0;
    for (int found, left = call->argc; left && !*help && (found = poptGetNextOpt(context)) != -1; left--) {
        int rc, group = (found - 1) / GROUP_STRIDE, index = (found - 1) % GROUP_STRIDE;
        if (found < 0)
            rc = error_set(call->err, HEAPWIRE_EINVALID, "%.200s: %s (see 'heapwire %s --help')",
                           poptBadOption(context, 0), poptStrerror(found), call->command->name);
        else
            rc = take_option(call, context, group, &groups[group][index]);
        if (rc == 0 && group == GROUP_SELECTION) rc = refuse_repeat(call, &groups[group][index], &seen, index);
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
        for (int i = 0; groups[group] && groups[group][i].name; i++) {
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

int options_parse(struct invocation *call, const struct option_spec *own, const struct option_spec *selection)
{
    enum command_role role = call->command->role;
    bool help = false;
    const struct option_spec common[] = {
        {"json", OPTION_FLAG, &call->json, NULL, "Print one JSON object"},
        {"collector", OPTION_TEXT, &call->collector, "HOST:PORT",
         "Use a running collector (HEAPWIRE_COLLECTOR), with the token in HEAPWIRE_TOKEN"},
        {"store", OPTION_TEXT, &call->store, "DIR",
         "The folder of sessions (HEAPWIRE_STORE; default $XDG_DATA_HOME/heapwire)"},
        {"help", OPTION_FLAG, &help, NULL, "Show this help"},
        {0},
    };
    size_t first_common = role == COMMAND_ANSWERS ? 0 : role == COMMAND_SERVES ? 2 : 1;
    const struct option_spec *const groups[GROUP_COUNT] = {own, selection, common + first_common};

    struct poptOption *table = invocation_keep(call, make_popt_table(groups));
    unsigned flags = POPT_CONTEXT_NO_EXEC | (role == COMMAND_LAUNCHES ? POPT_CONTEXT_POSIXMEHARDER : 0);
    poptContext context = memory_check(poptGetContext("heapwire", call->argc, call->argv, table, flags));
    int rc = take_options(call, context, groups, &help);
    for (const char *word; (word = poptGetArg(context));)
        list_add(call, &call->words, invocation_keep(call, strdup(word)));
    poptFreeContext(context);

    if (rc < 0) return rc;
    if (!help) return check_words(call);
    help_print_command(&call->out, call->command, own, selection, groups[GROUP_COMMON]);
    return COMMAND_DONE_EARLY;
}
