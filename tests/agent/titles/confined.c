/* Restricts itself in the ways that its arguments name, one after the other. It keeps a block of 7800 bytes from
 * before, and one of 7801 from after each. Then it prints "ok", and exits at the end of its input. */
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/securebits.h>
#include <sched.h>
#include <seccomp.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

enum { NOBODY = 65534, LOCK_LIMIT_BYTES = 8 << 20 };

static void say(const char *line)
{
    REQUIRE(write(STDOUT_FILENO, line, strlen(line)) > 0);
}

static void keep_only(unsigned capabilities)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[2] = {{capabilities, capabilities, capabilities}};
    REQUIRE(syscall(SYS_capset, &header, sets) == 0);
}

static void keepcaps(char **unused)
{
    (void)unused;
    REQUIRE(prctl(PR_SET_KEEPCAPS, 1) == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0);
    keep_only(1U << CAP_SETGID);
    REQUIRE(setresgid(NOBODY, NOBODY, NOBODY) == 0 && setgroups(0, NULL) == 0);
    REQUIRE(setuid(0) == -1 && errno == EPERM);
}

/* Each of the rest ignores its arguments. */
#define WAY(name) static void name(__attribute__((unused)) char **rest)

WAY(bounding_set)
{
    for (unsigned long capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
        REQUIRE(prctl(PR_CAPBSET_DROP, capability) == 0);
}

WAY(ambient)
{
    keep_only(1U << CAP_KILL | 1U << CAP_CHOWN);
    REQUIRE(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0) == 0);
}

WAY(securebits)
{
    REQUIRE(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) == 0 && setuid(NOBODY) == 0 && setgid(NOBODY) == 0);
}

WAY(bare_ids)
{
    setfsgid(NOBODY);
    REQUIRE(syscall(SYS_setresuid, NOBODY, NOBODY, NOBODY) == 0);
}

WAY(all_ids)
{
    REQUIRE(setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
}

/* Each time for another. */
WAY(act_for_client)
{
    static long client = NOBODY;
    client--;
    REQUIRE(syscall(SYS_setresgid, -1L, client, -1L) == 0 && syscall(SYS_setresuid, -1L, client, -1L) == 0);
}

static void *drop_capabilities(void *unused)
{
    keep_only(0);
    return unused;
}

WAY(worker_drops)
{
    pthread_join(start_thread(drop_capabilities, NULL), NULL);
    REQUIRE(setuid(NOBODY) == 0);
}

WAY(no_new_privs)
{
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
}

WAY(landlock)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_ACCESS_FS_READ_FILE};
    int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (rules < 0) exit(77);
    no_new_privs(NULL);
    REQUIRE(syscall(SYS_landlock_restrict_self, rules, 0) == 0 && close(rules) == 0);
}

WAY(change_root)
{
    REQUIRE(chroot("/usr/share") == 0 && chdir("/") == 0);
}

#define UNSHARE(name, kinds)                                                                                           \
    WAY(name)                                                                                                          \
    {                                                                                                                  \
        REQUIRE(unshare(kinds) == 0);                                                                                  \
    }
UNSHARE(new_user, CLONE_NEWUSER)
UNSHARE(own_root, CLONE_FS)
UNSHARE(new_mounts, CLONE_NEWNS)
UNSHARE(new_network, CLONE_NEWNET)
UNSHARE(new_pids, CLONE_NEWPID)
UNSHARE(new_user_and_pids, CLONE_NEWUSER | CLONE_NEWPID)

/* Joins the namespace that the variable names. */
WAY(join)
{
    int file = open(getenv("NAMESPACE"), O_RDONLY);
    REQUIRE(setns(file, 0) == 0 && close(file) == 0);
}

WAY(no_descriptors)
{
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0}) == 0);
}

