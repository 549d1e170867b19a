/* Finding the session that a request means, and each kind of request on a session in each state. */
#include <stdio.h>
#include <unistd.h>

#include "server/sessions/requests/requests.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/fake_agent.h"
#include "tests/server/support/fixture.h"

static struct fake_agent agent;
static struct script script;
static struct heapwire_error err;
static Heapwire__Response *answer; /* To the last request. */

static void set_up(void)
{
    script.count = 0;
    script_add(&script, (struct scripted){.kind = EVENT(HEAP_ALLOC), .address = 0x100, .size = 64});
    fake_agent_open(&agent);
}

static void tear_down(void)
{
    answer_release(answer);
    answer = NULL;
    fake_agent_close(&agent);
}

static int request(const char *line)
{
    answer_release(answer);
    int rc = fake_agent_request(&agent, request_of(line), &answer, &err);
    ck_assert_msg((rc == 0) == (answer && answer->last), "%s: only a success has a last page", line);
    return rc;
}

static const Heapwire__Session *session_from(const char *line)
{
    MUST(request(line));
    ck_assert_uint_eq(answer->n_sessions, 1);
    return answer->sessions[0];
}

static void expect_refusal(const char *line, int code, const char *words)
{
    ck_assert_int_eq(request(line), code);
    ck_assert_msg(strstr(err.message, words), "%s: %s", line, err.message);
}

static void record(unsigned id, const char *name, const char *label)
{
    fixture_finish(fixture_record((struct recording){.id = id, .name = name, .label = label, .script = &script}));
}

static void write_junk(unsigned id)
{
    FILE *file = fopen(fixture_path(id), "w");
    fputs("junk", file);
    fclose(file);
}

START_TEST(a_session_is_found_by_id_name_or_label_and_the_newest_wins)
{
    static const struct {
        const char *line;
        uint64_t id;
    } lookups[] = {{"info", 6},
                   {"info; session=latest", 6},
                   {"info; session=2", 2},
                   {"info; session=name:2", 5},
                   {"info; session=2048", 4},
                   {"info; session=boot", 2},
                   {"info; session=name:latest", 3},
                   {"info; session=label:build=a", 3},
                   {"info; session=label:build=b", 2}};
    record(1, "boot", "build=a");
    record(2, "boot", "build=b");
    record(3, "latest", "build=a");
    record(4, "2048", NULL);
    record(5, "2", NULL);
    record(6, "other", NULL);
    for (size_t i = 0; i < COUNT_OF(lookups); i++) ck_assert_uint_eq(session_from(lookups[i].line)->id, lookups[i].id);
    expect_refusal("info; session=boo", HEAPWIRE_ENOTFOUND, "the newest: 6 'other', 5 '2', 4 '2048' (");
    expect_refusal("info; session=label:build", HEAPWIRE_EINVALID, "label:KEY=VALUE");
}
END_TEST

START_TEST(a_newer_file_that_cannot_be_read_makes_a_name_ambiguous)
{
    record(1, "boot", NULL);
    write_junk(2);
    ck_assert_uint_eq(session_from("info; session=boot")->id, 1);
    ck_assert_ptr_nonnull(strstr(answer->status->warnings[0], "the newer session 2 cannot be read"));
    expect_refusal("remove; session=boot", HEAPWIRE_EFAILED, "give an id to delete");
    expect_refusal("info", HEAPWIRE_EFAILED, "not a heapwire session");
    MUST(request("sessions"));
    ck_assert(answer->n_sessions == 2 && !*answer->sessions[0]->problem && *answer->sessions[1]->problem);
    ck_assert_str_ne(session_from("remove; session=2")->problem, "");
    ck_assert_uint_eq(session_from("remove; session=boot")->id, 1);
}
END_TEST

START_TEST(a_file_that_was_moved_has_the_id_of_its_name)
{
    record(1, "boot", NULL);
    ck_assert_int_eq(rename(fixture_path(1), fixture_path(5)), 0);
    ck_assert_uint_eq(session_from("info")->id, 5);
    ck_assert_uint_eq(answer->status->session_id, 5);
}
END_TEST

START_TEST(a_path_is_opened_only_where_that_is_allowed)
{
    char line[400];
    record(1, "boot", NULL);
    snprintf(line, sizeof line, "info; session=%s", fixture_path(1));
    expect_refusal(line, HEAPWIRE_ENOTFOUND, "opens no files by path");
    agent.registry->opens_paths = true;
    ck_assert_str_eq(session_from(line)->name, "boot");
}
END_TEST

