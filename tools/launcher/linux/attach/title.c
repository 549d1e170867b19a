#include "tools/launcher/linux/attach/title.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tools/launcher/linux/attach/examine.h"
#include "tools/launcher/linux/attach/load.h"
#include "tools/launcher/linux/attach/moves.h"
#include "tools/launcher/linux/attach/network.h"
#include "tools/launcher/linux/attach/tracee.h"
#include "tools/launcher/linux/attach/waiting.h"
#include "tools/launcher/linux/environment.h"

enum { LOCK_PATIENCE_MS = 30000 };

struct running_title {
    struct attach_port port; /* First, so that a pointer to it is one to the whole. */
    struct proc proc;
    struct proc_status status;
    struct modules modules;
    struct network_route route; /* Zeroed if the title shares the launcher's network. */
    bool is_starting;
    char agent_path[PATH_MAX];
};

static struct running_title *title_of(struct attach_port *port)
{
    return (struct running_title *)port;
}

/* Two launchers at once could each load an agent. The lock goes with a launcher that is killed. */
static int lock(const struct running_title *t, struct heapwire_error *err)
{
    for (uint64_t since_ns = waiting_now_ns();
         flock(t->proc.memory_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;) {
        if (waiting_now_ns() - since_ns > LOCK_PATIENCE_MS * WAITING_MS)
            return error_set(err, HEAPWIRE_EFAILED, "another command has been attaching to it for %d s",
                             LOCK_PATIENCE_MS / 1000);
        TRY(waiting_back_off(since_ns, err));
    }
    return 0;
}

static int call_agent(struct running_title *t, struct mailbox *m, const struct attach_call *call,
                      struct heapwire_error *err)
{
    if (!modules_symbol(&t->modules, ATTACH_VARIABLE)) TRY(load_agent(m, t->agent_path, err));
    t->port.attachment = modules_symbol(&t->modules, ATTACH_VARIABLE);
    uint64_t function =
        modules_symbol_in(&t->modules, modules_at(&t->modules, t->port.attachment), ATTACH_FUNCTION).start;
    if (!function) return error_set(err, HEAPWIRE_EFAILED, "the agent %.800s is of another release", t->agent_path);

    struct attach_request request = {ATTACH_VERSION, -1, call->serial, MAILBOX_FIELD(m, data) + sizeof request};
    if (t->route.address_bytes) TRY(network_pass_socket(m, &t->route, &request.socket, err));
    char *data = malloc(sizeof request + call->variables_bytes);
    if (!data) return error_no_memory(err);
    memcpy(data, &request, sizeof request);
    memcpy(data + sizeof request, call->variables, call->variables_bytes);
    int64_t result;
    int rc = mailbox_call(m,
                          &(struct mailbox_request){.function = function,
                                                    .arguments = {MAILBOX_FIELD(m, data)},
                                                    .data = data,
                                                    .data_bytes = sizeof request + call->variables_bytes,
                                                    .gives_up = MAILBOX_FIELD(m, descriptors[0])},
                          &result, err);
    free(data);
    if (rc < 0) return rc;
    /* An agent that refuses has not taken the socket. */
    if ((int)result != ATTACH_BEGUN && request.socket >= 0)
        TRY(mailbox_call(m,
                         &(struct mailbox_request){.system_call = SYS_close, .arguments = {(uint64_t)request.socket}},
                         &(int64_t){0}, err));
    return (int)(result & INT_MAX);
}

static int start_agent(struct attach_port *port, const struct attach_call *call, struct heapwire_error *err)
{
    struct running_title *t = title_of(port);
    struct mailbox mailbox = {0};
    TRY(lock(t, err));
    waiting_set_urgent(true);
    int rc = mailbox_open(&mailbox, &t->modules, err);
    if (rc == 0) rc = call_agent(t, &mailbox, call, err);
    mailbox_close(&mailbox);
    flock(t->proc.memory_fd, LOCK_UN);
    return rc;
}

static bool read_memory(struct attach_port *port, uint64_t address, void *out, size_t size_bytes)
{
    return proc_read(&title_of(port)->proc, address, out, size_bytes);
}

static bool write_memory(struct attach_port *port, uint64_t address, const void *bytes, size_t size_bytes)
{
    return proc_write(&title_of(port)->proc, address, bytes, size_bytes);
}

static void move_threads(struct attach_port *port, const struct attachment *asking)
{
    struct running_title *t = title_of(port);
    waiting_set_urgent(true);
    moves_answer(&t->proc, port->attachment, asking);
    waiting_set_urgent(t->is_starting);
}

static bool pause_briefly(struct attach_port *port, unsigned duration_us)
{
    tracee_release_late(&title_of(port)->proc);
    return waiting_pause(duration_us);
}

static int examine(struct running_title *t, struct heapwire_error *err)
{
    TRY(examine_process(t->port.process_id, &t->proc, &t->status, err));
    TRY(examine_program(&t->modules, err));
    t->port.attachment = modules_symbol(&t->modules, ATTACH_VARIABLE);
    if (t->port.attachment) return 0;
    if (modules_symbol(&t->modules, "heapwire_start"))
        return error_set(err, HEAPWIRE_EFAILED, "it has an agent of its own, of a release that cannot be attached to");
    return launch_find_agent(t->agent_path, err);
}

int running_title_open(uint64_t process_id, struct running_title **out, struct heapwire_error *err)
{
    struct running_title *t = *out = calloc(1, sizeof *t);
    if (!t) return error_no_memory(err);
    t->port = (struct attach_port){.process_id = process_id,
                                   .start_agent = start_agent,
                                   .read = read_memory,
                                   .write = write_memory,
                                   .move_threads = move_threads,
                                   .pause = pause_briefly,
                                   .now_ns = waiting_now_ns};
    t->modules.proc = &t->proc;
    if (examine(t, err) == 0) return 0;
    return error_set(err, HEAPWIRE_EFAILED, "cannot attach to process %" PRIu64 ": %.900s", process_id, err->message);
}

void running_title_close(struct running_title *title)
{
    if (!title) return;
    tracee_release_late(&title->proc);
    modules_release(&title->modules);
    if (title->proc.memory_fd >= 0) close(title->proc.memory_fd);
    free(title);
}

int running_title_begin(struct running_title *title, struct attach *a, const struct launch_settings *settings,
                        struct heapwire_error *err)
{
    struct launch_settings as_seen = *settings;
    if (settings->collector && proc_has_other_namespace(&title->proc, "net")) {
        TRY(network_find_route(settings->collector, &title->route, err));
        as_seen.collector = title->route.collector;
    }
    a->port = &title->port;
    title->is_starting = true;
    int rc = attach_begin(a, &as_seen, err);
    title->is_starting = false;
    waiting_set_urgent(false);
    return rc;
}

uint64_t running_title_own_id(const struct running_title *title)
{
    return (uint64_t)title->status.own_id;
}
