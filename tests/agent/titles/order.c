/* Stages the rare moments in which events could come out in the wrong order. */
#include <signal.h>
#include <stdint.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "tests/agent/titles/title.h"

static void *move_block(void *block)
{
    return keep(realloc(block, 7352));
}

/* With lingering.c: takes a block's address while the realloc that freed it has not returned. */
static void overtake(char **unused)
{
    (void)unused;
    char *block = keep(calloc(1, 7350));
    volatile int *released = (int *)keep(block + 64);
    keep(malloc(2000)); /* Keeps it apart from its neighbours. */
    pthread_t thread = start_thread(move_block, block);
    while (!*released) usleep(100);
    keep(malloc(7351));
    pthread_join(thread, NULL);
}

static void alone(char **unused)
{
    (void)unused;
    move_block(keep(malloc(7350)));
}

#ifdef __x86_64__
static int64_t skew_ticks;

/* Past the agent's hooks, which would end the session before the counter is turned off. */
static void set_counter(long mode)
{
    long result = SYS_prctl;
    __asm__ volatile("syscall" : "+a"(result) : "D"((long)PR_SET_TSC), "S"(mode) : "rcx", "r11", "memory");
    REQUIRE(result == 0);
}

static void read_counter_wrongly(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const uint8_t *code = (const uint8_t *)registers[REG_RIP];
    REQUIRE(code[0] == 0x0f && (code[1] == 0x31 || code[1] == 0x01)); /* rdtsc or rdtscp */
    set_counter(PR_TSC_ENABLE);
    uint64_t ticks = __builtin_ia32_rdtsc() + (uint64_t)skew_ticks;
    set_counter(PR_TSC_SIGSEGV);
    registers[REG_RAX] = (uint32_t)ticks;
    registers[REG_RDX] = (greg_t)(ticks >> 32);
    registers[REG_RIP] += code[1] == 0x31 ? 2 : 3;
}

/* For its middle stretch, the thread seems to run on a core whose counter is off by that many ticks. */
static void skew(char **arguments)
{
    skew_ticks = atoll(arguments[0]);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = read_counter_wrongly, .sa_flags = SA_SIGINFO}, NULL);
    churn(7360, 9);
    set_counter(PR_TSC_SIGSEGV);
    churn(7361, 9);
    set_counter(PR_TSC_ENABLE);
    churn(7362, 9);
}

PLAY_SCENES(SCENE(overtake), SCENE(alone), SCENE(skew))
#else
PLAY_SCENES(SCENE(overtake), SCENE(alone))
#endif
