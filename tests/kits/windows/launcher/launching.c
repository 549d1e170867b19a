/* Runs the command line in the variable LINE, to the letter, and prints all 32 bits of its exit code on stderr.
 * With "console" it gets a console of its own, and with "kill" it is killed when this program's stdin ends. */
#include <stdio.h>
#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

int wmain(int argc, wchar_t **argv)
{
    const wchar_t *mode = argc > 1 ? argv[1] : L"";
    STARTUPINFOW startup = {.cb = sizeof startup,
                            .dwFlags = STARTF_USESTDHANDLES,
                            .hStdOutput = GetStdHandle(STD_OUTPUT_HANDLE),
                            .hStdError = GetStdHandle(STD_ERROR_HANDLE)};
    PROCESS_INFORMATION process;
    DWORD flags = wcscmp(mode, L"console") == 0 ? CREATE_NO_WINDOW : 0, exit_code;
    if (!CreateProcessW(NULL, _wgetenv(L"LINE"), NULL, NULL, TRUE, flags, NULL, NULL, &startup, &process)) return 1;
    if (wcscmp(mode, L"kill") == 0) {
        while (getchar() != EOF) continue;
        TerminateProcess(process.hProcess, 9);
    }
    WaitForSingleObject(process.hProcess, INFINITE);
    if (!GetExitCodeProcess(process.hProcess, &exit_code)) return 1;
    fprintf(stderr, "exit code 0x%lx\n", exit_code);
    return 0;
}
