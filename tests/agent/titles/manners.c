/* Things that titles do to their descriptors, signals and stacks, and that must work as they do without the agent. */
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>

#include "tests/agent/titles/title.h"

enum { DESCRIPTORS = 1000 };

static void save_file(char **arguments)
{
    churn(7600, 10);
    for (int file = 0; file < DESCRIPTORS; file++) close(file);
    int save = open(arguments[0], O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (int file = 1; file < DESCRIPTORS; file++) dup2(save, file);
    churn(7600, 30000);
    REQUIRE(save == 0 && write(save, "saved", 5) == 5);
}

/* Runs a program on what looks like a kernel without close_range(). */
static void old_kernel(char **arguments)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close_range, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}) == 0);
    REQUIRE(execv(arguments[0], arguments) == 0);
}

static void ignore(int number)
{
    (void)number;
}

/* Prints all that a title can learn of its signals and descriptors. */
static void look_around(char **unused)
{
    (void)unused;
    churn(7610, 1);
    REQUIRE(signal(SIGINT, ignore) == SIG_DFL && signal(SIGINT, SIG_DFL) == ignore);
    REQUIRE(signal(SIGABRT, ignore) == SIG_DFL && sysv_signal(SIGTERM, ignore) == SIG_DFL);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) < 0) continue;
        printf("%d: %d %d %x\n", number, action.sa_handler == SIG_DFL, action.sa_handler == ignore,
               action.sa_flags & (SA_SIGINFO | SA_RESETHAND | SA_RESTART | SA_ONSTACK));
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("signal stack: %d\n", stack.ss_flags);
    for (int file = 0; file < DESCRIPTORS; file++)
        if (fcntl(file, F_GETFD) >= 0) printf("descriptor %d\n", file);
}

static void read_signals(char **unused)
{
    (void)unused;
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGTERM);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    int file = signalfd(-1, &wanted, 0);
    for (int i = 0; i < 100; i++) {
        struct signalfd_siginfo info;
        kill(getpid(), SIGTERM);
        churn(7620, 100);
        REQUIRE(read(file, &info, sizeof info) == sizeof info && info.ssi_signo == SIGTERM);
    }
}

static volatile sig_atomic_t tick_count;

/* Its size and the main loop's are served from different per-thread lists, so the C library survives the overlap. */
KEEP_FRAME static void allocate_in_handler(int number)
{
    (void)number;
    churn(763, 1);
    tick_count++;
}

/* Prints how often the handler and the main loop each allocated. */
static void busy_handler(char **unused)
{
    (void)unused;
    long count = 1;
    allocate_in_handler(0);
    churn(363, 1);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = allocate_in_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50}, {0, 50}}, NULL);
    for (; tick_count < 300 && count < 200000; count++) churn(363, 1);
    signal(SIGALRM, SIG_IGN);
    printf("%d %ld\n", tick_count, count);
}

static ucontext_t fiber, scheduler;

KEEP_FRAME static void fiber_work(void)
{
    churn(7640, 2000);
}

KEEP_FRAME static void fiber_main(void)
{
    for (;;) {
        fiber_work();
        swapcontext(&fiber, &scheduler);
    }
}

static void *resume_fiber(void *unused)
{
    swapcontext(&scheduler, &fiber);
    return unused;
}

/* Each thread's first allocation is made on the fiber's 4 KiB, above a guard page. */
static void fibers(char **unused)
{
    (void)unused;
    size_t page = (size_t)getpagesize();
    char *memory = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memory, page, PROT_NONE) == 0);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory + page, .ss_size = 4096};
    makecontext(&fiber, fiber_main, 0);
    for (int i = 0; i < 3; i++) pthread_join(start_thread(resume_fiber, NULL), NULL);
}

static jmp_buf landing;

KEEP_FRAME static void jump_out(void)
{
    churn(7650, 1);
    longjmp(landing, 1);
}

KEEP_FRAME static void jumps(char **unused)
{
    (void)unused;
    for (volatile int i = 0; i < 100; i++)
        if (!setjmp(landing)) jump_out();
    churn(7651, 1);
}

PLAY_SCENES(SCENE(save_file), SCENE(old_kernel), SCENE(look_around), SCENE(read_signals), SCENE(busy_handler),
            SCENE(fibers), SCENE(jumps))
