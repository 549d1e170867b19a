/* What the headers of proto/os promise, held against Linux's port. */
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/os/clock.h"
#include "proto/os/files.h"
#include "proto/os/stream.h"
#include "proto/os/symbol_file.h"
#include "proto/os/system.h"
#include "proto/os/unicode.h"
#include "tests/suite.h"

static char folder[] = "/tmp/heapwire-os-XXXXXX";
static struct heapwire_error err;

static void enter_folder(void)
{
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
}

static void remove_folder(void)
{
    struct files_listing entry = {.folder = folder};
    while (files_next_entry(&entry)) ck_assert_int_eq(remove(entry.path), 0);
    files_end_listing(&entry);
    ck_assert_int_eq(rmdir(folder), 0);
}

static void make_file(const char *path, const char *start, off_t size_bytes)
{
    int file = open(path, O_WRONLY | O_CREAT, 0640);
    ck_assert_int_eq(files_write_text(file, start), 0);
    ck_assert_int_eq(ftruncate(file, size_bytes), 0);
    close(file);
}

static const char *content_of(const char *path)
{
    static char text[64];
    int count = files_read_start(path, text, sizeof text - 1);
    ck_assert_int_ge(count, 0);
    text[count] = '\0';
    return text;
}

static int count_entries(void)
{
    int count = 0;
    struct files_listing entry = {.folder = "."};
    while (files_next_entry(&entry)) count++;
    files_end_listing(&entry);
    return count;
}

START_TEST(a_listing_tells_a_folder_from_a_link_to_one)
{
    ck_assert_int_eq(mkdir("real", 0700), 0);
    ck_assert_int_eq(symlink("real", "link"), 0);
    ck_assert_int_eq(count_entries(), 2);
    struct files_listing entry = {.folder = "."}, missing = {.folder = "missing"};
    while (files_next_entry(&entry)) ck_assert_str_eq(entry.name, entry.is_folder ? "real" : "link");
    ck_assert(!files_next_entry(&missing));
    files_end_listing(&entry);
    files_end_listing(&missing);
}
END_TEST

START_TEST(a_draft_replaces_a_file_only_when_committed)
{
    uv_stat_t old, now;
    make_file("out", "old", 3);
    ck_assert_int_eq(files_stat("out", &old), 0);
    for (int commits = 0; commits <= 1; commits++) {
        FILE *draft;
        ck_assert_int_eq(disk_open_draft("out", &old, false, &draft), 0);
        fputs("new", draft);
        fflush(draft);
        ck_assert_str_eq(content_of("out"), "old");
        if (commits) ck_assert_int_eq(disk_commit_draft(draft, "out"), 0);
        disk_close_draft(draft);
        ck_assert_int_eq(count_entries(), 1);
    }
    ck_assert_str_eq(content_of("out"), "new");
    ck_assert_int_eq(files_stat("out", &now), 0);
    ck_assert_uint_eq(now.st_mode, old.st_mode);
}
END_TEST

START_TEST(a_lock_keeps_apart_two_openings_in_one_process)
{
    uv_file first = disk_create_file("lock", DISK_SECRET), second = files_open("lock", UV_FS_O_RDONLY);
    ck_assert_int_eq(disk_create_file("lock", DISK_SECRET), UV_EEXIST);
    ck_assert_int_eq(disk_try_lock(first, DISK_LOCK_EXCLUSIVE), 0);
    ck_assert_int_eq(disk_try_lock(second, DISK_LOCK_SHARED), UV_EAGAIN);
    disk_unlock(first);
    ck_assert_int_eq(disk_try_lock(second, DISK_LOCK_SHARED), 0);
}
END_TEST

static bool is_locked_for_others(const char *path)
{
    int status;
    pid_t child = fork();
    if (child == 0) _exit(lockf(open(path, O_RDWR), F_TEST, 0) < 0);
    return waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 1;
}

START_TEST(what_holds_no_symbols_is_refused_and_keeps_its_locks)
{
    uv_stat_t status;
    make_file("empty", "", 0);
    make_file("session", "SQLite format 3", 4096);
    make_file("module", "\177ELF", 4096);
    ck_assert_int_eq(mkfifo("pipe", 0600), 0);
    ck_assert_int_eq(lockf(open("session", O_RDWR), F_LOCK, 0), 0);
    ck_assert_int_eq(symbol_file_open("missing", &status), UV_ENOENT);
    ck_assert_int_eq(symbol_file_open("empty", &status), UV_EOF);
    ck_assert_int_eq(symbol_file_open("pipe", &status), UV_EFTYPE);
    ck_assert_int_eq(symbol_file_open("session", &status), UV_EILSEQ);
    ck_assert(is_locked_for_others("session"));
    ck_assert_int_ge(symbol_file_open("module", &status), 0);
    ck_assert_uint_eq(status.st_size, 4096);
}
END_TEST