/* Returns whether it could. The limit is on an account's processes, so it takes one that is in use nowhere else. */
static int fork_within(rlim_t limit)
{
    enum { FIRST_UNUSED_ID = 1 << 30 };
    REQUIRE(setrlimit(RLIMIT_NPROC, &(struct rlimit){limit, limit}) == 0);
    REQUIRE(setuid(FIRST_UNUSED_ID + (uid_t)getpid()) == 0);
    pid_t child = fork();
    if (child == 0) _exit(0);
    REQUIRE(child < 0 ? errno == EAGAIN : waitpid(child, NULL, 0) == child);
    return child > 0;
}

WAY(room_for_one_child)
{
    REQUIRE(fork_within(2));
}

WAY(room_for_two_children)
{
    REQUIRE(fork_within(3));
}

WAY(room_for_no_child)
{
    REQUIRE(!fork_within(1));
}

WAY(no_counter)
{
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) < 0) exit(77);
}

static void limit_locking(void)
{
    REQUIRE(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){LOCK_LIMIT_BYTES, LOCK_LIMIT_BYTES}) == 0);
    REQUIRE(geteuid() != 0 || setuid(NOBODY) == 0);
}

static void *map(size_t size_bytes)
{
    return mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* The kernel refuses to discard locked pages. */
static int is_locked(void *pages)
{
    return madvise(pages, 1, MADV_DONTNEED) < 0 && errno == EINVAL;
}

WAY(lock_memory)
{
    limit_locking();
    void *earlier = map(1);
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && is_locked(earlier));
    churn(7802, 200000);
    void *later = map(LOCK_LIMIT_BYTES / 2);
    REQUIRE(later != MAP_FAILED && is_locked(later));
    REQUIRE(map(LOCK_LIMIT_BYTES / 2) == MAP_FAILED && errno == EAGAIN);
    REQUIRE(mlockall(MCL_CURRENT) == 0 && is_locked(later) && !is_locked(map(1)));
}

WAY(lock_too_much)
{
    limit_locking();
    void *pages = map(LOCK_LIMIT_BYTES);
    REQUIRE(mlockall(MCL_CURRENT) == -1 && errno == ENOMEM && !is_locked(pages));
}

static void load(scmp_filter_ctx filter, int for_all_threads)
{
    REQUIRE(seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, (uint32_t)for_all_threads) == 0);
    REQUIRE(seccomp_load(filter) == 0);
}

/* The variable CALLS names system calls, with a space after each. */
static scmp_filter_ctx filter_of_calls(uint32_t for_those, uint32_t for_others)
{
    scmp_filter_ctx filter = seccomp_init(for_others);
    char *names = strdup(getenv("CALLS"));
    for (char *name = strtok(names, " "); name; name = strtok(NULL, " "))
        REQUIRE(seccomp_rule_add(filter, for_those, seccomp_syscall_resolve_name(name), 0) == 0);
    return filter;
}

#define FILTER(name, for_those, for_others, for_all_threads)                                                           \
    WAY(name)                                                                                                          \
    {                                                                                                                  \
        load(filter_of_calls(for_those, for_others), for_all_threads);                                                 \
    }
FILTER(allow, SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, 0)
FILTER(allow_all_threads, SCMP_ACT_ALLOW, SCMP_ACT_KILL_PROCESS, 1)
FILTER(deny, SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, 0)
FILTER(deny_all_threads, SCMP_ACT_KILL_PROCESS, SCMP_ACT_ALLOW, 1)
FILTER(refuse, SCMP_ACT_ERRNO(EACCES), SCMP_ACT_ALLOW, 0)

WAY(strict)
{
    enum { STRICT_MODE = 1 };
    REQUIRE(prctl(PR_SET_SECCOMP, STRICT_MODE) == 0);
    free(keep(malloc(7801)));
    say("ok\n");
    syscall(SYS_exit, 0);
}

static void *allocate_for_ever(void *unused)
{
    for (;; usleep(100)) churn(7803, 10);
    return unused;
}

