/* The ids in a store, and its lock files. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "server/sessions/directory/directory.h"
#include "server/sessions/directory/lock_file.h"
#include "tests/server/support/fixture.h"

static struct heapwire_error err;

static const char *put_file(const char *name, const char *text)
{
    static char path[FILES_PATH_BYTES];
    files_path(path, "%s/%s", fixture_folder(), name);
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
    return path;
}

static uint64_t new_id(enum directory_kind kind)
{
    uint64_t id;
    MUST(directory_new_id(fixture_folder(), kind, &id, &err));
    return id;
}

START_TEST(only_plain_numbers_are_ids_and_they_are_listed_by_value)
{
    static const char *const names[] = {
        "10.heapwire",  "9.heapwire",     "0.heapwire",      "07.heapwire",
        "x.heapwire",   "3.heapwire-new", "4.heapwire.lock", "1234567890123456789.heapwire",
        ".title-5.lock"};
    for (size_t i = 0; i < COUNT_OF(names); i++) put_file(names[i], "");
    struct id_list sessions, titles;
    MUST(directory_list(fixture_folder(), DIRECTORY_SESSION, &sessions, &err));
    MUST(directory_list(fixture_folder(), DIRECTORY_TITLE, &titles, &err));
    ck_assert(sessions.count == 2 && sessions.ids[0] == 9 && sessions.ids[1] == 10);
    ck_assert(titles.count == 1 && titles.ids[0] == 5);
    free(sessions.ids);
    free(titles.ids);
}
END_TEST

START_TEST(an_id_is_never_given_twice)
{
    ck_assert_uint_eq(new_id(DIRECTORY_SESSION), 1);
    ck_assert_uint_eq(new_id(DIRECTORY_SESSION), 2);
    ck_assert_uint_eq(new_id(DIRECTORY_TITLE), 1);
    const char *copied_in = put_file("20.heapwire", "");
    MUST(directory_retire_ids(fixture_folder(), &err));
    MUST(directory_remove_session(copied_in, &err));
    ck_assert_uint_eq(new_id(DIRECTORY_SESSION), 21);
}
END_TEST

START_TEST(a_ruined_counter_starts_again_above_the_files)
{
    put_file(".last-session-id", "a long line of nonsense");
    put_file("6.heapwire", "");
    ck_assert_uint_eq(new_id(DIRECTORY_SESSION), 7);
    ck_assert_uint_eq(new_id(DIRECTORY_SESSION), 8);
}
END_TEST

enum { TAKERS = 4, IDS_EACH = 25 };

static void take_ids(void *ids)
{
    struct heapwire_error own;
    for (int i = 0; i < IDS_EACH; i++) directory_new_id(fixture_folder(), DIRECTORY_SESSION, (uint64_t *)ids + i, &own);
}

START_TEST(threads_that_take_ids_at_once_each_get_their_own)
{
    uint64_t ids[TAKERS][IDS_EACH] = {0};
    bool is_taken[TAKERS * IDS_EACH + 1] = {0};
    uv_thread_t threads[TAKERS];
    for (int i = 0; i < TAKERS; i++) ck_assert_int_eq(uv_thread_create(&threads[i], take_ids, ids[i]), 0);
    for (int i = 0; i < TAKERS; i++) {
        uv_thread_join(&threads[i]);
        for (int k = 0; k < IDS_EACH; k++) is_taken[ids[i][k] % COUNT_OF(is_taken)] = true;
    }
    for (size_t id = 1; id < COUNT_OF(is_taken); id++) ck_assert(is_taken[id]);
}
END_TEST

START_TEST(a_session_is_removed_with_all_that_lies_beside_it)
{
    put_file("1.heapwire-wal", "");
    put_file("1.heapwire-shm", "");
    put_file("1.heapwire-new", "");
    MUST(directory_remove_session(put_file("1.heapwire", ""), &err));
    uv_fs_t request;
    ck_assert_int_eq(uv_fs_scandir(NULL, &request, fixture_folder(), 0, NULL), 0);
    uv_fs_req_cleanup(&request);
}
END_TEST

static struct contact contact;
static uint64_t contact_id;

static enum lock_state look(void)
{
    return lock_file_look(fixture_path(1), &contact, &contact_id);
}

START_TEST(a_lock_is_busy_then_published_then_free)
{
    struct lock_file lock, rival;
    ck_assert_int_eq(look(), LOCK_FREE);
    MUST(lock_file_take(fixture_path(1), &lock, &err));
    ck_assert_int_eq(look(), LOCK_BUSY);
    MUST(lock_file_try(fixture_path(1), &rival, &err));
    ck_assert(!rival.held);
    lock_file_release(&rival);

    MUST(lock_file_publish(&lock, &(struct contact){"somewhere", "secret"}, 77, &err));
    ck_assert_int_eq(look(), LOCK_PUBLISHED);
    ck_assert_str_eq(contact.address, "somewhere");
    ck_assert_str_eq(contact.token, "secret");
    ck_assert_uint_eq(contact_id, 77);
    lock_file_release(&lock);
    ck_assert_int_eq(look(), LOCK_FREE);
}
END_TEST

START_TEST(the_lock_of_a_dead_process_is_abandoned_and_its_contact_is_forgotten)
{
    struct lock_file lock;
    pid_t child = fork();
    if (child == 0) {
        if (lock_file_take(fixture_path(1), &lock, &err) == 0)
            lock_file_publish(&lock, &(struct contact){"somewhere", "secret"}, 1, &err);
        raise(SIGKILL);
    }
    ck_assert_int_eq(waitpid(child, NULL, 0), child);
    ck_assert_int_eq(look(), LOCK_ABANDONED);
    MUST(lock_file_try(fixture_path(1), &lock, &err));
    ck_assert(lock.held);
    ck_assert_int_eq(look(), LOCK_BUSY);
    lock_file_release(&lock);
}
END_TEST

START_TEST(a_contact_that_is_half_written_is_not_read)
{
    struct lock_file lock;
    MUST(lock_file_take(fixture_path(1), &lock, &err));
    ck_assert_int_eq(files_write_text(lock.file, "somewhere secret 1"), 0);
    ck_assert_int_eq(look(), LOCK_BUSY);
    lock_file_release(&lock);
}
END_TEST

START_TEST(a_lock_file_that_cannot_be_opened_is_foreign)
{
    char path[FILES_PATH_BYTES];
    files_path(path, "%s.lock", fixture_path(1));
    /* A link to itself, since root could open a file of any mode. */
    ck_assert_int_eq(symlink(path, path), 0);
    ck_assert_int_eq(look(), LOCK_FOREIGN);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("directory");
    TCase *cases = fixture_add_case(suite, "ids and locks");
    tcase_add_test(cases, only_plain_numbers_are_ids_and_they_are_listed_by_value);
    tcase_add_test(cases, an_id_is_never_given_twice);
    tcase_add_test(cases, a_ruined_counter_starts_again_above_the_files);
    tcase_add_test(cases, threads_that_take_ids_at_once_each_get_their_own);
    tcase_add_test(cases, a_session_is_removed_with_all_that_lies_beside_it);
    tcase_add_test(cases, a_lock_is_busy_then_published_then_free);
    tcase_add_test(cases, the_lock_of_a_dead_process_is_abandoned_and_its_contact_is_forgotten);
    tcase_add_test(cases, a_contact_that_is_half_written_is_not_read);
    tcase_add_test(cases, a_lock_file_that_cannot_be_opened_is_foreign);
    return suite;
}
