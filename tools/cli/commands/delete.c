/* delete.c: the `delete` command. It chooses all the sessions before it deletes the first. */
#include <string.h>
#include <time.h>

#include "proto/base/units.h"
#include "tools/analysis/base/exit_status.h"
#include "tools/analysis/base/format.h"
#include "tools/analysis/session/labels.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/output/session.h"

enum { NS_PER_S = 1000000000 };

static const char unreadable[] = "it cannot be read, so delete it by its id";

static struct {
    struct word_list labels;
    char *age;
    bool dry_run;
} given;

static const struct option_spec options[] = {
    {"label", OPTION_LIST, &given.labels, "KEY[=VALUE]",
     .help = "Delete the sessions with this label; if repeated, with all"},
    {"older-than", OPTION_TEXT, &given.age, "TIME", .help = "Delete those that ended longer ago, such as 12h or 30d",
     .refuses_repeat = true},
    {"dry-run", OPTION_FLAG, &given.dry_run, .help = "Show what would be deleted, and delete nothing"},
    {0},
};

struct choice {
    const Heapwire__Session *session;
    const char *file;    /* The path by which it was given, or NULL for a session of the store. */
    const char *problem; /* Why it is left, or NULL. */
};

struct choices {
    struct choice *items;
    size_t count;
};

static void add_choice(struct choices *all, struct choice choice)
{
    all->items[all->count++] = choice;
}

static const Heapwire__Session *find_damaged(const Heapwire__Response *list, const char *word)
{
    for (size_t i = 0; list && i < list->n_sessions; i++)
        if (*list->sessions[i]->problem && strcmp(format_id(list->sessions[i]->id).text, word) == 0)
            return list->sessions[i];
    return NULL;
}

static int choose_named(struct invocation *call, const Heapwire__Response *list, const char *word, struct choices *all)
{
    bool is_file = connection_is_session_file(word);
    const Heapwire__Session *s = is_file ? NULL : find_damaged(list, word);
    if (!s) {
        Heapwire__InfoQuery query = HEAPWIRE__INFO_QUERY__INIT;
        call->session = word;
        int rc = connection_ask_session(call, &query.base, &s);
        call->session = NULL;
        TRY(rc);
    }
    if (connection_name_warning(s))
        return error_set(call->err, HEAPWIRE_EFAILED, "give an id to delete: %s", connection_name_warning(s));
    if (s->live)
        return error_set(call->err, HEAPWIRE_EFAILED, "session %s is live; end it first: heapwire stop %s",
                         format_id(s->id).text, format_id(s->id).text);
    for (size_t i = 0; i < all->count; i++)
        if (strcmp(all->items[i].session->path, s->path) == 0) return 0;
    add_choice(all, (struct choice){.session = s, .file = is_file ? word : NULL});
    return 0;
}

static void choose_matching(const Heapwire__Response *list, uint64_t age_ns, struct choices *all)
{
    uint64_t now_ns = (uint64_t)time(NULL) * NS_PER_S;
    for (size_t i = 0; i < list->n_sessions; i++) {
        const Heapwire__Session *s = list->sessions[i];
        uint64_t ended_ns = s->started_unix_ns + s->duration_ns;
        bool is_old = !given.age || (ended_ns <= now_ns && now_ns - ended_ns >= age_ns);
        if (*s->problem)
            add_choice(all, (struct choice){s, .problem = unreadable});
        else if (is_old && labels_match(s, given.labels.items, given.labels.count))
            add_choice(all, (struct choice){s, .problem = s->live ? "it is live" : NULL});
    }
}

/* A bare number would mean seconds, and so delete far more than whoever means days has asked for. */
static int read_age(struct invocation *call, uint64_t *out_ns)
{
    if (units_parse_duration(given.age, out_ns, call->err) < 0)
        return error_set(call->err, HEAPWIRE_EINVALID, "--older-than: %.900s", call->err->message);
    if (given.age[strspn(given.age, "0123456789.: \t")]) return 0;
    return error_set(call->err, HEAPWIRE_EINVALID, "--older-than: give the time with its unit, such as 12h or 30d");
}

static int choose(struct invocation *call, struct choices *all)
{
    uint64_t age_ns = 0;
    if (given.age) TRY(read_age(call, &age_ns));
    bool needs_list = !call->words.count;
    for (size_t i = 0; i < call->words.count; i++) needs_list |= !connection_is_session_file(call->words.items[i]);
    Heapwire__SessionsQuery query = HEAPWIRE__SESSIONS_QUERY__INIT;
    const Heapwire__Response *list = NULL;
    if (needs_list) TRY(connection_ask(call, &query.base, &list));

    size_t most = call->words.count + (list ? list->n_sessions : 0);
    all->items = invocation_keep(call, memory_zeroed(most + 1, sizeof *all->items));
    if (list && !call->words.count) choose_matching(list, age_ns, all);
    for (size_t i = 0; i < call->words.count; i++) TRY(choose_named(call, list, call->words.items[i], all));
    return 0;
}

