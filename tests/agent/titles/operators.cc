// C++'s operators. It is also built as a plugin, and with OWN_OPERATORS.
#include <cstdint>
#include <new>

#include "tests/agent/titles/title.h"

#ifdef OWN_OPERATORS
static int own_new_count;

// Only the two basic forms, which the runtime's others lead to. Each block has a header.
KEEP_FRAME void *operator new(size_t size)
{
    own_new_count++;
    return static_cast<char *>(keep(malloc(size + 1600))) + 1600;
}

KEEP_FRAME void operator delete(void *block) noexcept
{
    free(static_cast<char *>(keep(block)) - 1600);
}

extern "C" void counts(char **)
{
    operator delete(keep(operator new(7201)));
    printf("%d\n", own_new_count);
}
#endif

static volatile size_t too_much = SIZE_MAX / 2;

extern "C" KEEP_FRAME void forms(char **)
{
    const std::align_val_t align{128};
    operator delete(keep(operator new(7201)));
    operator delete[](keep(operator new[](7202)));
    operator delete (keep(operator new(7203)), size_t{7203});
    operator delete[](keep(operator new[](7204)), size_t{7204});
    operator delete(keep(operator new(7205, std::nothrow)), std::nothrow);
    operator delete[](keep(operator new[](7206, std::nothrow)), std::nothrow);
#ifndef OWN_OPERATORS
    void *block = keep(operator new(7207, align));
    REQUIRE(reinterpret_cast<uintptr_t>(block) % 128 == 0);
    operator delete(block, align);
    operator delete[](keep(operator new[](7208, align)), align);
    operator delete(keep(operator new(7209, align)), 7209, align);
    operator delete[](keep(operator new[](7210, align)), 7210, align);
    operator delete(keep(operator new(7211, align, std::nothrow)), align, std::nothrow);
    operator delete[](keep(operator new[](7212, align, std::nothrow)), align, std::nothrow);
#endif
    keep(const_cast<std::align_val_t *>(&align));
}

extern "C" KEEP_FRAME void basic(char **)
{
    operator delete(keep(operator new(7201)));
}

static void *reserve;
static int handler_calls;

static bool throws_bad_alloc()
{
    try {
        keep(operator new(too_much));
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

extern "C" void failure(char **)
{
    REQUIRE(throws_bad_alloc());
    REQUIRE(!keep(operator new(too_much, std::nothrow)));

    reserve = keep(operator new(7220));
    std::set_new_handler([] {
        if (++handler_calls < 3) return;
        operator delete(reserve);
        std::set_new_handler(nullptr);
    });
    REQUIRE(throws_bad_alloc() && handler_calls == 3);

    std::set_new_handler([] {
        handler_calls++;
        throw std::bad_alloc();
    });
    REQUIRE(!keep(operator new[](too_much, std::nothrow)) && handler_calls == 4);
    keep(operator new(7221));
}

struct Holder {
    char *block;
    explicit Holder(size_t size) : block(static_cast<char *>(keep(new char[size])))
    {
    }
    ~Holder()
    {
        delete[] block;
    }
};

static void destructors(char **)
{
    static Holder in_static(7230);
    pthread_join(start_thread(
                     [](void *) -> void * {
                         thread_local Holder in_thread(7231);
                         return keep(in_thread.block);
                     },
                     nullptr),
                 nullptr);
    try {
        Holder unwound(7232);
        throw 1;
    } catch (int) {
        keep(new char[7233]);
    }
}

// Prints the size of a block as the allocator in use rounds it.
extern "C" size_t malloc_usable_size(void *);
static void usable(char **)
{
    printf("%zu\n", malloc_usable_size(keep(operator new(7240))));
}

PLAY_SCENES(SCENE(forms), SCENE(failure), SCENE(destructors), SCENE(usable))
