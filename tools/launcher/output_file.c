#include "tools/launcher/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

static bool differs(uint64_t process_id, const char *link)
{
    char their_path[64], our_path[64];
    struct stat theirs, ours;
    snprintf(their_path, sizeof their_path, "/proc/%" PRIu64 "/%s", process_id, link);
    snprintf(our_path, sizeof our_path, "/proc/self/%s", link);
    return stat(their_path, &theirs) == 0 && stat(our_path, &ours) == 0 &&
           (theirs.st_dev != ours.st_dev || theirs.st_ino != ours.st_ino);
}

/* As one in a container has. */
static bool has_own_files(uint64_t process_id)
{
    return process_id && (differs(process_id, "root") || differs(process_id, "ns/mnt"));
}

int output_file_prepare(const char *given, uint64_t process_id, struct output_file *out, struct heapwire_error *err)
{
    char folder[RECORDING_PATH_BYTES] = "", root[32];
    if (*given != '/' && !getcwd(folder, sizeof folder))
        return error_set(err, HEAPWIRE_EFAILED, "cannot record to %.800s: %s", given, strerror(errno));
    if (snprintf(out->path, sizeof out->path, "%s%s%s", folder, folder[0] && folder[1] ? "/" : "", given) >=
        (int)sizeof out->path)
        return error_set(err, HEAPWIRE_EFAILED, "cannot record to %.800s: %s", given, strerror(ENAMETOOLONG));
    snprintf(root, sizeof root, "/proc/%" PRIu64 "/root", process_id);
    snprintf(out->own_path, sizeof out->own_path, "%s%s", has_own_files(process_id) ? root : "", out->path);

    /* The agent makes it anew, so that it is the title's user's. */
    int file = open(out->own_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return error_set(err, HEAPWIRE_EFAILED, "cannot record to %.800s: %s", out->own_path,
                         errno == EEXIST ? "it exists, and is never overwritten: remove it, or give another name"
                                         : strerror(errno));
    close(file);
    unlink(out->own_path);
    return 0;
}

void output_file_conclude(const struct output_file *file, struct outcome outcome)
{
    int descriptor = open(file->own_path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status = {0};
    bool is_regular = descriptor >= 0 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    FILE *stream = is_regular ? fdopen(descriptor, "r+b") : NULL;
    char text[OUTCOME_TEXT_BYTES];
    outcome.path = file->own_path;
    bool has_capture = outcome_conclude(&outcome, stream, (uint64_t)status.st_size, text);
    if (stream)
        fclose(stream);
    else if (descriptor >= 0)
        close(descriptor);
    /* It would only be in the way of the next try. */
    if (!has_capture && stream && (size_t)status.st_size <= sizeof(struct recording_header)) unlink(file->own_path);
    if (descriptor < 0 && strcmp(file->path, file->own_path) != 0)
        snprintf(text, sizeof text, "the recording is %.800s among the title's own files", file->path);
    fprintf(stderr, "heapwire-run: %s\n", text);
}
