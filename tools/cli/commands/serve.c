/* serve.c: the `serve` command. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "server/collector.h"
#include "tools/analysis/input/option.h"
#include "tools/cli/invocation/connection.h"
#include "tools/cli/invocation/stop_signals.h"

enum { MAX_TOKEN_BYTES = 1024 };

/* Editors add a byte order mark and a line end, which nobody means as part of a token. */
static int read_token(struct invocation *call, const char *path, const char **out)
{
    char *text = invocation_keep(call, calloc(MAX_TOKEN_BYTES + 2, 1));
    FILE *file = fopen(path, "rbe");
    size_t length = file ? fread(text, 1, MAX_TOKEN_BYTES + 1, file) : 0;
    bool failed = !file || ferror(file);
    int cause = errno;
    if (file) fclose(file);
    if (failed)
        return error_set(call->err, HEAPWIRE_EFAILED, "cannot read the token file %s: %s", path, strerror(cause));
    if (length > MAX_TOKEN_BYTES)
        return error_set(call->err, HEAPWIRE_EFAILED, "the token file %s has more than %d bytes", path,
                         MAX_TOKEN_BYTES);

    char *end = text + length;
    if (strncmp(text, "\xef\xbb\xbf", 3) == 0) text += 3;
    while (text < end && isspace((unsigned char)*text)) text++;
    while (text < end && isspace((unsigned char)end[-1])) end--;
    *end = '\0';
    if (text == end) return error_set(call->err, HEAPWIRE_EFAILED, "the token file %s is empty", path);
    for (const char *c = text; c < end; c++)
        if (iscntrl((unsigned char)*c))
            return error_set(call->err, HEAPWIRE_EFAILED, "the token file %s must be one line of UTF-8 text", path);
    *out = text;
    return 0;
}

static void log_line(void *context, const char *line)
{
    (void)context;
    char stamp[32] = "";
    time_t now = time(NULL);
    struct tm local;
    if (localtime_r(&now, &local)) strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S", &local);
    fprintf(stderr, "%s %s\n", stamp, line);
}

static int serve_until_signalled(struct invocation *call, const struct collector_options *options)
{
    stop_signals_hold();
    struct collector *collector = NULL;
    int rc = collector_start(options, &collector, call->err);
    if (rc < 0) return rc;
    terminal_line(&call->out, STYLE_PLAIN, "listening on %s", collector_address(collector));
    fflush(stdout);
    rc = stop_signals_await(call->err);
    collector_stop(collector);
    return rc;
}

static int run(struct invocation *call)
{
    char *listen = NULL, *token_file = NULL;
    struct word_list symbol_dirs = {0};
    struct option_number max_size = {0}, max_memory = {0};
    const struct option_spec specs[] = {
        {"listen", OPTION_TEXT, &listen, "HOST:PORT", "Default 127.0.0.1:7719. Port 0 picks one"},
        {"token-file", OPTION_TEXT, &token_file, "F", "The token that peers must give (default: HEAPWIRE_TOKEN)"},
        {"symbols", OPTION_LIST, &symbol_dirs, "DIR", "Also look here for binaries and debug files"},
        {"max-session-size", OPTION_SIZE, &max_size, "SIZE", "End a session when its file reaches SIZE, such as 10GiB"},
        {"max-session-memory", OPTION_SIZE, &max_memory, "SIZE",
         "End a session whose live blocks and stacks need more than SIZE here (default 8GiB)"},
        {0},
    };
    int rc = options_parse(call, specs, NULL);
    if (rc < 0) return rc;
    const char *token = getenv("HEAPWIRE_TOKEN");
    struct collector_options options = {
        .listen = listen ? listen : "127.0.0.1:7719",
        .token = token && *token ? token : NULL,
        .symbol_dirs = (const char *const *)symbol_dirs.items,
        .symbol_dir_count = symbol_dirs.count,
        .max_session_bytes = max_size.value,
        .max_session_memory_bytes = max_memory.value,
        .records = true,
        .log = log_line,
    };
    rc = options_check_directories("--symbols", &symbol_dirs, call->err);
    if (rc == 0) rc = connection_store_dir(call, &options.store_dir);
    if (rc == 0 && token_file) rc = read_token(call, token_file, &options.token);
    return rc < 0 ? rc : serve_until_signalled(call, &options);
}

const struct command command_serve = {
    .name = "serve",
    .arguments = "",
    .summary = "Run a collector for titles on this or other machines",
    .details = "It prints where it listens, logs to stderr, and finishes its sessions on SIGINT or SIGTERM. Without a "
               "token it listens only on loopback, and lets in only your account and root.",
    .examples = "heapwire serve\nheapwire serve --listen 0.0.0.0:7719 --token-file token --symbols build/bin",
    .role = COMMAND_SERVES,
    .run = run,
};
