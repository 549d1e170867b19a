#include "server/ingest/write/title_text.h"

#include <string.h>

#include "proto/base/numbers.h"
#include "proto/base/text.h"
#include "proto/wire/wire.h"

char *title_text(ProtobufCBinaryData name)
{
    return text_to_utf8(name.data, min_u64(name.len, WIRE_MAX_NAME_BYTES));
}

char *title_string(const char *text)
{
    return text_to_utf8((const uint8_t *)text, strnlen(text, WIRE_MAX_NAME_BYTES));
}