static struct stream start_shell(const char *script, const char *word)
{
    struct stream s = {.deadline_ms = clock_now_ms() + 60000};
    ck_assert_int_eq(stream_start_program(&s, (const char *[]){"/bin/sh", "-c", script, word, NULL}, "OWN=1", &err), 0);
    return s;
}

static void expect(struct stream *s, const char *text)
{
    char heard[64] = "";
    ck_assert_int_eq(stream_read(s, heard, strlen(text), &err), 0);
    ck_assert_str_eq(heard, text);
}

START_TEST(a_program_reads_a_file_with_no_name_and_none_of_our_environment)
{
    char path[SYMBOL_FILE_PATH_BYTES];
    uv_file file = symbol_file_create("test");
    ck_assert_int_eq(files_write_text(file, "kept"), 0);
    symbol_file_path(file, path);
    ck_assert_str_eq(content_of(path), "kept");
    symbol_file_path_for_child(file, path);
    setenv("HEAPWIRE_TOKEN", "secret", 1);
    struct stream s = start_shell("echo \"$(cat $0) [$HEAPWIRE_TOKEN] $OWN\"", path);
    expect(&s, "kept [] 1\n");
    stream_close(&s);
}
END_TEST

START_TEST(writing_to_a_program_that_has_ended_is_an_error_and_no_signal)
{
    char byte;
    signal(SIGPIPE, SIG_DFL);
    struct stream s = start_shell("exit", NULL);
    ck_assert_int_eq(stream_read(&s, &byte, 1, &err), HEAPWIRE_EFAILED);
    ck_assert_int_eq(stream_write(&s, "x", 1, &err), HEAPWIRE_EFAILED);
    ck_assert_str_eq(err.message, system_error_text(UV_EPIPE));
    stream_close(&s);
}
END_TEST

START_TEST(a_silent_program_runs_into_the_deadline_and_is_killed)
{
    char byte;
    struct stream s = start_shell("read word; echo $word; sleep 1000", NULL);
    ck_assert_int_eq(stream_write(&s, "hi\n", 3, &err), 0);
    expect(&s, "hi\n");
    s.deadline_ms = clock_now_ms();
    ck_assert_int_eq(stream_read(&s, &byte, 1, &err), HEAPWIRE_EFAILED);
    ck_assert_str_eq(err.message, "it did not answer in time");
    stream_close(&s);
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}
END_TEST

START_TEST(characters_have_the_cases_and_widths_of_unicode)
{
    /* Capital E with acute, capital and final sigma, a Han character, and a combining accent. */
    static const uint32_t rows[][3] = {
        {0xc9, 0xe9, 1}, {0x3a3, 0x3c3, 1}, {0x3c2, 0x3c3, 1}, {0x65e5, 0x65e5, 2}, {0x301, 0x301, 0}};
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
        uint32_t character = rows[i][0];
        ck_assert_uint_eq(unicode_columns(character), rows[i][2]);
        ck_assert_int_eq(unicode_fold(&character, &err), 0);
        ck_assert_uint_eq(character, rows[i][1]);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("os");
    TCase *cases = tcase_create("contract");
    tcase_add_checked_fixture(cases, enter_folder, remove_folder);
    tcase_add_test(cases, a_listing_tells_a_folder_from_a_link_to_one);
    tcase_add_test(cases, a_draft_replaces_a_file_only_when_committed);
    tcase_add_test(cases, a_lock_keeps_apart_two_openings_in_one_process);
    tcase_add_test(cases, what_holds_no_symbols_is_refused_and_keeps_its_locks);
    tcase_add_test(cases, a_program_reads_a_file_with_no_name_and_none_of_our_environment);
    tcase_add_test(cases, writing_to_a_program_that_has_ended_is_an_error_and_no_signal);
    tcase_add_test(cases, a_silent_program_runs_into_the_deadline_and_is_killed);
    tcase_add_test(cases, characters_have_the_cases_and_widths_of_unicode);
    suite_add_tcase(suite, cases);
    return suite;
}
