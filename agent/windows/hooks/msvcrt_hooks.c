/* The C runtime of mingw-w64's programs and of Windows' own DLLs. */
#define RUNTIME msvcrt_runtime
#define RUNTIME_DLL L"msvcrt.dll"
#include "agent/windows/hooks/runtime_hooks.h"
