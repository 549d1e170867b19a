#include "agent/windows/launch/child_processes.h"

#include <tlhelp32.h>

static FILETIME creation_time(HANDLE process)
{
    FILETIME created = {0, 0}, unused;
    GetProcessTimes(process, &created, &unused, &unused, &unused);
    return created;
}

void child_processes_find(HANDLE (*known)(DWORD id), DWORD rights, void (*take)(HANDLE child))
{
    HANDLE list = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
    if (list == INVALID_HANDLE_VALUE) return;
    PROCESSENTRY32W entry = {.dwSize = sizeof entry};
    for (BOOL more = Process32FirstW(list, &entry); more; more = Process32NextW(list, &entry)) {
        HANDLE parent = known(entry.th32ParentProcessID);
        if (!parent || known(entry.th32ProcessID)) continue;
        HANDLE child = OpenProcess(rights | PROCESS_QUERY_LIMITED_INFORMATION, FALSE, entry.th32ProcessID);
        if (!child) continue;
        /* An older process is the child of an earlier one that had the same id. */
        FILETIME parents = creation_time(parent), childs = creation_time(child);
        if (CompareFileTime(&childs, &parents) >= 0)
            take(child);
        else
            CloseHandle(child);
    }
    CloseHandle(list);
}
