/* The client against a peer that plays a script, for the answers that a healthy collector never gives. */
#include "proto/client/client.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/wire/message.h"
#include "tests/suite.h"

static struct {
    uint8_t bytes[4096];
    size_t size_bytes;
    bool stays_open;
    int listener;
    pthread_t thread;
} peer;
static struct client *client;
static struct heapwire_error err;

static void add_bytes(const void *bytes, size_t size_bytes)
{
    memcpy(peer.bytes + peer.size_bytes, bytes, size_bytes);
    peer.size_bytes += size_bytes;
}

static void add_message(const ProtobufCMessage *message)
{
    uint8_t *bytes;
    size_t size_bytes;
    ck_assert_int_eq(message_pack(message, sizeof peer.bytes, &bytes, &size_bytes, &err), 0);
    add_bytes(bytes, size_bytes);
    free(bytes);
}

static void add_welcome(void)
{
    Heapwire__Welcome welcome = HEAPWIRE__WELCOME__INIT;
    welcome.version = 1;
    add_message(&welcome.base);
}

/* A page with one frame, or with only progress if name is NULL. */
static void add_page(char *name, bool last, Heapwire__Error *error)
{
    Heapwire__Frame frame = HEAPWIRE__FRAME__INIT, *list = &frame;
    Heapwire__Progress progress = HEAPWIRE__PROGRESS__INIT;
    Heapwire__Status status = HEAPWIRE__STATUS__INIT;
    Heapwire__Response page = HEAPWIRE__RESPONSE__INIT;
    frame.name = name;
    status.total_count = 7;
    page.id = 1;
    page.last = last;
    page.error = error;
    page.status = last ? &status : NULL;
    page.progress = name ? NULL : &progress;
    page.n_frames = name ? 1 : 0;
    page.frames = &list;
    add_message(&page.base);
}

static void *play(void *unused)
{
    char ignored[256];
    int connection = accept(peer.listener, NULL, NULL);
    send(connection, peer.bytes, peer.size_bytes, MSG_NOSIGNAL);
    if (!peer.stays_open) shutdown(connection, SHUT_WR);
    while (read(connection, ignored, sizeof ignored) > 0) continue;
    close(connection);
    return unused;
}

static int connect_to_peer(unsigned timeout_ms)
{
    struct sockaddr_in bound = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size_bytes = sizeof bound;
    peer.listener = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert(bind(peer.listener, (struct sockaddr *)&bound, size_bytes) == 0 && listen(peer.listener, 1) == 0);
    getsockname(peer.listener, (struct sockaddr *)&bound, &size_bytes);
    ck_assert_int_eq(pthread_create(&peer.thread, NULL, play, NULL), 0);
    char address[32];
    snprintf(address, sizeof address, "127.0.0.1:%u", ntohs(bound.sin_port));
    return client_connect(&(struct client_options){.address = address, .hello_timeout_ms = timeout_ms}, &client, &err);
}

static void tear_down(void)
{
    client_close(client);
    client = NULL;
    pthread_join(peer.thread, NULL);
    close(peer.listener);
    memset(&peer, 0, sizeof peer);
}

static int count_page(void *count, const Heapwire__Response *page, struct heapwire_error *unused)
{
    (void)page, (void)unused;
    ++*(int *)count;
    return 0;
}

static int ask(Heapwire__Response **answer, int *progress_count)
{
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    ck_assert_int_eq(connect_to_peer(0), 0);
    return client_ask(client, &request, progress_count ? count_page : NULL, progress_count, answer, &err);
}

START_TEST(pages_are_merged_in_order)
{
    add_welcome();
    add_page("first", false, NULL);
    add_page(NULL, false, NULL);
    add_page("second", true, NULL);
    Heapwire__Response *answer;
    int progress_count = 0;
    ck_assert_int_eq(ask(&answer, &progress_count), 0);
    ck_assert_int_eq(progress_count, 1);
    ck_assert_uint_eq(answer->n_frames, 2);
    ck_assert_str_eq(answer->frames[0]->name, "first");
    ck_assert_str_eq(answer->frames[1]->name, "second");
    ck_assert_uint_eq(answer->status->total_count, 7);
    heapwire__response__free_unpacked(answer, NULL);
}
END_TEST

START_TEST(error_voids_earlier_pages)
{
    Heapwire__Error error = HEAPWIRE__ERROR__INIT;
    error.code = HEAPWIRE__ERROR_CODE__ERROR_LIMIT;
    error.message = "too slow";
    add_welcome();
    add_page("first", false, NULL);
    add_page(NULL, true, &error);
    Heapwire__Response *answer;
    ck_assert_int_eq(ask(&answer, NULL), HEAPWIRE_ELIMIT);
    ck_assert_str_eq(err.message, "too slow");
    ck_assert(!client_is_cut_off(client));
}
END_TEST

START_TEST(answer_without_its_last_page_is_a_failure)
{
    add_welcome();
    add_page("first", false, NULL);
    Heapwire__Response *answer;
    ck_assert_int_eq(ask(&answer, NULL), HEAPWIRE_EFAILED);
    ck_assert_ptr_nonnull(strstr(err.message, "lost the collector at 127.0.0.1:"));
    ck_assert(client_is_cut_off(client));
}
END_TEST

START_TEST(another_kind_of_server_is_told_apart)
{
    static const char reply[] = "HTTP/1.1 400 Bad Request\r\n\r\n";
    add_bytes(reply, sizeof reply);
    ck_assert_int_eq(connect_to_peer(0), HEAPWIRE_EPROTO);
    ck_assert_ptr_nonnull(strstr(err.message, "does not speak heapwire's protocol"));
}
END_TEST

START_TEST(silent_server_is_given_up)
{
    peer.stays_open = true;
    ck_assert_int_eq(connect_to_peer(100), HEAPWIRE_EFAILED);
    ck_assert_ptr_nonnull(strstr(err.message, "did not answer in time"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("client");
    TCase *cases = tcase_create("client");
    tcase_add_checked_fixture(cases, NULL, tear_down);
    tcase_add_test(cases, pages_are_merged_in_order);
    tcase_add_test(cases, error_voids_earlier_pages);
    tcase_add_test(cases, answer_without_its_last_page_is_a_failure);
    tcase_add_test(cases, another_kind_of_server_is_told_apart);
    tcase_add_test(cases, silent_server_is_given_up);
    suite_add_tcase(suite, cases);
    return suite;
}
