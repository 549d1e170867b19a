#include "proto/wire/address.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/wire/wire.h"

#define DIGITS "0123456789"
#define HOST_CHARACTERS DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-_"

static int refuse(const char *text, const char *advice, struct heapwire_error *err)
{
    return error_set(err, HEAPWIRE_EINVALID, "'%.300s' is not an address: %s", text, advice);
}

int address_parse(const char *text, struct address *out, struct heapwire_error *err)
{
    static const char form[] = "write HOST:PORT, such as 127.0.0.1:7719 or [::1]:7719";
    const char *host = text;
    size_t length = strspn(host, HOST_CHARACTERS);
    const char *rest = host + length;
    if (*text == '[') {
        length = strspn(++host, HOST_CHARACTERS ":%");
        if (!length || host[length] != ']') return refuse(text, form, err);
        rest = host + length + 1;
    }
    /* A resolver would take a bare port for an IPv4 address. */
    if (!text[strspn(text, DIGITS)] || length >= sizeof out->host) return refuse(text, form, err);

    *out = (struct address){.host = "127.0.0.1", .port = WIRE_DEFAULT_PORT};
    if (length) snprintf(out->host, sizeof out->host, "%.*s", (int)length, host);
    if (!*rest) return 0;
    if (*rest++ != ':' || !*rest || rest[strspn(rest, DIGITS)]) return refuse(text, form, err);
    unsigned long port = strtoul(rest, NULL, 10);
    if (port > UINT16_MAX) return refuse(text, "the highest port is 65535", err);
    out->port = (uint16_t)port;
    return 0;
}

const char *address_format(char text[ADDRESS_TEXT_BYTES], const struct address *address)
{
    snprintf(text, ADDRESS_TEXT_BYTES, strchr(address->host, ':') ? "[%s]:%u" : "%s:%u", address->host,
             (unsigned)address->port);
    return text;
}
