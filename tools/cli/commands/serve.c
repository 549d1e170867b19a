/* serve.c: the `serve` command. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "proto/base/numbers.h"
#include "proto/os/files.h"
#include "proto/os/signals.h"
#include "proto/os/system.h"
#include "proto/wire/token.h"
#include "server/collector.h"
#include "tools/cli/invocation/connection.h"

enum { MAX_TOKEN_BYTES = 1024 };

static struct {
    char *listen, *token_file, *keep;
    struct word_list symbol_dirs;
    struct option_number max_size, max_memory, away_limit;
} given;

static const struct option_spec options[] = {
    {"listen", OPTION_TEXT, &given.listen, "HOST:PORT", .help = "Default 127.0.0.1:7719. Port 0 picks one"},
    {"token-file", OPTION_TEXT, &given.token_file, "F",
     .help = "The token that peers must have (default: HEAPWIRE_TOKEN)"},
    {"symbols", OPTION_LIST, &given.symbol_dirs, "DIR", .help = "Also look here for binaries and debug files"},
    {"keep", OPTION_TEXT, &given.keep, "TIME|SIZE",
     .help = "Keep the detail of only each session's newest part, such as 10m or 2GiB"},
    {"away-limit", OPTION_DURATION, &given.away_limit, "TIME",
     .help = "End a session whose title has been out of reach for TIME (default 60s)"},
    {"max-session-size", OPTION_SIZE, &given.max_size, "SIZE",
     .help = "End a session when its file reaches SIZE, such as 10GiB"},
    {"max-session-memory", OPTION_SIZE, &given.max_memory, "SIZE",
     .help = "End a session whose live blocks and stacks need more than SIZE here (default 8GiB)"},
    {0},
};

static int read_token(struct invocation *call, const char *path, const char **out)
{
    char *text = invocation_keep(call, calloc(MAX_TOKEN_BYTES + 2, 1));
    int length = files_read_start(path, text, MAX_TOKEN_BYTES + 1);
    if (length < 0)
        return error_set(call->err, HEAPWIRE_EFAILED, "cannot read the token file %s: %s", path,
                         system_error_text(length));
    if (length > MAX_TOKEN_BYTES)
        return error_set(call->err, HEAPWIRE_EFAILED, "the token file %s has more than %d bytes", path,
                         MAX_TOKEN_BYTES);

    struct token token = token_parse(text);
    bool is_text = strlen(text) == (size_t)length;
    for (size_t i = 0; i < token.length; i++) is_text &= !iscntrl((unsigned char)token.text[i]);
    if (!is_text)
        return error_set(call->err, HEAPWIRE_EFAILED, "the token file %s must be one line of UTF-8 text", path);
    if (!token.length) return error_set(call->err, HEAPWIRE_EFAILED, "the token file %s is empty", path);
    *out = text;
    return 0;
}

static void log_line(void *context, const char *line)
{
    (void)context;
    char stamp[32] = "";
    struct tm local;
    if (system_local_time(time(NULL), &local)) strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S", &local);
    fprintf(stderr, "%s %s\n", stamp, line);
}

/* Never 0, which would mean the default. */
static unsigned to_limit_ms(uint64_t limit_ns)
{
    return (unsigned)min_u64(max_u64(limit_ns / 1000000, 1), UINT32_MAX);
}

static int run(struct invocation *call)
{
    struct collector_options settings = {
        .listen = given.listen ? given.listen : "127.0.0.1:7719",
        .token = getenv("HEAPWIRE_TOKEN"),
        .symbol_dirs = (const char *const *)given.symbol_dirs.items,
        .symbol_dir_count = given.symbol_dirs.count,
        .max_session_bytes = given.max_size.value,
        .max_session_memory_bytes = given.max_memory.value,
        .away_limit_ms = given.away_limit.given ? to_limit_ms(given.away_limit.value) : 0,
        .records = true,
        .log = log_line,
    };
    TRY(option_check_directories("--symbols", &given.symbol_dirs, call->err));
    if (given.keep) TRY(keep_parse("--keep", given.keep, &settings.keep, call->err));
    TRY(connection_store_dir(call, &settings.store_dir));
    if (given.token_file) TRY(read_token(call, given.token_file, &settings.token));

    signals_hold_stop();
    struct collector *collector = NULL;
    TRY(collector_start(&settings, &collector, call->err));
    terminal_line(&call->out, STYLE_PLAIN, "listening on %s", collector_address(collector));
    fflush(stdout);
    int rc = invocation_await_stop(call);
    collector_stop(collector);
    return rc;
}

const struct command command_serve = {
    .name = "serve",
    .arguments = "",
    .summary = "Run a collector for titles on this or other machines",
    .details = "It prints where it listens, logs to stderr, and finishes its sessions on SIGINT or SIGTERM. Without a "
               "token it listens only on loopback, and lets in only your account and root. With one, from "
               "'heapwire token', the links are encrypted.",
    .examples = "heapwire serve\nheapwire serve --listen 0.0.0.0:7719 --token-file token --symbols build/bin",
    .options = options,
    .role = COMMAND_SERVES,
    .run = run,
};
