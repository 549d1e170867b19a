#include "tests/server/support/fixture.h"

#include <ftw.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "server/sql/meter.h"

static char folder[256];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type;
    return place->level ? remove(path) : 0;
}

void fixture_empty_folder(void)
{
    if (nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) != 0) ck_abort_msg("cannot empty %s", folder);
}

static void make_folder(void)
{
    meter_install();
    /* Thousands of trials would otherwise spend most of their time on page faults. */
    mallopt(M_MMAP_THRESHOLD, 512 << 10);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/heapwire-test-XXXXXX", parent ? parent : "/tmp");
    ck_assert_ptr_nonnull(mkdtemp(folder));
}

static void remove_folder(void)
{
    fixture_empty_folder();
    rmdir(folder);
}

/* The collector makes its copies of sessions under TMPDIR. */
static void enter_folder(void)
{
    fixture_empty_folder();
    setenv("TMPDIR", folder, 1);
}

TCase *fixture_add_case(Suite *suite, const char *name)
{
    TCase *cases = tcase_create(name);
    /* Outside the test's process, so that the folder goes also after a crash. */
    tcase_add_unchecked_fixture(cases, make_folder, remove_folder);
    tcase_add_checked_fixture(cases, enter_folder, NULL);
    suite_add_tcase(suite, cases);
    return cases;
}

const char *fixture_folder(void)
{
    return folder;
}

const char *fixture_path(unsigned id)
{
    static char paths[8][sizeof folder + 32];
    snprintf(paths[id], sizeof paths[id], "%s/%u.heapwire", folder, id);
    return paths[id];
}

int fixture_open_capture(struct recording r, struct capture **out, struct heapwire_error *err)
{
    ProtobufCBinaryData label = bytes_of(r.label ? r.label : "");
    const Heapwire__AgentMessage *message = BEGIN(.name = bytes_of(r.name ? r.name : ""), .late = r.began_late,
                                                  .n_labels = r.label != NULL, .labels = &label);
    struct capture_options options = {.path = fixture_path(r.id),
                                      .session_id = r.id,
                                      .process = &script_process,
                                      .begin = message->begin,
                                      .keep = r.keep,
                                      .block_records = r.block_records};
    return capture_open(&options, out, err);
}

static int apply(void *capture, const Heapwire__AgentMessage *message, struct heapwire_error *err)
{
    return capture_apply(capture, message, err);
}

struct script_sink fixture_sink(struct capture *c)
{
    return (struct script_sink){apply, c};
}

struct capture *fixture_record(struct recording r)
{
    struct heapwire_error err;
    struct capture *c;
    MUST(fixture_open_capture(r, &c, &err));
    MUST(script_send_definitions(fixture_sink(c), &err));
    MUST(capture_apply(c, SAMPLE(.resident_bytes = 4096, .private_bytes = 2048), &err));
    if (r.script) MUST(script_send_events(fixture_sink(c), r.script->events, r.script->count, &err));
    return c;
}

void fixture_finish(struct capture *c)
{
    struct heapwire_error err;
    MUST(capture_apply(c, GOODBYE(EXIT), &err));
    MUST(finish_capture(c, END_DISCONNECTED, NULL, (struct symbol_dirs){0}, &err));
    capture_close(c);
}

void fixture_abandon(struct capture *c)
{
    struct heapwire_error err;
    bool has_ended;
    MUST(capture_wait_for_symbols(c, &err));
    MUST(capture_pause(c, &has_ended, &err));
    MUST(capture_commit(c, &err));
    capture_resume(c);
    capture_close(c);
}
