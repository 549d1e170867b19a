#include "agent/linux/confine/privileges.h"

#include <linux/capability.h>
#include <stdlib.h>
#include <string.h>

#include "agent/linux/os/proc.h"
#include "proto/base/text.h"

static char *after_label(char *status, const char *label)
{
    char *line = strstr(status, label);
    return line ? line + strlen(label) : strchr(status, '\0');
}

static void read_ids(char *text, uint32_t ids[ID_COUNT])
{
    for (int i = 0; i < ID_COUNT; i++) ids[i] = (uint32_t)strtoul(text, &text, 10);
}

struct privileges privileges_of_caller(void)
{
    static char status[16 << 10];
    size_t length = proc_read_file("/proc/thread-self/status", status, sizeof status);
    struct privileges own = {
        .is_known = length > 0 && length < sizeof status - 1,
        .has_no_new_privs = proc_number(status, "\nNoNewPrivs:"),
        .permitted = strtoull(after_label(status, "\nCapPrm:"), NULL, 16),
        .inheritable = strtoull(after_label(status, "\nCapInh:"), NULL, 16),
        .bounding = strtoull(after_label(status, "\nCapBnd:"), NULL, 16),
    };
    read_ids(after_label(status, "\nUid:"), own.users);
    read_ids(after_label(status, "\nGid:"), own.groups);
    const char *groups = after_label(status, "\nGroups:");
    size_t groups_length = strcspn(groups, "\n");
    if (strspn(groups, " \t") < groups_length) own.further_groups = text_hash(groups, groups_length);
    return own;
}

static bool has_id(const uint32_t ids[ID_COUNT], uint32_t id)
{
    return id == ids[ID_REAL] || id == ids[ID_EFFECTIVE] || id == ids[ID_SAVED] || id == ids[ID_FOR_FILES];
}

static bool ids_are_within(const uint32_t inner[ID_COUNT], const uint32_t outer[ID_COUNT])
{
    for (int i = 0; i < ID_COUNT; i++)
        if (!has_id(outer, inner[i])) return false;
    return true;
}

bool privileges_are_within(const struct privileges *inner, const struct privileges *outer)
{
    return inner->is_known && outer->is_known && inner->has_no_new_privs >= outer->has_no_new_privs &&
           !(inner->permitted & ~outer->permitted) && !(inner->inheritable & ~outer->inheritable) &&
           !(inner->bounding & ~outer->bounding) && ids_are_within(inner->users, outer->users) &&
           ids_are_within(inner->groups, outer->groups) &&
           (!inner->further_groups || inner->further_groups == outer->further_groups);
}

static bool keeps_lasting_ids(const uint32_t before[ID_COUNT], const uint32_t after[ID_COUNT])
{
    return before[ID_REAL] == after[ID_REAL] && before[ID_SAVED] == after[ID_SAVED];
}

bool privileges_are_in_reach(const struct privileges *inner, const struct privileges *before,
                             const struct privileges *after)
{
    struct privileges reach = *after;
    if ((after->permitted >> CAP_SETUID & 1) && keeps_lasting_ids(before->users, after->users))
        memcpy(reach.users, inner->users, sizeof reach.users);
    if ((after->permitted >> CAP_SETGID & 1) && keeps_lasting_ids(before->groups, after->groups)) {
        memcpy(reach.groups, inner->groups, sizeof reach.groups);
        reach.further_groups = inner->further_groups;
    }
    return before->is_known && privileges_are_within(inner, &reach);
}

void privileges_follow_ids(struct privileges *own, const struct privileges *before, const struct privileges *after)
{
    own->is_known = own->is_known && before->is_known && after->is_known;
    for (int i = 0; i < ID_COUNT; i++) {
        if (before->users[i] != after->users[i]) own->users[i] = after->users[i];
        if (before->groups[i] != after->groups[i]) own->groups[i] = after->groups[i];
    }
    if (before->further_groups != after->further_groups) own->further_groups = after->further_groups;
}
