/* heapwire-run.exe: records a Windows program to a collector elsewhere, or to a file. */
#include <stdio.h>

#include "tools/launcher/attach/attach.h"
#include "tools/launcher/options/options.h"
#include "tools/launcher/windows/collector_link.h"
#include "tools/launcher/windows/command_line.h"
#include "tools/launcher/windows/handover.h"
#include "tools/launcher/windows/inject.h"
#include "tools/launcher/windows/output_file.h"
#include "tools/launcher/windows/program.h"
#include "tools/launcher/windows/running_title.h"

static int report(const struct heapwire_error *err, int status)
{
    text_report(err->message);
    return status;
}

static const char *get_variable(const wchar_t *name)
{
    static wchar_t value[TEXT_MAX_UNITS];
    DWORD length = GetEnvironmentVariableW(name, value, TEXT_MAX_UNITS);
    return length && length < TEXT_MAX_UNITS ? text_narrow(value) : NULL;
}

static void set_variable(const wchar_t *name, const char *value)
{
    if (value && *value) SetEnvironmentVariableW(name, text_widen(value));
}

/* The console tells the program too, which decides what happens. Unlike ignoring Ctrl-C, this is not inherited. */
static BOOL WINAPI outlive_program(DWORD event)
{
    /* After any other event Windows ends the launcher when this returns, and so cuts the program's cleanup short. */
    if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
    return TRUE;
}

/* Whoever kills the launcher means the program. Its children stay out of the job, and may outlive both. */
static void end_with_launcher(HANDLE process)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_BREAKAWAY_OK | JOB_OBJECT_LIMIT_SILENT_BREAKAWAY_OK;
    HANDLE job = CreateJobObjectW(NULL, NULL);
    if (job && SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits))
        AssignProcessToJobObject(job, process);
}

static HANDLE inheritable(DWORD which)
{
    HANDLE handle = GetStdHandle(which);
    if (handle && handle != INVALID_HANDLE_VALUE)
        SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);
    return handle;
}

static bool start_suspended(const wchar_t *path, wchar_t *line, PROCESS_INFORMATION *out)
{
    /* The launcher's own holds the window's state and the C library's open files. */
    STARTUPINFOW startup;
    GetStartupInfoW(&startup);
    startup.lpReserved = NULL;
    startup.dwFlags = (startup.dwFlags & ~STARTF_USEHOTKEY) | STARTF_USESTDHANDLES;
    startup.hStdInput = inheritable(STD_INPUT_HANDLE);
    startup.hStdOutput = inheritable(STD_OUTPUT_HANDLE);
    startup.hStdError = inheritable(STD_ERROR_HANDLE);
    DWORD flags = CREATE_SUSPENDED | GetPriorityClass(GetCurrentProcess());
    return CreateProcessW(path, line, NULL, NULL, TRUE, flags, NULL, NULL, &startup, out);
}

/* The program runs whatever happens here, and the user is told what will be missing. */
static void load_agent(const PROCESS_INFORMATION *process, const wchar_t *agent_path, bool late, const char *name)
{
    struct heapwire_error note = {0};
    if (!late && inject_first(process, agent_path, &note) == 0) return;
    handover_note_late_load(process->dwProcessId);
    if (inject_late(process, agent_path, &note) < 0)
        error_format(&note, note.code, "%.400s is not recorded: %s", name, note.message);
    else if (!late)
        error_format(&note, note.code, "what the DLLs of %.400s do as they start is not recorded: %s", name,
                     note.message);
    if (note.code) text_report(note.message);
}

/* The recording has worked whatever happens here. */
static void summarize(const struct launch_settings *settings, uint64_t session_id)
{
    struct heapwire_error err = {0};
    struct summary_link *link;
    if (collector_link_open(settings->collector, &link, &err) == 0 &&
        summary_print(link, settings->token, session_id, &err) == 0)
        return;
    error_format(&err, err.code, "session %llu has ended, but the collector gave no summary: %.900s", session_id,
                 err.message);
    text_report(err.message);
}

static int attach(const struct launcher_options *options, struct heapwire_error *err)
{
    struct launch_settings settings = options->settings;
    if (settings.collector) settings.token = get_variable(L"HEAPWIRE_TOKEN");
    struct attach a = {0};
    TRY(running_title_open((DWORD)options->process_id, &a.port, err));
    int rc = attach_begin(&a, &settings, err);
    char line[sizeof err->message];
    const char *until = options->duration_ns ? "" : ", until Ctrl-C";
    if (settings.output)
        snprintf(line, sizeof line, "recording process %llu to %.800s%s", options->process_id, settings.output, until);
    else
        snprintf(line, sizeof line, "recording process %llu as session %llu%s", options->process_id, a.session_id,
                 until);
    if (rc == 0) text_report(line);
    if (rc == 0) rc = attach_record(&a, options->duration_ns, err);
    if (settings.output) output_file_conclude((struct outcome){.path = settings.output});
    TRY(rc);
    running_title_close();
    if (settings.collector) summarize(&settings, a.session_id);
    return 0;
}

