// C++'s operators, from GCC's runtime DLL and from msvcrt.dll. Sizes from 7001 stay, and from 7101 go.
#include <malloc.h>
#include <new>

#include "tests/kits/windows/agent/title.h"

namespace
{

template <typename Function> Function *from_msvcrt(const char *name)
{
    return (Function *)(void *)GetProcAddress(load("msvcrt.dll"), name);
}

void *spare;

int free_spare_and_throw(size_t)
{
    HeapFree(GetProcessHeap(), 0, spare);
    throw 7;
}

struct Global {
    void *block = operator new(7101);
    ~Global()
    {
        operator delete(block);
    }
} global;

} // namespace

int main()
{
    keep(operator new(7001));
    keep(operator new[](7002));
    keep(operator new(7003, std::nothrow));
    keep(operator new[](7004, std::align_val_t(256)));
    keep(from_msvcrt<void *(size_t)>("??2@YAPEAX_K@Z")(7005));
    operator delete(keep(operator new(7102)), 7102);
    operator delete[](keep(operator new[](7103, std::align_val_t(64))), std::align_val_t(64));
    from_msvcrt<void(void *)>("??_V@YAXPEAX@Z")(from_msvcrt<void *(size_t)>("??_U@YAPEAX_K@Z")(7104));

    // A new-handler runs inside the hook, and its exception leaves through it.
    spare = HeapAlloc(GetProcessHeap(), 0, 7105);
    from_msvcrt<void *(int (*)(size_t))>("?_set_new_handler@@YAP6AH_K@ZP6AH0@Z@Z")(free_spare_and_throw);
    try {
        keep(from_msvcrt<void *(size_t)>("??2@YAPEAX_K@Z")((size_t)1 << 60));
        return 1;
    } catch (int) {
        keep(_expand(malloc(7106), 7007));
        keep(operator new(7006));
    }
    return 0;
}
