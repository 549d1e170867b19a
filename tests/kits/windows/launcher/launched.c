/* A title that knows nothing of heapwire, and tells how it was started. The first argument says what it does. */
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

__declspec(dllimport) void *EngineAllocate(size_t size_bytes);

static HANDLE interrupted;

static BOOL WINAPI on_interrupt(DWORD event)
{
    return event == CTRL_C_EVENT && SetEvent(interrupted);
}

static void put(const wchar_t *text)
{
    fwrite(text, sizeof *text, wcslen(text) + 1, stdout);
}

int wmain(int argc, wchar_t **argv)
{
    for (int fd = 0; fd < 3; fd++) _setmode(fd, _O_BINARY);
    const wchar_t *mode = argc > 1 ? argv[1] : L"";
    EngineAllocate(70003);
    if (wcscmp(mode, L"line") == 0) put(GetCommandLineW());
    if (wcscmp(mode, L"words") == 0)
        for (int i = 2; i < argc; i++) put(argv[i]);
    if (wcscmp(mode, L"copy") == 0) {
        for (int c; (c = getchar()) != EOF;) putchar(c);
        fputs("copied", stderr);
    }
    if (wcscmp(mode, L"exit") == 0) ExitProcess(wcstoul(argv[2], NULL, 0));
    if (wcscmp(mode, L"crash") == 0) RaiseException(EXCEPTION_ACCESS_VIOLATION, EXCEPTION_NONCONTINUABLE, 0, NULL);
    if (wcscmp(mode, L"handle-ctrl-c") == 0 || wcscmp(mode, L"ctrl-c") == 0) {
        interrupted = CreateEventW(NULL, TRUE, FALSE, NULL);
        if (mode[0] == L'h') SetConsoleCtrlHandler(on_interrupt, TRUE);
        if (!GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0)) return 1;
        if (WaitForSingleObject(interrupted, 60000) != WAIT_OBJECT_0) return 2;
        Sleep(300); /* A launcher that Ctrl-C ends would be gone by now. */
        return 42;
    }
    if (wcscmp(mode, L"hang") == 0) {
        puts("running");
        fflush(stdout);
        Sleep(INFINITE);
    }
    return 0;
}