int main(void)
{
    struct command_line line = command_line_split(GetCommandLineW());
    struct launcher_options options = {.collector_variable = get_variable(L"HEAPWIRE_COLLECTOR"),
                                       .output_variable = get_variable(L"HEAPWIRE_OUTPUT"),
                                       .name_variable = get_variable(L"HEAPWIRE_NAME"),
                                       .labels_variable = get_variable(L"HEAPWIRE_LABELS"),
                                       .hooks_variable = get_variable(L"HEAPWIRE_HOOKS"),
                                       .scan_pools_variable = get_variable(L"HEAPWIRE_SCAN_POOL")};
    struct heapwire_error err = {0};
    int rc = launcher_options_parse(line.count, line.words, &options, &err);
    if (rc != 0) return rc < 0 ? report(&err, EXIT_USAGE) : 0;
    if (options.settings.output && output_file_prepare(&options.settings.output, &err) < 0)
        return report(&err, EXIT_FAILED);
    if (options.process_id) return attach(&options, &err) < 0 ? report(&err, EXIT_FAILED) : 0;

    const char *name = line.words[options.program_index];
    struct program program;
    const wchar_t *agent_path = NULL;
    if (program_find(name, &program, &err) < 0) return report(&err, program.failure_status);
    if (program_find_agent(&agent_path, &err) < 0) return report(&err, EXIT_FAILED);
    if (program.obstacle) {
        error_format(&err, HEAPWIRE_EUNSUPPORTED, "%.800s %s", name, program.obstacle);
        text_report(err.message);
    }

    const char *collector = options.settings.collector;
    if (handover_create(collector ? collector : "", collector ? get_variable(L"HEAPWIRE_TOKEN") : NULL, &err) < 0)
        return report(&err, err.code == HEAPWIRE_EINVALID ? EXIT_USAGE : EXIT_FAILED);
    SetEnvironmentVariableW(L"HEAPWIRE_ROOT_PID", NULL); /* That of a recorded program which started the launcher. */
    SetEnvironmentVariableW(collector ? L"HEAPWIRE_OUTPUT" : L"HEAPWIRE_COLLECTOR", NULL);
    set_variable(L"HEAPWIRE_COLLECTOR", collector);
    set_variable(L"HEAPWIRE_OUTPUT", options.settings.output);
    set_variable(L"HEAPWIRE_NAME", options.settings.name);
    set_variable(L"HEAPWIRE_LABELS", options.settings.labels);
    set_variable(L"HEAPWIRE_CAPTURE", options.settings.capture);
    set_variable(L"HEAPWIRE_HOOKS", options.settings.hooks);
    set_variable(L"HEAPWIRE_SCAN_POOL", options.settings.scan_pools);
    set_variable(L"HEAPWIRE_SAMPLE", options.settings.sample);
    set_variable(L"HEAPWIRE_KEEP", options.settings.keep);
    set_variable(L"HEAPWIRE_SNAPSHOT", options.settings.no_snapshot ? "0" : NULL);
    SetConsoleCtrlHandler(outlive_program, TRUE);
    PROCESS_INFORMATION process;
    if (!start_suspended(program.path, line.tails[options.program_index], &process)) {
        error_format(&err, HEAPWIRE_EFAILED, "cannot run %.600s: %s", name, text_of_error(GetLastError()));
        return report(&err, EXIT_CANNOT_EXECUTE);
    }
    end_with_launcher(process.hProcess);
    if (!program.obstacle) load_agent(&process, agent_path, options.load_late, name);

    DWORD exit_code;
    if (ResumeThread(process.hThread) == (DWORD)-1 || WaitForSingleObject(process.hProcess, INFINITE) == WAIT_FAILED ||
        !GetExitCodeProcess(process.hProcess, &exit_code)) {
        error_format(&err, HEAPWIRE_EFAILED, "cannot run %.600s: %s", name, text_of_error(GetLastError()));
        return report(&err, EXIT_FAILED);
    }
    bool has_others = get_variable(L"HEAPWIRE_CHILDREN") || get_variable(L"HEAPWIRE_ONLY");
    if (program.obstacle || has_others) handover_leave_to_children(process.hProcess);
    if (options.settings.output)
        output_file_conclude(
            (struct outcome){options.settings.output, has_others, process.dwProcessId, RECORDING_EXIT_CODE, exit_code});
    return (int)exit_code;
}
