/* Runs random seccomp filters in the agent's interpreter and in the kernel, and prints how many gave the same. */
#include "agent/linux/os/bpf.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "tests/agent/titles/title.h"

enum { PROGRAM_COUNT = 300, CALLS_PER_PROGRAM = 20, RANDOM_STEPS = 24, CELLS = 2 };

#define PICK(...) ((const unsigned[]){__VA_ARGS__}[random() % COUNT_OF(((const unsigned[]){__VA_ARGS__}))])

static uint32_t random_value(void)
{
    return (uint32_t)(random() % 2 ? random() % 4 : random() * 2);
}

static struct sock_filter random_step(unsigned steps_left)
{
    unsigned cell = random() % CELLS, source = PICK(BPF_K, BPF_X), to_register = PICK(BPF_LD, BPF_LDX);
    unsigned if_true = random() % (steps_left + 1) % 4, if_false = random() % (steps_left + 1) % 4;
    const struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + random() % 12 * 4),
        BPF_STMT(to_register | BPF_IMM, random_value()),
        BPF_STMT(to_register | BPF_W | BPF_LEN, 0),
        BPF_STMT(to_register | BPF_MEM, cell),
        BPF_STMT(PICK(BPF_ST, BPF_STX), cell),
        BPF_STMT(BPF_MISC | PICK(BPF_TAX, BPF_TXA), 0),
        BPF_STMT(BPF_ALU | PICK(BPF_ADD, BPF_SUB, BPF_MUL, BPF_OR, BPF_AND, BPF_XOR) | source, random_value()),
        BPF_STMT(BPF_ALU | PICK(BPF_ADD, BPF_XOR) | BPF_X, 0),
        BPF_STMT(BPF_ALU | PICK(BPF_LSH, BPF_RSH) | source, random() % 32),
        BPF_STMT(BPF_ALU | PICK(BPF_DIV, BPF_NEG), 1 + random() % 9),
        BPF_STMT(BPF_JMP | BPF_JA, if_true),
        BPF_JUMP(BPF_JMP | PICK(BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET) | source, random_value(), if_true, if_false),
    };
    return steps[random() % COUNT_OF(steps)];
}

/* getppid() fails with an error number that is made from the result of the random steps. */
static void compare_one_program(void)
{
    static const struct sock_filter head[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_ST, 0),
        BPF_STMT(BPF_ST, 1),
    };
    static const struct sock_filter tail[] = {
        BPF_STMT(BPF_ALU | BPF_MUL | BPF_K, 2654435761U),
        BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 21),
        BPF_STMT(BPF_ALU | BPF_ADD | BPF_K, SECCOMP_RET_ERRNO + 1),
        BPF_STMT(BPF_RET | BPF_A, 0),
    };
    struct sock_filter program[COUNT_OF(head) + RANDOM_STEPS + COUNT_OF(tail)],
        *end = mempcpy(program, head, sizeof head);
    for (unsigned left = RANDOM_STEPS; left--;) *end++ = random_step(left);
    memcpy(end, tail, sizeof tail);
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(program), program}) == 0);

    for (int i = 0; i < CALLS_PER_PROGRAM; i++) {
        struct seccomp_data call = {.nr = SYS_getppid};
        __u64 *a = call.args;
        for (size_t k = 0; k < COUNT_OF(call.args); k++) a[k] = (uint64_t)random_value() << 32 | random_value();
        REQUIRE(syscall(call.nr, a[0], a[1], a[2], a[3], a[4], a[5]) == -1);
        REQUIRE(bpf_run(program, COUNT_OF(program), &call) == (SECCOMP_RET_ERRNO | (unsigned)errno));
    }
}

int main(void)
{
    int same_count = 0, status;
    for (unsigned seed = 1; seed <= PROGRAM_COUNT; seed++) {
        if (fork() == 0) {
            srandom(seed);
            compare_one_program();
            _exit(0);
        }
        same_count += wait(&status) > 0 && status == 0;
    }
    printf("%d of %d\n", same_count, PROGRAM_COUNT);
    return 0;
}
