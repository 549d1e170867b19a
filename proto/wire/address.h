/* address.h: reads and writes HOST:PORT, where an IPv6 host stands in brackets, as in [::1]:7719. */
#ifndef HEAPWIRE_PROTO_WIRE_ADDRESS_H
#define HEAPWIRE_PROTO_WIRE_ADDRESS_H

#include <stdint.h>

#include "proto/base/error.h"

enum { ADDRESS_HOST_BYTES = 256, ADDRESS_TEXT_BYTES = ADDRESS_HOST_BYTES + 8 };

struct address {
    char host[ADDRESS_HOST_BYTES]; /* A name or a number, without brackets. */
    uint16_t port;
};

/* HOST alone means the default port, and :PORT alone means 127.0.0.1. No name is looked up. A failure is
 * HEAPWIRE_EINVALID and quotes the text. */
int address_parse(const char *text, struct address *out, struct heapwire_error *err);

const char *address_format(char text[ADDRESS_TEXT_BYTES], const struct address *address); /* Returns text. */

#endif
