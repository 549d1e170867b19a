/* How engine/answer.c divides an answer into pages. */
#include "server/query/engine/answer.h"
#include "tests/server/support/ask.h"
#include "tests/server/support/fixture.h"

enum { PAGE_BYTES = 256 << 10 };

struct reader {
    size_t page_count, row_count, frame_count, largest_bytes;
    size_t refused_page; /* From 1, or 0 for none. */
    bool has_last;
};

static int read_page(void *context, Heapwire__Response *page, struct heapwire_error *err)
{
    struct reader *r = context;
    if (++r->page_count == r->refused_page) return error_set(err, HEAPWIRE_ELIMIT, "the client has gone");
    ck_assert(!r->has_last);
    ck_assert(page->last == (page->status != NULL));
    r->has_last = page->last;
    r->frame_count += page->n_frames;
    r->largest_bytes = max_u64(r->largest_bytes, heapwire__response__get_packed_size(page));
    for (size_t i = 0; i < page->n_allocations; i++) {
        const Heapwire__Allocation *a = page->allocations[i];
        bool is_sound = a->id == ++r->row_count;
        for (size_t k = 0; k < a->n_stack; k++) is_sound &= a->stack[k] < r->frame_count;
        if (!is_sound) ck_abort_msg("row %zu is out of order, or comes before one of its frames", r->row_count);
    }
    return 0;
}

/* Sends rows with names of this length. Each third of them has a stack of its own. */
static int send_rows(struct reader *r, size_t count, size_t name_bytes, struct heapwire_error *err)
{
    struct query_sink sink = {read_page, NULL, r};
    struct query q = {.sink = &sink, .err = err};
    fixture_finish(fixture_record((struct recording){.id = 1}));
    TRY(view_open(fixture_path(1), &q.view, err));
    struct answer a = answer_begin(&q);
    char *name = memset(calloc(name_bytes + 1, 1), 'x', name_bytes);
    int rc = 0;
    for (size_t i = 0; i < count && rc == 0; i++) {
        Heapwire__Allocation *row = NULL;
        rc = answer_prepare_stack(&a, (uint32_t)(4 + 3 * i / count));
        if (rc == 0) rc = answer_add(&a, allocations, row, name_bytes);
        if (!row) break;
        row->id = i + 1;
        row->thread_name = name;
        rc = answer_take_stack(&a, &row->stack, &row->n_stack);
    }
    if (rc == 0) rc = answer_finish(&a);
    free(name);
    answer_free(&a);
    query_free(&q);
    view_close(q.view);
    return rc;
}

START_TEST(an_empty_answer_is_one_last_page)
{
    struct heapwire_error err;
    struct reader r = {0};
    MUST(send_rows(&r, 0, 0, &err));
    ck_assert(r.page_count == 1 && r.has_last);
}
END_TEST

START_TEST(a_long_answer_comes_in_full_pages_with_each_frame_once_and_in_time)
{
    enum { ROWS = 3000, NAME_BYTES = 1000 };
    struct heapwire_error err;
    struct reader r = {0};
    MUST(send_rows(&r, ROWS, NAME_BYTES, &err));
    ck_assert(r.row_count == ROWS && r.has_last);
    /* Three innermost frames, main, load_level and what it is inlined in, and the one without symbols. */
    ck_assert_uint_eq(r.frame_count, 7);
    ck_assert_uint_le(r.largest_bytes, PAGE_BYTES);
    ck_assert_uint_le(r.page_count, ROWS * NAME_BYTES / PAGE_BYTES + 2);
}
END_TEST

START_TEST(a_message_larger_than_a_page_goes_alone)
{
    struct heapwire_error err;
    struct reader r = {0};
    MUST(send_rows(&r, 3, (size_t)2 * PAGE_BYTES, &err));
    ck_assert_uint_eq(r.row_count, 3);
    ck_assert_uint_lt(r.largest_bytes, (size_t)3 * PAGE_BYTES);
}
END_TEST

START_TEST(a_page_that_is_refused_ends_the_answer_with_that_error)
{
    struct heapwire_error err;
    struct reader r = {.refused_page = 2};
    ck_assert_int_eq(send_rows(&r, 3000, 1000, &err), HEAPWIRE_ELIMIT);
    ck_assert(r.page_count == 2 && !r.has_last);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("paging");
    TCase *cases = fixture_add_case(suite, "pages");
    tcase_add_test(cases, an_empty_answer_is_one_last_page);
    tcase_add_test(cases, a_long_answer_comes_in_full_pages_with_each_frame_once_and_in_time);
    tcase_add_test(cases, a_message_larger_than_a_page_goes_alone);
    tcase_add_test(cases, a_page_that_is_refused_ends_the_answer_with_that_error);
    return suite;
}
