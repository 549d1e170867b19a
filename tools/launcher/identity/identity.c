#include "tools/launcher/identity/identity.h"

#include "proto/wire/wire.h"

int identity_choose_name(const char *option, const char *variable, const char **out, struct heapwire_error *err)
{
    bool given = option && *option;
    const char *name = *out = given ? option : variable && *variable ? variable : NULL;
    const char *source = given ? "--name" : "HEAPWIRE_NAME";
    if (!name) return 0;
    if (strlen(name) > WIRE_MAX_NAME_BYTES)
        return error_set(err, HEAPWIRE_EINVALID, "%s: a name may have at most %d bytes", source, WIRE_MAX_NAME_BYTES);
    const char *objection = naming_objection(name);
    return objection ? error_set(err, HEAPWIRE_EINVALID, "%s: '%.200s' cannot be a name: %s", source, name, objection)
                     : 0;
}

static int add(struct identity_labels *labels, const char *source, const char *label, size_t length,
               struct heapwire_error *err)
{
    size_t used = strlen(labels->text), key_length = strcspn(label, "=");
    if (!key_length || key_length >= length || label[0] == ' ' || strcspn(label, "\r\n") < length)
        return error_set(err, HEAPWIRE_EINVALID, "%s: '%.*s' is not KEY=VALUE on one line", source,
                         length < 200 ? (int)length : 200, label);
    if (length > WIRE_MAX_NAME_BYTES || labels->count == NAMING_MAX_LABELS || used + length + 1 >= sizeof labels->text)
        return error_set(err, HEAPWIRE_EINVALID, "%s: a session may have %d labels of %d bytes, and 64 KiB in all",
                         source, NAMING_MAX_LABELS, WIRE_MAX_NAME_BYTES);
    /* The last line is ended too, so that a comma in a single label does not split it. */
    memcpy(labels->text + used, label, length);
    labels->text[used + length] = '\n';
    labels->count++;
    return 0;
}

int identity_add_label(struct identity_labels *labels, const char *option, struct heapwire_error *err)
{
    return add(labels, "--label", option, strlen(option), err);
}

int identity_inherit_labels(struct identity_labels *labels, const char *variable, struct heapwire_error *err)
{
    size_t option_count = labels->count;
    for (struct naming_labels inherited = naming_labels_of(variable ? variable : ""); naming_labels_next(&inherited);) {
        bool overridden = false;
        struct naming_labels own = naming_labels_of(labels->text);
        for (size_t i = 0; i < option_count && naming_labels_next(&own); i++)
            overridden |= strncmp(own.label, inherited.label, strcspn(own.label, "=") + 1) == 0;
        int rc = overridden ? 0 : add(labels, "HEAPWIRE_LABELS", inherited.label, inherited.length, err);
        if (rc < 0) return rc;
    }
    return 0;
}
