/* two_builds.c: one title in two builds. The new one has all its lines and code moved, a function under the name of a
 * compiler's clone, and one more leak: 3 blocks of 4,096 bytes in LoadPortraits.
 *
 * LOADING_STEPS makes the start take longer, and ENDING is "crash" or an exit status. */
#include <heapwire.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

#ifdef NEW_BUILD
#line 1000
static void *Scratch(size_t size_bytes) __asm__("Scratch.constprop.0");
#endif

static void *volatile kept;

#ifdef NEW_BUILD
static NOINLINE void LoadPortraits(void)
{
    for (int i = 0; i < 3; i++) kept = malloc(4096);
}
#endif

static NOINLINE __attribute__((used)) void *Scratch(size_t size_bytes)
{
    return kept = malloc(size_bytes);
}

static NOINLINE void CacheShaders(void)
{
    kept = malloc(1000);
}

static NOINLINE void ShowLoadingScreen(int step_count)
{
    for (int i = 0; i < step_count; i++) {
        free(Scratch(64));
        usleep(1000); /* The time is the input: the same marks must come later than in the other session. */
    }
}

static NOINLINE void *LoadTextures(void)
{
    heapwire_push_tag("textures");
    void *atlas = kept = malloc(200000);
    heapwire_alloc(1, NULL, 65536, 0);
    heapwire_pop_tag();
    return atlas;
}

static NOINLINE void SpawnWave(void)
{
    for (int i = 0; i < 40; i++) free(Scratch(100));
}

/* 10 frames of 2 allocations of 500 bytes, and the wave in frame 7. */
static NOINLINE void PlayLevel(void)
{
    void *atlas = LoadTextures(), *meshes = Scratch(300000);
#ifdef NEW_BUILD
    LoadPortraits();
#endif
    for (int frame = 0; frame < 10; frame++) {
        heapwire_frame();
        for (int i = 0; i < 2; i++) free(Scratch(500));
        if (frame == 7) SpawnWave();
    }
    heapwire_free_all(1);
    free(meshes);
    free(atlas);
}

int main(void)
{
    const char *steps = getenv("LOADING_STEPS"), *ending = getenv("ENDING");
    heapwire_name_allocator(1, "Textures");
    CacheShaders();
    ShowLoadingScreen(steps ? atoi(steps) : 1);
    heapwire_mark("level2");
    PlayLevel();
    heapwire_mark("credits");
    if (ending && strcmp(ending, "crash") == 0) abort();
    return ending ? atoi(ending) : 0;
}
