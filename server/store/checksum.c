#include "server/store/checksum.h"

#include <zlib.h>

static uLong add_value(uLong crc, struct value v)
{
    if (v.type == VALUE_BLOB) return crc32_z(crc, v.data, v.number);
    return crc32_z(crc, (const Bytef *)&v.number, sizeof v.number);
}

uint32_t checksum_of_values(const struct value *values, size_t value_count)
{
    uLong crc = 0;
    for (size_t i = 0; i < value_count; i++) crc = add_value(crc, values[i]);
    return (uint32_t)crc;
}

int checksum_put_row(struct store *s, enum statement statement, struct heapwire_error *err, const struct value *values,
                     size_t value_count)
{
    struct value row[9];
    memcpy(row, values, value_count * sizeof *values);
    row[value_count] = value_number(checksum_of_values(values, value_count));
    return store_run(s, statement, err, row, value_count + 1);
}

int checksum_check_row(struct cursor *c, int number_count, bool has_blob)
{
    uint64_t numbers[8];
    for (int i = 0; i < number_count; i++) numbers[i] = cursor_number(c, i);
    uLong crc = add_value(0, value_blob(numbers, (size_t)number_count * sizeof *numbers));
    if (has_blob) {
        size_t size_bytes;
        const void *data = cursor_blob(c, number_count, &size_bytes);
        crc = add_value(crc, value_blob(data, size_bytes));
    }
    if (cursor_number(c, number_count + has_blob) == crc) return 0;
    return store_damaged(c->store, c->err, "a row of its directory has the wrong checksum");
}
