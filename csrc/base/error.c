// Formats the messages of errors, and the lines of reports.
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void gr_describe_error(gr_error *error, gr_error_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    error->kind = kind;
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
}

void gr_report_line(gr_report *report, const char *format, ...) {
    size_t used = strlen(report->text);
    if (used > 0 && used + 1 < sizeof report->text)
        report->text[used++] = '\n';
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(report->text + used, sizeof report->text - used, format, arguments);
    va_end(arguments);
}