/* One that fails does not keep the others from going. */
static void delete_chosen(struct invocation *call, struct choices *all)
{
    for (struct choice *c = all->items; c < all->items + all->count; c++) {
        if (c->problem) continue;
        Heapwire__DeleteQuery query = HEAPWIRE__DELETE_QUERY__INIT;
        const Heapwire__Session *gone;
        call->session = c->file ? c->file : invocation_keep(call, memory_copy(format_id(c->session->id).text));
        if (connection_ask_session(call, &query.base, &gone) == 0) continue;
        c->problem = invocation_keep(call, memory_copy(call->err->message));
        call->exit_status = EXIT_FAILED;
    }
}

static void emit_json(const struct choices *all)
{
    struct json_writer w = {.file = stdout};
    emit_object(&w, NULL);
    emit_bool(&w, "dry_run", given.dry_run);
    emit_array(&w, "sessions");
    for (size_t i = 0; i < all->count; i++)
        if (!all->items[i].problem) session_emit(&w, all->items[i].session, NULL);
    emit_array_end(&w);
    emit_array(&w, "left");
    for (const struct choice *c = all->items; c < all->items + all->count; c++) {
        if (!c->problem) continue;
        emit_object(&w, NULL);
        emit_number(&w, "id", c->session->id);
        emit_string(&w, "problem", c->problem);
        emit_object_end(&w);
    }
    emit_array_end(&w);
    emit_object_end(&w);
}

/* A file from elsewhere may have the id and the name of a session in the store. */
static void print_deleted(const struct terminal *t, const Heapwire__Session *s, const char *file)
{
    const char *verb = given.dry_run ? "Would delete" : "Deleted", *name = *s->name ? s->name : "unreadable";
    if (file)
        terminal_line(t, STYLE_PLAIN, "%s %s (%s).", verb, file, name);
    else
        terminal_line(t, STYLE_PLAIN, "%s session %s (%s).", verb, format_id(s->id).text, name);
}

static void print_text(const struct terminal *t, const struct choices *all)
{
    const char *verb = given.dry_run ? "Would delete" : "Deleted";
    uint64_t count = 0, size_bytes = 0, unreadable_count = 0;
    for (const struct choice *c = all->items; c < all->items + all->count; c++) {
        const Heapwire__Session *s = c->session;
        if (c->problem) {
            terminal_line(t, STYLE_PLAIN, "Left session %s: %s.", format_id(s->id).text, c->problem);
            unreadable_count += c->problem == unreadable;
            continue;
        }
        print_deleted(t, s, c->file);
        count++;
        size_bytes += s->file_bytes;
    }
    if (all->count == unreadable_count) terminal_line(t, STYLE_PLAIN, "No session matches.");
    if (count > 1)
        terminal_line(t, STYLE_BOLD, "%s %s sessions, %s.", verb, format_count(count).text,
                      format_size(size_bytes).text);
}

static int delete_one(struct invocation *call)
{
    Heapwire__DeleteQuery query = HEAPWIRE__DELETE_QUERY__INIT;
    const Heapwire__Session *s = NULL;
    call->session = call->words.items[0];
    const char *file = connection_is_session_file(call->session) ? call->session : NULL;
    TRY(connection_ask_session(call, &query.base, &s));
    if (call->json) {
        session_report(call, s, NULL);
        return 0;
    }
    print_deleted(&call->out, s, file);
    session_print_warnings(&call->out, s);
    return 0;
}

static int run(struct invocation *call)
{
    bool has_filter = given.labels.count || given.age;
    if (!has_filter && !call->words.count)
        return error_set(call->err, HEAPWIRE_EINVALID, "missing argument: give sessions, --label or --older-than");
    if (has_filter && call->words.count)
        return error_set(call->err, HEAPWIRE_EINVALID, "give either sessions, or --label and --older-than");
    if (call->words.count == 1 && !given.dry_run) return delete_one(call);

    struct choices all = {0};
    TRY(choose(call, &all));
    if (!given.dry_run) delete_chosen(call, &all);
    if (call->json)
        emit_json(&all);
    else
        print_text(&call->out, &all);
    return 0;
}

const struct command command_delete = {
    .name = "delete",
    .arguments = "[S]...",
    .max_words = SIZE_MAX,
    .summary = "Delete sessions and their files",
    .details = "Give the sessions, or choose them with --label and --older-than. A live session is never deleted. If "
               "one that you give is live or not there, none is deleted.",
    .examples = "heapwire delete 12 13\nheapwire delete --label branch=fix --older-than 30d --dry-run",
    .options = options,
    .run = run,
};