/* The tests below run once for each of these, on session 1. */
enum { LIVE, ENDED, ABANDONED, STATES };
static const char *const end_causes[STATES] = {"", "exit", "collector_crashed"};

static void prepare(int state)
{
    if (state == LIVE) {
        fake_agent_connect(&agent);
        fake_agent_record(&agent, "boot", &script);
    } else {
        (state == ENDED ? fixture_finish : fixture_abandon)(
            fixture_record((struct recording){.id = 1, .name = "boot", .script = &script}));
    }
}

START_TEST(a_query_sql_and_the_list_see_the_session_as_it_is)
{
    prepare(_i);
    MUST(request("unfreed"));
    ck_assert_uint_eq(answer->allocators[0]->totals->unfreed_bytes, 64);
    ck_assert(answer->status->live == (_i == LIVE) && answer->status->complete == (_i == ENDED));
    MUST(request("sql.text=SELECT size, name FROM allocations, session"));
    ck_assert_int_eq(answer->sql_rows[0]->values[0]->integer, 64);
    ck_assert_str_eq(answer->sql_rows[0]->values[1]->text, "boot");
    ck_assert_str_eq(session_from("sessions")->end_cause, end_causes[_i]);
}
END_TEST

START_TEST(info_names_the_stack_of_a_failed_allocation)
{
    script_add(&script, (struct scripted){.kind = EVENT(ALLOC_FAILED), .size = 9, .stack = 1});
    prepare(_i);
    ck_assert_uint_eq(session_from("info")->failed_allocation_count, 1);
    ck_assert_str_eq(answer->frames[answer->failed_allocations[0]->stack[1]]->name, "load_level");
}
END_TEST

static void check_copy(const char *cause)
{
    char path[FILES_PATH_BYTES];
    files_path(path, "%s/copy", fixture_folder());
    MUST(request("copy"));
    FILE *file = fopen(path, "wb");
    for (size_t i = 0; i < answer->n_file_pieces; i++)
        fwrite(answer->file_pieces[i].data, 1, answer->file_pieces[i].len, file);
    fclose(file);
    struct view *v;
    MUST(view_open(path, &v, &err));
    ck_assert(!view_is_unfinished(v) && v->session.event_count == 1);
    ck_assert_str_eq(v->session.end_cause, cause);
    view_close(v);
}

START_TEST(a_copy_has_ended_and_stands_alone)
{
    prepare(_i);
    check_copy(_i == LIVE ? "copied" : end_causes[_i]);
    ck_assert_str_eq(session_from("info")->end_cause, end_causes[_i]);
}
END_TEST

START_TEST(an_abandoned_session_that_cannot_be_finished_answers_and_is_copied_as_if_it_were)
{
    char lock_path[FILES_PATH_BYTES];
    prepare(ABANDONED);
    /* Nobody holds this lock, and nobody can take it. */
    files_path(lock_path, "%s.lock", fixture_path(1));
    ck_assert_int_eq(mkdir(lock_path, 0700), 0);
    ck_assert_str_eq(session_from("info")->end_cause, "collector_crashed");
    check_copy("collector_crashed");
    struct view *v;
    MUST(view_open(fixture_path(1), &v, &err));
    ck_assert(v->session.live);
    view_close(v);
}
END_TEST

START_TEST(a_new_name_lasts)
{
    prepare(_i);
    expect_refusal("rename.name=latest", HEAPWIRE_EINVALID, "cannot be a name");
    ck_assert_str_eq(session_from("rename.name=other")->name, "other");
    ck_assert_str_eq(answer->sessions[0]->end_cause, end_causes[_i]);
    if (_i == LIVE) fake_agent_disconnect(&agent);
    ck_assert_uint_eq(session_from("info; session=other")->id, 1);
}
END_TEST

START_TEST(only_a_live_session_can_be_marked_and_stopped)
{
    prepare(_i);
    if (_i == LIVE) {
        ck_assert_str_eq(session_from("mark.name=here")->marks[0]->name, "here");
        ck_assert_str_eq(session_from("stop")->end_cause, "stopped");
        ck_assert(answer->status->complete);
    }
    expect_refusal("mark.name=again", HEAPWIRE_EFAILED, "is not live");
    expect_refusal("stop", HEAPWIRE_EFAILED, "is not live");
    ck_assert_uint_eq(agent.command_count, _i == LIVE ? 2 : 0);
}
END_TEST

