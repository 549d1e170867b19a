#include "agent/linux/io/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/platform.h"

enum {
    CLOSE_AFTER_UNSHARING = 2,
    HIGH_DESCRIPTOR = 900,
    /* A socket for the next program has the number before that, this process as its owner and this signal, which is
     * never sent. */
    INHERITED_DESCRIPTOR = HIGH_DESCRIPTOR - 1,
    INHERITED_SIGNAL = SIGSTKFLT,
};

static bool isolated;
static atomic_bool irreplaceable;
static int connection = -1;
static struct stat identity;

/* The two tables have no descriptor in common, so the socket is sent to an abstract address. */
static struct {
    int receiver, spare; /* The second keeps a place free in the title's table. */
    struct sockaddr_un address;
    socklen_t address_bytes;
} transfer = {.receiver = -1, .spare = -1};

static void discard(int *descriptor)
{
    if (*descriptor >= 0) syscall(SYS_close, *descriptor);
    *descriptor = -1;
}

static int move_high(int descriptor)
{
    int high = descriptor < 0 ? -1 : (int)syscall(SYS_fcntl, descriptor, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
    if (high < 0) return descriptor;
    discard(&descriptor);
    return high;
}

static bool is_the_connection(int descriptor)
{
    struct stat now;
    return syscall(SYS_fstat, descriptor, &now) == 0 && now.st_dev == identity.st_dev && now.st_ino == identity.st_ino;
}

int socket_descriptor(void)
{
    if (connection >= 0 && !isolated && !is_the_connection(connection)) connection = -1;
    return connection;
}

void socket_isolate(void)
{
    unsigned first_after = (unsigned)(socket_descriptor() + 1);
    isolated = syscall(SYS_close_range, first_after, ~0U, CLOSE_AFTER_UNSHARING) == 0;
    if (isolated && connection > 0) syscall(SYS_close_range, 0U, connection - 1, 0U);
}

bool socket_is_isolated(void)
{
    return isolated;
}

int socket_open(int family)
{
    connection = (int)syscall(SYS_socket, family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0L);
    if (connection < 0) return errno;
    if (!isolated) connection = move_high(connection);
    syscall(SYS_fstat, connection, &identity);
    return 0;
}

void socket_close(void)
{
    if (socket_descriptor() >= 0) discard(&connection);
}

void socket_replace(int file)
{
    socket_close();
    connection = isolated ? file : move_high(file);
    syscall(SYS_fstat, connection, &identity);
}

void socket_forget(void)
{
    if (!isolated) socket_close();
    connection = -1;
    isolated = false;
    discard(&transfer.receiver);
    discard(&transfer.spare);
}

static int open_local_socket(void)
{
    return (int)syscall(SYS_socket, (long)AF_UNIX, (long)(SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC), 0L);
}

struct datagram {
    char byte;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr message;
};

static void prepare_datagram(struct datagram *datagram)
{
    *datagram = (struct datagram){.data = {&datagram->byte, 1}};
    datagram->message = (struct msghdr){.msg_iov = &datagram->data,
                                        .msg_iovlen = 1,
                                        .msg_control = datagram->control,
                                        .msg_controllen = CMSG_LEN(sizeof(int))};
}

static int receive_descriptor(void)
{
    struct datagram datagram;
    prepare_datagram(&datagram);
    int descriptor = -1;
    while (descriptor < 0 && syscall(SYS_recvmsg, transfer.receiver, &datagram.message, (long)MSG_CMSG_CLOEXEC) >= 0) {
        const struct cmsghdr *header = CMSG_FIRSTHDR(&datagram.message);
        if (header && header->cmsg_type == SCM_RIGHTS) memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
        if (!is_the_connection(descriptor)) discard(&descriptor); /* Any process can send to the address. */
        prepare_datagram(&datagram);
    }
    return descriptor;
}

void socket_expect_transfer(void)
{
    if (!isolated) return;
    transfer.receiver = move_high(open_local_socket());
    transfer.spare = move_high(open_local_socket());
    transfer.address = (struct sockaddr_un){.sun_family = AF_UNIX}; /* With no name, the kernel picks one. */
    transfer.address_bytes = sizeof transfer.address;
    struct stat unused;
    /* The last two try what taking the socket will need, while the session can still be ended in order. */
    if (transfer.spare < 0 || syscall(SYS_bind, transfer.receiver, &transfer.address, sizeof(sa_family_t)) < 0 ||
        syscall(SYS_getsockname, transfer.receiver, &transfer.address, &transfer.address_bytes) < 0 ||
        syscall(SYS_fstat, transfer.receiver, &unused) < 0 || receive_descriptor() >= 0 || errno != EAGAIN)
        discard(&transfer.receiver);
}

bool socket_transfer(void)
{
    if (!isolated || connection < 0) return true;
    if (transfer.receiver < 0) return false;
    struct datagram datagram;
    prepare_datagram(&datagram);
    datagram.message.msg_name = &transfer.address;
    datagram.message.msg_namelen = transfer.address_bytes;
    struct cmsghdr *header = (struct cmsghdr *)datagram.control;
    *header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &connection, sizeof connection);
    int sender = open_local_socket();
    bool is_sent = syscall(SYS_sendmsg, sender, &datagram.message, (long)MSG_NOSIGNAL) >= 0;
    discard(&sender);
    return is_sent;
}

void socket_end_transfer(void)
{
    discard(&transfer.spare);
    if (isolated && connection >= 0) connection = move_high(receive_descriptor());
    isolated = false;
    discard(&transfer.receiver);
}

void socket_note_new_network(void)
{
    irreplaceable = true;
}

bool socket_is_irreplaceable(void)
{
    return irreplaceable;
}

void socket_leave_to_next_program(bool is_left)
{
    if (socket_descriptor() < 0) return;
    if (!is_left) {
        if (connection != INHERITED_DESCRIPTOR && is_the_connection(INHERITED_DESCRIPTOR))
            syscall(SYS_close, INHERITED_DESCRIPTOR);
        return;
    }
    syscall(SYS_fcntl, connection, F_SETOWN, platform_process()->id);
    syscall(SYS_fcntl, connection, F_SETSIG, INHERITED_SIGNAL);
    int copy = (int)syscall(SYS_fcntl, connection, F_DUPFD, INHERITED_DESCRIPTOR);
    if (copy != INHERITED_DESCRIPTOR) discard(&copy);
}

void socket_inherit(void)
{
    if (syscall(SYS_fcntl, INHERITED_DESCRIPTOR, F_GETSIG) != INHERITED_SIGNAL ||
        (uint64_t)syscall(SYS_fcntl, INHERITED_DESCRIPTOR, F_GETOWN) != platform_process()->id)
        return;
    connection = move_high(INHERITED_DESCRIPTOR);
    syscall(SYS_fstat, connection, &identity);
    irreplaceable = true;
}

void socket_start_over(int given)
{
    socket_forget();
    irreplaceable = given >= 0;
    if (given < 0) return;
    connection = move_high(given);
    syscall(SYS_fcntl, connection, F_SETFL, O_NONBLOCK);
    syscall(SYS_fstat, connection, &identity);
}
