/* The C runtime of what Visual Studio has built with /MD since 2015. */
#define RUNTIME ucrt_runtime
#define RUNTIME_DLL L"ucrtbase.dll"
#include "agent/windows/hooks/runtime_hooks.h"