START_TEST(waiting_symbolizing_and_removing_need_the_session_to_end)
{
    prepare(_i);
    if (_i == LIVE) {
        expect_refusal("wait.timeout_ns=1", HEAPWIRE_EFAILED, "has not ended within the timeout");
        expect_refusal("symbolize", HEAPWIRE_EFAILED, "is live");
        expect_refusal("remove", HEAPWIRE_EFAILED, "is live");
        intake_note_leaving(agent.intake, END_DISCONNECTED, NULL);
    }
    ck_assert_str_eq(session_from("wait")->end_cause, _i == LIVE ? "disconnected" : end_causes[_i]);
    ck_assert_uint_eq(session_from("symbolize")->id, 1);
    ck_assert_uint_eq(answer->n_symbol_gains, 2);
    ck_assert_str_eq(session_from("remove")->name, "boot");
    ck_assert_int_ne(access(fixture_path(1), F_OK), 0);
    expect_refusal("wait.timeout_ns=1", HEAPWIRE_ENOTFOUND, "has no sessions");
}
END_TEST

START_TEST(a_launcher_notes_the_status_and_turns_a_lost_connection_into_a_kill)
{
    prepare(_i);
    if (_i == LIVE) intake_note_leaving(agent.intake, END_DISCONNECTED, NULL);
    MUST(request("run_ended.run_id=another; run_ended.process_id=42; run_ended.status.signal=6"));
    ck_assert_uint_eq(answer->n_sessions, 0);
    const Heapwire__Session *s =
        session_from("run_ended.run_id=run; run_ended.process_id=42; run_ended.status.signal=9");
    ck_assert_uint_eq(s->exit_status->signal, 9);
    ck_assert_str_eq(s->end_cause, _i == LIVE ? "killed" : end_causes[_i]);
    s = session_from("info");
    ck_assert_uint_eq(s->n_gaps, _i != ENDED);
    if (s->n_gaps) ck_assert_str_eq(s->gaps[0]->cause, s->end_cause);
}
END_TEST

START_TEST(another_account_is_answered_only_about_a_live_session)
{
    prepare(_i);
    struct job job = {
        .registry = agent.registry, .forwarded = true, .is_from_group = true, .sink = answer_sink(&answer)};
    ck_assert_int_eq(requests_answer(&job, request_of("info"), &err), _i == LIVE ? 0 : HEAPWIRE_EUNAUTHORIZED);
}
END_TEST

START_TEST(a_waiting_title_is_listed_and_can_be_started_once_at_a_time)
{
    expect_refusal("start.title=game", HEAPWIRE_ENOTFOUND, "none is connected");
    fake_agent_connect(&agent);
    for (uint64_t id = 1; id <= 2; id++) {
        MUST(request("titles"));
        ck_assert(answer->n_titles == 1 && answer->titles[0]->process_id == 42 && !answer->titles[0]->session_id);
        const Heapwire__Session *s = session_from("start.title=game; start.name=round");
        ck_assert(s->id == id && s->live);
        ck_assert_str_eq(s->name, "round");
        expect_refusal("start.title=1", HEAPWIRE_EFAILED, "is already recording");
        MUST(request("stop"));
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("requests");
    TCase *cases = fixture_add_case(suite, "requests");
    tcase_add_checked_fixture(cases, set_up, tear_down);
    tcase_add_test(cases, a_session_is_found_by_id_name_or_label_and_the_newest_wins);
    tcase_add_test(cases, a_newer_file_that_cannot_be_read_makes_a_name_ambiguous);
    tcase_add_test(cases, a_file_that_was_moved_has_the_id_of_its_name);
    tcase_add_test(cases, a_path_is_opened_only_where_that_is_allowed);
    tcase_add_loop_test(cases, a_query_sql_and_the_list_see_the_session_as_it_is, 0, STATES);
    tcase_add_loop_test(cases, info_names_the_stack_of_a_failed_allocation, 0, STATES);
    tcase_add_loop_test(cases, a_copy_has_ended_and_stands_alone, 0, STATES);
    tcase_add_test(cases, an_abandoned_session_that_cannot_be_finished_answers_and_is_copied_as_if_it_were);
    tcase_add_loop_test(cases, a_new_name_lasts, 0, STATES);
    tcase_add_loop_test(cases, only_a_live_session_can_be_marked_and_stopped, 0, STATES);
    tcase_add_loop_test(cases, waiting_symbolizing_and_removing_need_the_session_to_end, 0, STATES);
    tcase_add_loop_test(cases, a_launcher_notes_the_status_and_turns_a_lost_connection_into_a_kill, 0, STATES);
    tcase_add_loop_test(cases, another_account_is_answered_only_about_a_live_session, 0, STATES);
    tcase_add_test(cases, a_waiting_title_is_listed_and_can_be_started_once_at_a_time);
    return suite;
}
