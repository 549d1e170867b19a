/* nt.h: the functions of ntdll.dll that the port calls. They leave the thread's last error alone, and lead past
 * any hook. The SDK declares few of them, so they are looked up. */
#ifndef HEAPWIRE_AGENT_WINDOWS_OS_NT_H
#define HEAPWIRE_AGENT_WINDOWS_OS_NT_H

#include <stdbool.h>
#include <stdint.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#include <winternl.h>

#define NT_OWN_PROCESS ((HANDLE)(intptr_t)-1)
#define NT_OWN_THREAD ((HANDLE)(intptr_t)-2)
#define NT_OWN_TOKEN ((HANDLE)(intptr_t)-4)

#define NT_BUFFER_OVERFLOW ((NTSTATUS)0x80000005)

enum { NT_MEMORY_BASICS = 0, NT_MEMORY_FILE_NAME = 2, NT_MEMORY_WORKING_SET = 4, NT_MEMORY_REGION = 7 };
enum { NT_THREAD_BASICS = 0, NT_THREAD_IS_LAST = 12, NT_THREAD_NAME = 38, NT_DLL_LOADED = 1 };

struct nt_thread_basics {
    DWORD exit_status;
    const NT_TIB *teb;
    uintptr_t process_id, thread_id, affinity;
    LONG priority, base_priority;
};

/* As PROCESS_HEAP_ENTRY, whose size would be cut to 32 bits. */
enum { NT_HEAP_BUSY = 1, NT_HEAP_SEGMENT = 2 };
struct nt_heap_entry {
    void *data;
    SIZE_T size_bytes;
    UCHAR overhead_bytes, segment;
    USHORT flags;
    uintptr_t details[3];
};

struct nt_dll_notice {
    ULONG flags;
    const UNICODE_STRING *path, *name;
    void *base;
    ULONG size_bytes;
};
typedef void nt_dll_listener(ULONG reason, const struct nt_dll_notice *notice, void *context);

#define NT_FUNCTIONS(X)                                                                                                \
    X(NTSTATUS, LdrLockLoaderLock, (ULONG flags, ULONG * state, ULONG_PTR * cookie))                                   \
    X(NTSTATUS, LdrRegisterDllNotification, (ULONG flags, nt_dll_listener * listener, void *context, void **cookie))   \
    X(NTSTATUS, LdrUnlockLoaderLock, (ULONG flags, ULONG_PTR cookie))                                                  \
    X(NTSTATUS, NtAllocateVirtualMemory,                                                                               \
      (HANDLE process, void **address, ULONG_PTR zero_bits, SIZE_T *size_bytes, ULONG type, ULONG protection))         \
    X(NTSTATUS, NtFreeVirtualMemory, (HANDLE process, void **address, SIZE_T *size_bytes, ULONG type))                 \
    X(NTSTATUS, NtGetNextThread,                                                                                       \
      (HANDLE process, HANDLE thread, ACCESS_MASK rights, ULONG attributes, ULONG flags, HANDLE * next))               \
    X(NTSTATUS, NtProtectVirtualMemory,                                                                                \
      (HANDLE process, void **address, SIZE_T *size_bytes, ULONG protection, ULONG *old))                              \
    X(NTSTATUS, NtQueryInformationThread, (HANDLE thread, int what, void *out, ULONG capacity, ULONG *size_bytes))     \
    X(NTSTATUS, NtQueryInformationToken, (HANDLE token, int what, void *out, ULONG capacity, ULONG *size_bytes))       \
    X(NTSTATUS, NtQueryVirtualMemory,                                                                                  \
      (HANDLE process, const void *address, int what, void *out, SIZE_T capacity, SIZE_T *size_bytes))                 \
    X(BOOLEAN, RtlDllShutdownInProgress, (void))                                                                       \
    X(NTSTATUS, RtlUnicodeToUTF8N,                                                                                     \
      (char *out, ULONG capacity, ULONG *size_bytes, const WCHAR *text, ULONG text_bytes))                             \
    X(NTSTATUS, RtlWaitOnAddress,                                                                                      \
      (const volatile void *word, const void *expected, SIZE_T size_bytes, const LARGE_INTEGER *timeout))              \
    X(void, RtlWakeAddressAll, (const volatile void *word))                                                            \
    X(NTSTATUS, RtlWalkHeap, (HANDLE heap, struct nt_heap_entry * entry))

#define NT_DECLARE(result, name, parameters) result(*name) parameters;
extern struct nt {
    uintptr_t start, size_bytes; /* Of ntdll.dll. */
    bool is_wine;
    NT_FUNCTIONS(NT_DECLARE)
} nt;

bool nt_init(void); /* False if one is missing, as before Windows 8. */

/* Writes the text as UTF-8 with a NUL, cut to fit, and returns its length. */
size_t nt_to_utf8(char *out, size_t capacity, const WCHAR *text, size_t length);

/* The thread's name, cut to fit. Returns its length. */
size_t nt_thread_name(HANDLE thread, char *out, size_t capacity);

/* Describes the run of like pages that begins at the address's page. */
bool nt_query_pages(const void *address, MEMORY_BASIC_INFORMATION *out);

/* Whether pages of this protection are plain memory that the process may have written. Windows calls a page
 * copy-on-write only until it is written, and Wine for good. */
static inline bool nt_may_be_written(DWORD protection)
{
    return protection == PAGE_READWRITE || protection == PAGE_EXECUTE_READWRITE ||
           (nt.is_wine && (protection == PAGE_WRITECOPY || protection == PAGE_EXECUTE_WRITECOPY));
}

/* ExitProcess() has ended all other threads, the sender too, and is running the DLLs' destructors. */
static inline bool nt_is_exiting(void)
{
    return nt.RtlDllShutdownInProgress();
}

/* ExitProcess() may have ended a thread that held the lock. */
static inline void nt_lock(SRWLOCK *lock)
{
    if (!nt_is_exiting()) AcquireSRWLockExclusive(lock);
}

static inline void nt_unlock(SRWLOCK *lock)
{
    if (!nt_is_exiting()) ReleaseSRWLockExclusive(lock);
}

#endif
