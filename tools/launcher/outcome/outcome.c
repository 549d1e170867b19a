#include "tools/launcher/outcome/outcome.h"

#include "proto/base/path.h"
#include "proto/base/units.h"

static void note_exit(const struct outcome *outcome, struct recording_header header, FILE *file)
{
    if (outcome->exit == RECORDING_EXIT_UNKNOWN || header.process_id != outcome->process_id) return;
    header.exit = outcome->exit;
    header.exit_value = outcome->exit_value;
    header.checksum = recording_checksum(&header);
    if (fseek(file, 0, SEEK_SET) == 0) fwrite(&header, sizeof header, 1, file);
}

bool outcome_conclude(const struct outcome *outcome, FILE *file, uint64_t file_bytes, char text[OUTCOME_TEXT_BYTES])
{
    struct recording_header header;
    const char *others = outcome->has_others ? " Any other process's recording has its id after that name." : "";
    if (!file || fread(&header, sizeof header, 1, file) != 1 || !recording_header_is_sound(&header) ||
        file_bytes <= sizeof header) {
        snprintf(text, OUTCOME_TEXT_BYTES, "nothing was recorded to %.800s.%s", outcome->path, others);
        return false;
    }
    note_exit(outcome, header, file);
    char size[UNITS_TEXT_BYTES];
    bool has_failed = header.state == RECORDING_FAILED;
    snprintf(text, OUTCOME_TEXT_BYTES, "recorded %s to %.500s%s%s.%s Next, where heapwire is: heapwire import %.200s",
             units_format_size(size, file_bytes), outcome->path, has_failed ? ", which ends early: " : "",
             has_failed ? header.problem : "", others, path_file_name(outcome->path));
    return true;
}