WAY(busy_thread)
{
    start_thread(allocate_for_ever, NULL);
}

/* The rest of the ways are those of the next program. */
WAY(exec)
{
    execv("/nonexistent", rest - 1);
    execv("/proc/self/exe", rest - 1);
    REQUIRE(0);
}

WAY(pause_for_a_line)
{
    say("paused\n");
    REQUIRE(read(STDIN_FILENO, (char[1]){0}, 1) == 1);
}

/* More than the sender gets through in passing. */
WAY(burst)
{
    churn(7804, 100000);
}

WAY(bare_exit)
{
    syscall(SYS_exit_group, 5);
}

WAY(terminate)
{
    kill(getpid(), SIGTERM);
}

static void follow(char **ways);
static void play(char **ways);

static struct {
    sem_t has_order, is_done;
    char **ways;
} worker;

static void *obey(void *unused)
{
    for (;;) {
        while (sem_wait(&worker.has_order) < 0) continue;
        play(worker.ways);
        sem_post(&worker.is_done);
    }
    return unused;
}

/* A way with an @ before its name is then this thread's. */
WAY(start_worker)
{
    REQUIRE(sem_init(&worker.has_order, 0, 0) == 0 && sem_init(&worker.is_done, 0, 0) == 0);
    start_thread(obey, NULL);
}

static void play_on_worker(char **ways)
{
    ++*ways;
    worker.ways = ways;
    sem_post(&worker.has_order);
    while (sem_wait(&worker.is_done) < 0) continue;
}

static pthread_t main_thread;

static void *follow_on_thread(void *ways)
{
    REQUIRE(pthread_join(main_thread, NULL) == 0);
    follow(ways);
    return NULL;
}

WAY(leave_main_thread)
{
    main_thread = pthread_self();
    start_thread(follow_on_thread, rest);
    pthread_exit(NULL);
}

static void play(char **ways)
{
    static const struct scene all[] = {SCENE(keepcaps),
                                       SCENE(bounding_set),
                                       SCENE(ambient),
                                       SCENE(securebits),
                                       SCENE(bare_ids),
                                       SCENE(all_ids),
                                       SCENE(act_for_client),
                                       SCENE(own_root),
                                       SCENE(start_worker),
                                       SCENE(worker_drops),
                                       SCENE(no_new_privs),
                                       SCENE(landlock),
                                       SCENE(change_root),
                                       SCENE(new_user),
                                       SCENE(new_mounts),
                                       SCENE(new_network),
                                       SCENE(new_pids),
                                       SCENE(new_user_and_pids),
                                       SCENE(join),
                                       SCENE(no_descriptors),
                                       SCENE(room_for_one_child),
                                       SCENE(room_for_two_children),
                                       SCENE(room_for_no_child),
                                       SCENE(no_counter),
                                       SCENE(lock_memory),
                                       SCENE(lock_too_much),
                                       SCENE(allow),
                                       SCENE(allow_all_threads),
                                       SCENE(deny),
                                       SCENE(deny_all_threads),
                                       SCENE(refuse),
                                       SCENE(strict),
                                       SCENE(busy_thread),
                                       SCENE(exec),
                                       SCENE(pause_for_a_line),
                                       SCENE(burst),
                                       SCENE(bare_exit),
                                       SCENE(terminate),
                                       SCENE(leave_main_thread)};
    const struct scene *way = all;
    while (strcmp(way->name, *ways) != 0) REQUIRE(++way < all + COUNT_OF(all));
    way->play(ways + 1);
}

static void follow(char **ways)
{
    for (; *ways; ways++) {
        if (**ways == '@')
            play_on_worker(ways);
        else
            play(ways);
        keep(malloc(7801));
    }
    say("ok\n");
    while (read(STDIN_FILENO, (char[1]){0}, 1) > 0) continue;
}

int main(int argc, char **argv)
{
    (void)argc;
    keep(malloc(7800));
    follow(argv + 1);
    return 0;
}
