#include "tools/cli/output/junit.h"

#include <stdlib.h>
#include <string.h>

#include "proto/base/text.h"
#include "tools/analysis/base/format.h"

/* The text is printable already. That leaves two characters which XML 1.0 has no way to write. */
static void put_printable(FILE *file, const char *text, size_t length)
{
    for (const char *end = text + length; text < end; text++) {
        if (strncmp(text, "\xef\xbf\xbe", 3) == 0 || strncmp(text, "\xef\xbf\xbf", 3) == 0) {
            fputs("\xef\xbf\xbd", file);
            text += 2;
        } else if (strchr("<>&\"", *text)) {
            fputs(*text == '<' ? "&lt;" : *text == '>' ? "&gt;" : *text == '&' ? "&amp;" : "&quot;", file);
        } else {
            putc(*text, file);
        }
    }
}

static void put_text(FILE *file, const char *text)
{
    char *printable = memory_check(text_printable(text));
    put_printable(file, printable, strlen(printable));
    free(printable);
}

static void put_attribute(FILE *file, const char *name, const char *value)
{
    fprintf(file, " %s=\"", name);
    put_text(file, value);
    putc('"', file);
}

static void begin_report(FILE *file, size_t test_count, size_t failure_count, size_t error_count)
{
    fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", file);
    for (int inner = 0; inner <= 1; inner++)
        fprintf(file, "<testsuite%s name=\"heapwire\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\"%s>\n",
                inner ? "" : "s", test_count, failure_count, error_count, inner ? " skipped=\"0\" time=\"0\"" : "");
}

static void end_report(FILE *file)
{
    fputs("</testsuite>\n</testsuites>\n", file);
}

/* A CI server follows a test from build to build by these names, so they have nothing of one session. */
static void begin_case(FILE *file, const char *name)
{
    fputs("  <testcase classname=\"heapwire.check\" time=\"0\"", file);
    put_attribute(file, "name", name);
    fputs(">\n", file);
}

static void put_error_case(FILE *file, const char *name, const char *message)
{
    begin_case(file, name);
    fputs("    <error type=\"cannot_judge\"", file);
    put_attribute(file, "message", message);
    putc('>', file);
    put_text(file, message);
    fputs("</error>\n  </testcase>\n", file);
}

static void put_causes(FILE *file, const struct verdict_report *r, const struct finding *f)
{
    struct terminal t = {.file = file, .put = put_printable, .width = TERMINAL_UNLIMITED, .height = TERMINAL_UNLIMITED};
    verdict_print_causes(&t, r, f);
}

static void put_finding(FILE *file, const struct verdict_report *r, const struct finding *f)
{
    char *subject = verdict_subject(f), *statement = verdict_statement(f);
    if (f->outcome == OUTCOME_UNJUDGED) {
        put_error_case(file, subject, statement);
    } else {
        bool is_over = f->outcome == OUTCOME_OVER;
        begin_case(file, subject);
        fputs(is_over ? "    <failure type=\"over_budget\"" : "    <system-out", file);
        if (is_over) put_attribute(file, "message", statement);
        putc('>', file);
        put_text(file, statement);
        putc('\n', file);
        put_causes(file, r, f);
        fprintf(file, "</%s>\n  </testcase>\n", is_over ? "failure" : "system-out");
    }
    free(statement);
    free(subject);
}

void junit_write(FILE *file, const struct verdict_report *r)
{
    const struct verdict *v = r->verdict;
    size_t counts[OUTCOME_UNJUDGED + 1] = {[OUTCOME_UNJUDGED] = v->problems.count};
    for (size_t i = 0; i < v->findings.count; i++) counts[v->findings.items[i].outcome]++;
    begin_report(file, v->problems.count + v->findings.count, counts[OUTCOME_OVER], counts[OUTCOME_UNJUDGED]);
    for (size_t i = 0; i < v->problems.count; i++)
        put_error_case(file, i ? "check of the baseline" : "check", v->problems.items[i]);
    for (size_t i = 0; i < v->findings.count; i++) put_finding(file, r, &v->findings.items[i]);
    fprintf(file, "  <system-out>session %s (", format_id(r->session->id).text);
    put_text(file, r->session->name);
    fputs(")\n", file);
    for (size_t i = 0; i < v->warnings.count; i++) {
        fputs("warning: ", file);
        put_text(file, v->warnings.items[i]);
        putc('\n', file);
    }
    fputs("</system-out>\n", file);
    end_report(file);
}

void junit_write_error(FILE *file, const char *message)
{
    begin_report(file, 1, 0, 1);
    put_error_case(file, "check", message);
    end_report(file);
}
