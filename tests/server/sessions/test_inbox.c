/* The inbox's back-pressure and its receipts for goodbyes. One thread plays both the loop and the intake. */
#include "proto/os/clock.h"
#include "tests/server/support/fake_agent.h"
#include "tests/server/support/fixture.h"
#include "tests/server/support/sweep.h"

static struct heapwire_error err;
static struct inbox box;
static unsigned receipt_count, resume_count;

static void count_receipt(void *unused, const Heapwire__AgentCommand *command)
{
    (void)unused;
    receipt_count += command->command_case == HEAPWIRE__AGENT_COMMAND__COMMAND_GOODBYE_RECEIVED;
}

static void count_resume(void *unused)
{
    (void)unused;
    resume_count++;
}

static void open_box(void)
{
    receipt_count = resume_count = 0;
    MUST(inbox_init(&box, (struct title_link){count_receipt, count_resume, NULL, NULL, NULL}, &err));
}

static void close_box(void)
{
    inbox_free(&box);
}

static bool put(const Heapwire__AgentMessage *message)
{
    return inbox_put(&box, raw_message_of(message));
}

/* The inbox pauses at 4 MiB and resumes at 2. Each message takes a little more than its text. */
static bool put_mebibyte(void)
{
    static uint8_t text[1 << 20];
    return put(NOTICE(.text = {sizeof text, text}));
}

static int take(bool is_stored)
{
    const Heapwire__AgentMessage *message;
    bool over;
    MUST(inbox_take(&box, &message, &over, &err));
    int kind = over ? -1 : (int)message->message_case;
    inbox_done(&box, is_stored);
    return kind;
}

START_TEST(messages_come_out_in_order_and_then_the_end)
{
    put(BEGIN());
    put(HEARTBEAT(1));
    inbox_close(&box, END_DISCONNECTED, NULL);
    ck_assert_int_eq(take(true), HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN);
    ck_assert_int_eq(take(true), HEAPWIRE__AGENT_MESSAGE__MESSAGE_HEARTBEAT);
    ck_assert_int_eq(take(true), -1);
}
END_TEST

START_TEST(a_full_inbox_pauses_the_input_until_it_is_half_empty)
{
    for (int i = 1; i <= 4; i++) ck_assert_int_eq(put_mebibyte(), i == 4);
    for (int left = 3; left >= 0; left--) {
        take(true);
        ck_assert_uint_eq(resume_count, left < 2);
    }
}
END_TEST

START_TEST(a_goodbye_does_not_pause_the_input)
{
    for (int i = 0; i < 4; i++) put_mebibyte();
    ck_assert(!put(GOODBYE(EXIT)));
}
END_TEST

START_TEST(an_intake_that_is_held_up_is_allowed_a_backlog_of_64_mebibytes)
{
    for (int i = 0; i < 4; i++) put_mebibyte();
    inbox_check_room(&box);
    ck_assert_uint_eq(resume_count, 0);
    box.busy_since_ms = clock_now_ms() - 1000;
    inbox_check_room(&box);
    ck_assert_uint_eq(resume_count, 1);
    for (int i = 5; i <= 68; i++) ck_assert_int_eq(put_mebibyte(), i == 68);
}
END_TEST

START_TEST(a_goodbye_gets_one_receipt_without_waiting_for_events)
{
    put(HEARTBEAT(1));
    put(GOODBYE(EXIT));
    ck_assert_uint_eq(receipt_count, 1);
    take(true);
    take(true);
    ck_assert_uint_eq(receipt_count, 1);
}
END_TEST

START_TEST(receipts_wait_until_the_session_exists_and_its_modules_are_open)
{
    Heapwire__ModuleLoad module = HEAPWIRE__MODULE_LOAD__INIT, *modules = &module;
    put(BEGIN());
    put(GOODBYE(EXEC));
    put(AGENT_MESSAGE(DEFINITIONS, definitions, Definitions, definitions, .n_modules = 1, .modules = &modules));
    put(GOODBYE(EXIT));
    for (int i = 1; i <= 4; i++) {
        take(true);
        ck_assert_uint_eq(receipt_count, i < 3 ? 0 : 2);
    }
}
END_TEST

START_TEST(a_session_that_could_not_be_made_gets_no_receipt)
{
    put(BEGIN());
    put(GOODBYE(EXIT));
    take(false);
    ck_assert_uint_eq(receipt_count, 0);
}
END_TEST

START_TEST(a_malformed_message_is_a_protocol_error)
{
    const Heapwire__AgentMessage *message;
    bool over;
    struct raw_message *raw = raw_message_of(HEARTBEAT(1));
    raw->size_bytes--;
    inbox_put(&box, raw);
    ck_assert_int_eq(inbox_take(&box, &message, &over, &err), HEAPWIRE_EPROTO);
    inbox_done(&box, false);
}
END_TEST

START_TEST(a_lack_of_memory_loses_no_receipt_and_is_not_blamed_on_the_agent)
{
    for (struct sweep s = sweep_begin("a goodbye", SWEEP_EVERY, SWEEP_EVERY); sweep_next(&s);) {
        const Heapwire__AgentMessage *message;
        bool over;
        receipt_count = 0;
        sweep_start(&s);
        put(GOODBYE(EXIT));
        int rc = inbox_take(&box, &message, &over, &err);
        inbox_done(&box, rc == 0);
        sweep_stop(&s);
        sweep_require(&s, receipt_count == 1, "there is no receipt");
        sweep_judge(&s, rc, &err, NULL);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("inbox");
    TCase *cases = tcase_create("inbox");
    tcase_add_checked_fixture(cases, open_box, close_box);
    tcase_add_test(cases, messages_come_out_in_order_and_then_the_end);
    tcase_add_test(cases, a_full_inbox_pauses_the_input_until_it_is_half_empty);
    tcase_add_test(cases, a_goodbye_does_not_pause_the_input);
    tcase_add_test(cases, an_intake_that_is_held_up_is_allowed_a_backlog_of_64_mebibytes);
    tcase_add_test(cases, a_goodbye_gets_one_receipt_without_waiting_for_events);
    tcase_add_test(cases, receipts_wait_until_the_session_exists_and_its_modules_are_open);
    tcase_add_test(cases, a_session_that_could_not_be_made_gets_no_receipt);
    tcase_add_test(cases, a_malformed_message_is_a_protocol_error);
    tcase_add_test(cases, a_lack_of_memory_loses_no_receipt_and_is_not_blamed_on_the_agent);
    suite_add_tcase(suite, cases);
    return suite;
}
