/* Which kinds of request a session's view answers. */
#include "server/query/query.h"
#include "tests/suite.h"

static int count_sessions(void *count, Heapwire__Response *page, struct heapwire_error *err)
{
    (void)err;
    *(size_t *)count += page->n_sessions;
    return 0;
}

static int ask(Heapwire__Request__QueryCase kind, size_t *session_count)
{
    struct heapwire_error err;
    struct view *v;
    ck_assert_int_eq(view_open(FIXTURE_PATH, &v, &err), 0);
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    request.query_case = kind;
    *session_count = 0;
    int rc = query_answer(v, &request, &(struct query_sink){count_sessions, NULL, session_count}, &err);
    view_close(v);
    return rc;
}

START_TEST(a_kind_that_is_not_known_is_refused_and_not_taken_for_info)
{
    size_t count;
    ck_assert_int_eq(ask(HEAPWIRE__REQUEST__QUERY_INFO, &count), 0);
    ck_assert_uint_eq(count, 1);
    ck_assert_int_eq(ask(HEAPWIRE__REQUEST__QUERY_TITLES, &count), HEAPWIRE_EUNSUPPORTED);
    ck_assert_int_eq(ask(HEAPWIRE__REQUEST__QUERY__NOT_SET, &count), HEAPWIRE_EUNSUPPORTED);
    ck_assert_uint_eq(count, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("query kinds");
    TCase *cases = tcase_create("kinds");
    tcase_add_test(cases, a_kind_that_is_not_known_is_refused_and_not_taken_for_info);
    suite_add_tcase(suite, cases);
    return suite;
}
