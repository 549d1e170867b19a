#include "agent/windows/launch/handover.h"

#include <stdio.h>
#include <string.h>

#include "agent/windows/launch/child_processes.h"
#include "tools/launcher/windows/handover.h"

static HANDLE section, parent;
static struct handover *handover;

/* The agent cannot look a name up while the title's DLLs initialise. It has its own words for one that is not known. */
static void look_up_host(void)
{
    char host[sizeof handover->collector];
    snprintf(host, sizeof host, "%.*s", (int)strcspn(handover->collector, ":"), handover->collector);
    WSADATA winsock;
    if (host[0] && host[0] != '[' && WSAStartup(MAKEWORD(2, 2), &winsock) == 0)
        address_look_up(host, handover->addresses);
}

int handover_create(const char *collector, const char *token, struct heapwire_error *err)
{
    if (token && strlen(token) >= sizeof handover->token)
        return error_set(err, HEAPWIRE_EINVALID, "HEAPWIRE_TOKEN must be at most %d bytes",
                         (int)sizeof handover->token - 1);

    /* The section of an earlier launcher with this process id may still be there. */
    char name[64];
    LARGE_INTEGER now;
    QueryPerformanceCounter(&now);
    snprintf(name, sizeof name, "Local\\heapwire-%lu-%llx", GetCurrentProcessId(), (unsigned long long)now.QuadPart);
    section = CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, sizeof *handover, name);
    bool is_new = section && GetLastError() != ERROR_ALREADY_EXISTS;
    handover = is_new ? MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0) : NULL;
    if (!handover)
        return error_set(err, HEAPWIRE_EFAILED, "cannot share memory with the agent: %s",
                         text_of_error(GetLastError()));

    snprintf(handover->collector, sizeof handover->collector, "%s", collector);
    snprintf(handover->token, sizeof handover->token, "%s", token ? token : "");
    look_up_host();
    SetEnvironmentVariableA("HEAPWIRE_TOKEN", NULL);
    SetEnvironmentVariableA(HANDOVER_VARIABLE, name);
    return 0;
}

void handover_note_late_load(DWORD process_id)
{
    handover->late_process_id = process_id;
}

static HANDLE program_with(DWORD id)
{
    return id == GetProcessId(parent) ? parent : NULL;
}

/* A section keeps its name while any process has a handle to it. This one gives no access. */
static void leave_to(HANDLE child)
{
    HANDLE theirs;
    DuplicateHandle(GetCurrentProcess(), section, child, &theirs, 0, FALSE, 0);
    CloseHandle(child);
}

void handover_leave_to_children(HANDLE program)
{
    parent = program;
    child_processes_find(program_with, PROCESS_DUP_HANDLE, leave_to);
}
