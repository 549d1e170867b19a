/* Allocates under many kinds of frame. For each block it prints its size, and its callers as the OS's own walk finds
 * them. */
#include "tests/kits/windows/agent/title.h"

typedef void step(void);
void saves_in_home_space(step *next), offsets_its_frame_pointer(step *next), comes_in_parts(step *next);

static size_t next_size_bytes = 100001;
static uint64_t random_state = 1;
static int depth;

static size_t below(size_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (size_t)(random_state >> 33) % limit;
}

KEEP_FRAME static void allocate(void)
{
    void *callers[200];
    int count = RtlCaptureStackBackTrace(1, COUNT_OF(callers), callers, NULL);
    printf("%d", (int)next_size_bytes);
    for (int i = 0; i < count && callers[i]; i++) {
        char path[MAX_PATH];
        void *base;
        REQUIRE(RtlPcToFileHeader(callers[i], &base) && GetModuleFileNameA(base, path, sizeof path));
        printf(" %s+%d", strrchr(path, '\\') + 1, (int)((char *)callers[i] - (char *)base));
    }
    printf("\n");
    churn(next_size_bytes++, 1);
}

static step descend;

KEEP_FRAME static void plain(step *next)
{
    next();
}

KEEP_FRAME static void large(step *next)
{
    char room[9000];
    keep(room);
    next();
}

KEEP_FRAME static void varying(step *next)
{
    keep(__builtin_alloca(16 * below(3)));
    next();
}

KEEP_FRAME static void aligned(step *next)
{
    _Alignas(64) char room[64];
    keep(room);
    __asm__ volatile("" ::: "rbx", "rsi", "r12", "xmm6");
    next();
}

static int compare(const void *a, const void *b)
{
    (*(step *const *)a)();
    return 0;
}

KEEP_FRAME static void through_the_runtime(step *next)
{
    (void)bsearch(&next, &next, 1, sizeof next, compare);
}

KEEP_FRAME static void descend(void)
{
    static void (*const shapes[])(step * next) = {
        plain,          large, varying, aligned, through_the_runtime, saves_in_home_space, offsets_its_frame_pointer,
        comes_in_parts,
    };
    if (depth-- > 0)
        shapes[below(COUNT_OF(shapes))](descend);
    else
        allocate();
}

/* Short stacks recur, and so come from the walk's caches. */
static DWORD WINAPI descend_often(void *unused)
{
    for (int i = 0; i < 600; i++) {
        depth = (int)below(i % 3 ? 3 : 12);
        descend();
    }
    return 0;
}

static void WINAPI run_fiber(void *main_fiber)
{
    allocate();
    SwitchToFiber(main_fiber);
}

static void WINAPI run_apc(ULONG_PTR unused)
{
    allocate();
}

static LONG WINAPI handle(EXCEPTION_POINTERS *exception)
{
    allocate();
    if (exception->ExceptionRecord->ExceptionCode == EXCEPTION_ILLEGAL_INSTRUCTION) exception->ContextRecord->Rip += 2;
    return EXCEPTION_CONTINUE_EXECUTION;
}

KEEP_FRAME static void fault(void)
{
    keep(__builtin_alloca(16 * below(3)));
    __asm__ volatile("ud2");
}

static void shapes(char **arguments)
{
    descend_often(NULL);
    join(start_thread(descend_often, NULL));
    SwitchToFiber(CreateFiber(0, run_fiber, ConvertThreadToFiber(NULL)));
    QueueUserAPC(run_apc, GetCurrentThread(), 0);
    SleepEx(0, TRUE);
    AddVectoredExceptionHandler(TRUE, handle);
    RaiseException(1, 0, 0, NULL);
    fault();
}

KEEP_FRAME static void recurse(int count, size_t size_bytes)
{
    if (count)
        recurse(count - 1, size_bytes);
    else
        churn(size_bytes, 1);
}

KEEP_FRAME static void allocate_under_generated_code(void)
{
    churn(7002, 1);
}

static void cut(char **arguments)
{
    /* sub rsp, 40; call rcx; add rsp, 40; ret */
    static const unsigned char code[] = {0x48, 0x83, 0xec, 0x28, 0xff, 0xd1, 0x48, 0x83, 0xc4, 0x28, 0xc3};
    recurse(1000, 7001);
    void *pages = memcpy(VirtualAlloc(NULL, sizeof code, MEM_COMMIT, PAGE_EXECUTE_READWRITE), code, sizeof code);
    ((void (*)(step *))pages)(allocate_under_generated_code);
}

void has_version_2(step *next), has_version_3(step *next);

KEEP_FRAME static void allocate_under_version(void)
{
    churn(7001, 1);
}

static void versions(char **arguments)
{
    has_version_2(allocate_under_version);
    has_version_3(allocate_under_version);
}

PLAY_SCENES(SCENE(shapes), SCENE(cut), SCENE(versions))
