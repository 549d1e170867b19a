/* scenes.h: a test title has scenes, and its first argument picks one. */
#ifndef HEAPWIRE_TESTS_AGENT_TITLES_SCENES_H
#define HEAPWIRE_TESTS_AGENT_TITLES_SCENES_H

#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

struct scene {
    const char *name;
    void (*play)(char **arguments);
};

#define PLAY_SCENES(...)                                                                                               \
    int main(int argc, char **argv)                                                                                    \
    {                                                                                                                  \
        static const struct scene scenes[] = {__VA_ARGS__};                                                            \
        for (size_t i = 0; argc > 1 && i < COUNT_OF(scenes); i++) {                                                    \
            if (strcmp(argv[1], scenes[i].name) != 0) continue;                                                        \
            scenes[i].play(argv + 2);                                                                                  \
            return 0;                                                                                                  \
        }                                                                                                              \
        return 98;                                                                                                     \
    }
// clang-format off
#define SCENE(function) {#function, function}
// clang-format on

#endif
