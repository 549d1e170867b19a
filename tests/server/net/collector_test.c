/* Collectors inside this process, for what `heapwire serve` cannot show: short limits, options and clean ends. */
#include "server/collector.h"

#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/client/client.h"
#include "proto/os/clock.h"
#include "proto/os/stream.h"
#include "proto/wire/address.h"
#include "proto/wire/message.h"
#include "proto/wire/wire.h"
#include "tests/suite.h"

static char store_dir[64];
static struct heapwire_error err;

#define MUST(call) ck_assert_msg((call) == 0, "%s", err.message)
#define ASSERT_SAYS(text, part) ck_assert_msg(strstr((text), (part)), "%s", (text))

static void make_store(void)
{
    snprintf(store_dir, sizeof store_dir, "/tmp/heapwire-test-XXXXXX");
    ck_assert_ptr_nonnull(mkdtemp(store_dir));
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static void remove_store(void)
{
    nftw(store_dir, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static struct collector *start(struct collector_options options)
{
    struct collector *collector;
    options.store_dir = store_dir;
    if (!options.listen) options.listen = "127.0.0.1:0";
    MUST(collector_start(&options, &collector, &err));
    return collector;
}

static struct stream dial(const struct collector *collector)
{
    struct address address;
    struct stream peer = {0};
    MUST(address_parse(collector_address(collector), &address, &err));
    MUST(stream_connect(&peer, address.host, address.port, &err));
    return peer;
}

static void say(struct stream *peer, const ProtobufCMessage *message)
{
    uint8_t *bytes;
    size_t size_bytes;
    MUST(message_pack(message, WIRE_MAX_MESSAGE_BYTES, &bytes, &size_bytes, &err));
    MUST(stream_write(peer, bytes, size_bytes, &err));
    free(bytes);
}

static void *hear(struct stream *peer, const ProtobufCMessageDescriptor *type)
{
    uint8_t bytes[2048];
    MUST(stream_read(peer, bytes, WIRE_HEADER_BYTES, &err));
    size_t size_bytes = wire_get_length(bytes);
    ck_assert_uint_le(size_bytes, sizeof bytes);
    MUST(stream_read(peer, bytes, size_bytes, &err));
    return protobuf_c_message_unpack(type, NULL, size_bytes, bytes);
}

static int hear_welcome(struct stream *peer)
{
    Heapwire__Welcome *welcome = hear(peer, &heapwire__welcome__descriptor);
    int rc = welcome->error ? message_take_error(welcome->error, &err) : 0;
    heapwire__welcome__free_unpacked(welcome, NULL);
    return rc;
}

static int greet(struct stream *peer, Heapwire__Role role)
{
    Heapwire__Process process = HEAPWIRE__PROCESS__INIT;
    Heapwire__Hello hello = HEAPWIRE__HELLO__INIT;
    process.os = "linux";
    process.page_bytes = 4096;
    hello.version = WIRE_VERSION;
    hello.role = role;
    hello.process = &process;
    say(peer, &hello.base);
    return hear_welcome(peer);
}

static struct stream begin_capture(const struct collector *collector)
{
    struct stream agent = dial(collector);
    Heapwire__CaptureBegin begin = HEAPWIRE__CAPTURE_BEGIN__INIT;
    Heapwire__AgentMessage message = HEAPWIRE__AGENT_MESSAGE__INIT;
    begin.kinds = HEAPWIRE__CAPTURE_KIND__CAPTURE_HEAP;
    message.message_case = HEAPWIRE__AGENT_MESSAGE__MESSAGE_BEGIN;
    message.begin = &begin;
    MUST(greet(&agent, HEAPWIRE__ROLE__ROLE_AGENT));
    say(&agent, &message.base);
    Heapwire__AgentCommand *command = hear(&agent, &heapwire__agent_command__descriptor);
    ck_assert_int_eq(command->command_case, HEAPWIRE__AGENT_COMMAND__COMMAND_SESSION_ID);
    heapwire__agent_command__free_unpacked(command, NULL);
    return agent;
}

/* Asks a query that has no fields. */
static int ask(const struct collector *collector, Heapwire__Request__QueryCase query, Heapwire__Response **answer)
{
    struct client *client;
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&heapwire__request__descriptor, query);
    Heapwire__InfoQuery empty;
    Heapwire__Request request = HEAPWIRE__REQUEST__INIT;
    protobuf_c_message_init(field->descriptor, &empty);
    request.query_case = query;
    request.info = &empty;
    MUST(client_connect(&(struct client_options){.address = collector_address(collector)}, &client, &err));
    int rc = client_ask(client, &request, NULL, NULL, answer, &err);
    client_close(client);
    return rc;
}

static void assert_end_cause(const struct collector *collector, Heapwire__Request__QueryCase query, const char *cause)
{
    Heapwire__Response *answer;
    MUST(ask(collector, query, &answer));
    ck_assert_str_eq(answer->sessions[0]->end_cause, cause);
    heapwire__response__free_unpacked(answer, NULL);
}

static int count_descriptors(void)
{
    int count = 0;
    DIR *dir = opendir("/proc/self/fd");
    ck_assert_ptr_nonnull(dir);
    while (readdir(dir)) count++;
    closedir(dir);
    return count;
}

START_TEST(listening_beyond_loopback_needs_a_token)
{
    static const char *const addresses[] = {"0.0.0.0:0", "[::]:0"};
    struct collector *collector;
    struct collector_options options = {.store_dir = store_dir, .listen = addresses[_i], .token = _i ? "" : NULL};
    ck_assert_int_eq(collector_start(&options, &collector, &err), HEAPWIRE_EINVALID);
    ASSERT_SAYS(err.message, "--token-file");
}
END_TEST

START_TEST(port_in_use_is_named)
{
    struct collector *first = start((struct collector_options){0}), *second;
    struct collector_options options = {.store_dir = store_dir, .listen = collector_address(first)};
    ck_assert_int_eq(collector_start(&options, &second, &err), HEAPWIRE_EFAILED);
    ASSERT_SAYS(err.message, collector_address(first));
    ASSERT_SAYS(err.message, "already in use");
    collector_stop(first);
}
END_TEST

START_TEST(collector_that_does_not_record_refuses_agents)
{
    struct collector *collector = start((struct collector_options){0});
    struct stream agent = dial(collector);
    ck_assert_int_eq(greet(&agent, HEAPWIRE__ROLE__ROLE_AGENT), HEAPWIRE_EUNSUPPORTED);
    collector_stop(collector);
    stream_close(&agent);
}
END_TEST

START_TEST(peer_that_says_no_hello_is_dropped)
{
    struct collector *collector = start((struct collector_options){.hello_limit_ms = 100});
    struct stream peer = dial(collector);
    ck_assert_int_eq(hear_welcome(&peer), HEAPWIRE_ELIMIT);
    ASSERT_SAYS(err.message, "no Hello came within 0.1 s");
    stream_close(&peer);
    collector_stop(collector);
}
END_TEST

START_TEST(client_may_be_idle_but_not_in_the_middle_of_a_request)
{
    struct collector *collector = start((struct collector_options){.silence_limit_ms = 50});
    struct stream peer = dial(collector);
    MUST(greet(&peer, HEAPWIRE__ROLE__ROLE_CLIENT));
    peer.deadline_ms = clock_now_ms() + 200;
    uint8_t byte = 1;
    ck_assert_int_lt(stream_read(&peer, &byte, 1, &err), 0);
    ASSERT_SAYS(err.message, "in time");
    peer.deadline_ms = 0;
    MUST(stream_write(&peer, &byte, 1, &err));
    Heapwire__Response *page = hear(&peer, &heapwire__response__descriptor);
    ASSERT_SAYS(page->error->message, "half a request");
    heapwire__response__free_unpacked(page, NULL);
    stream_close(&peer);
    collector_stop(collector);
}
END_TEST

START_TEST(silent_agent_ends_as_disconnected_and_waiting_is_not_query_time)
{
    struct collector *writer = start((struct collector_options){
        .records = true, .silence_limit_ms = 1000, .pause_limit_ms = 1500, .query_limit_ms = 500});
    struct collector *reader = start((struct collector_options){.query_limit_ms = 500});
    struct stream agent = begin_capture(writer);
    assert_end_cause(reader, HEAPWIRE__REQUEST__QUERY_WAIT, "disconnected");
    stream_close(&agent);
    collector_stop(reader);
    collector_stop(writer);
}
END_TEST

START_TEST(query_past_its_time_is_refused)
{
    struct collector *writer = start((struct collector_options){.records = true});
    struct collector *reader = start((struct collector_options){.query_limit_ms = 1});
    struct stream agent = begin_capture(writer);
    collector_stop(writer);
    for (int id = 2; id <= 3000; id++) {
        char path[128];
        snprintf(path, sizeof path, "%s/%d.heapwire", store_dir, id);
        ck_assert_int_eq(symlink("1.heapwire", path), 0);
    }
    Heapwire__Response *answer;
    ck_assert_int_eq(ask(reader, HEAPWIRE__REQUEST__QUERY_SESSIONS, &answer), HEAPWIRE_ELIMIT);
    ASSERT_SAYS(err.message, "limit of 0.001 s");
    stream_close(&agent);
    collector_stop(reader);
}
END_TEST

START_TEST(stop_with_peers_connected_ends_sessions_and_leaves_nothing_open)
{
    collector_stop(start((struct collector_options){0})); /* libuv keeps a pipe from its first loop on. */
    int before = count_descriptors();
    struct collector *writer = start((struct collector_options){.records = true});
    struct collector *reader = start((struct collector_options){0});
    struct stream agent = begin_capture(writer), stranger = dial(writer), idle = dial(writer);
    MUST(greet(&idle, HEAPWIRE__ROLE__ROLE_CLIENT));
    assert_end_cause(reader, HEAPWIRE__REQUEST__QUERY_INFO, "");
    collector_stop(writer);
    assert_end_cause(reader, HEAPWIRE__REQUEST__QUERY_INFO, "collector_stopped");
    collector_stop(reader);
    stream_close(&agent);
    stream_close(&stranger);
    stream_close(&idle);
    ck_assert_int_eq(count_descriptors(), before);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("collector");
    TCase *cases = tcase_create("collector");
    tcase_add_checked_fixture(cases, make_store, remove_store);
    tcase_add_loop_test(cases, listening_beyond_loopback_needs_a_token, 0, 2);
    tcase_add_test(cases, port_in_use_is_named);
    tcase_add_test(cases, collector_that_does_not_record_refuses_agents);
    tcase_add_test(cases, peer_that_says_no_hello_is_dropped);
    tcase_add_test(cases, client_may_be_idle_but_not_in_the_middle_of_a_request);
    tcase_add_test(cases, silent_agent_ends_as_disconnected_and_waiting_is_not_query_time);
    tcase_add_test(cases, query_past_its_time_is_refused);
    tcase_add_test(cases, stop_with_peers_connected_ends_sessions_and_leaves_nothing_open);
    suite_add_tcase(suite, cases);
    return suite;
}
