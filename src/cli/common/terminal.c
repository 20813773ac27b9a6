#include "cli/common/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/stderr_queue.h"
#include "base/units.h"

#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define CLEAR_LINE "\r\033[K"

/* The most bytes of messages that wait for a reader while a recording runs. */
#define WAITING_MAX (256 * KIB)

/* Whether messages beyond WAITING_MAX are dropped, and how many of those are yet to be reported. */
static bool drops_messages;
static uint64_t dropped_messages;

/* Whether progress is showing, and on which row. Row 0 stands for the cursor's row. */
static bool progress_shown;
static unsigned progress_row;

static bool is_capable_terminal(int fd)
{
	const char *kind = getenv("TERM");
	return isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
}

bool wants_colour(int fd)
{
	const char *no_colour = getenv("NO_COLOR");
	return is_capable_terminal(fd) && !(no_colour && *no_colour);
}

/* Uses one write, so that the text stays whole among a COMMAND's own output. */
static void write_to_stderr(const struct text *text)
{
	stderr_queue_add(text->data, text->length);
}

static void print_line(const char *label, const char *message)
{
	scoped_text struct text line = { 0 };
	if (progress_shown && !progress_row)
		text_puts(&line, CLEAR_LINE);
	text_printf(&line, "weft: %s", label);
	escape_terminal(&line, message, strlen(message));
	text_putc(&line, '\n');
	write_to_stderr(&line);
}

static void report_dropped_messages(void)
{
	if (!dropped_messages)
		return;
	scoped_free char *message = xasprintf(
		"%s message%s dropped here, since standard error was not read in time",
		count_format(dropped_messages).text, dropped_messages == 1 ? " was" : "s were");
	print_line("warning: ", message);
	dropped_messages = 0;
}

static void print_message(const char *label, const char *message)
{
	// A gap lasts until half the room is free, so that a slow reader sees few of them.
	if (drops_messages && stderr_queue_size() >= WAITING_MAX / (dropped_messages ? 2 : 1)) {
		dropped_messages++;
		return;
	}
	report_dropped_messages();
	print_line(label, message);
}

void messages_begin_recording(void)
{
	stderr_queue_begin();
	drops_messages = true;
}

void messages_end_recording(void)
{
	drops_messages = false;
	report_dropped_messages();
}

void print_note(const char *format, ...)
{
	scoped_text struct text message = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&message, format, args);
	va_end(args);
	print_message("", text_string(&message));
}

void warn(struct error *warning)
{
	print_message("warning: ", warning->message);
	error_destroy(warning);
}

int fail(struct error *err)
{
	int status = err->usage ? EXIT_USAGE : EXIT_FAILURE;
	report_dropped_messages();
	print_line("", err->message);
	error_destroy(err);
	return status;
}

static bool is_in_foreground(void)
{
	pid_t group = tcgetpgrp(STDERR_FILENO);
	return group < 0 || group == getpgrp();
}

void progress_show(const char *format, ...)
{
	// Progress that had to wait would be out of date.
	if (!is_capable_terminal(STDERR_FILENO) || !is_in_foreground() || stderr_queue_size())
		return;
	struct winsize size = { 0 };
	ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
	unsigned row = size.ws_row >= 3 ? size.ws_row : 0;

	// The last row is kept out of the scrolling, so that a command's output never meets it.
	scoped_text struct text out = { 0 };
	if (row && row != progress_row)
		text_printf(&out, "\033D\033M" SAVE_CURSOR "\033[1;%ur" RESTORE_CURSOR, row - 1);
	if (row)
		text_printf(&out, SAVE_CURSOR "\033[%uH", row);
	text_puts(&out, CLEAR_LINE);
	size_t start = out.length;
	va_list args;
	va_start(args, format);
	text_vprintf(&out, format, args);
	va_end(args);
	if (size.ws_col)
		out.length = MIN(out.length, start + size.ws_col - 1);
	text_puts(&out, row ? RESTORE_CURSOR : "");
	write_to_stderr(&out);
	progress_shown = true;
	progress_row = row;
}

void progress_show_here(const char *format, ...)
{
	if (!is_capable_terminal(STDERR_FILENO) || !is_in_foreground())
		return;
	scoped_text struct text out = { 0 };
	text_puts(&out, CLEAR_LINE);
	va_list args;
	va_start(args, format);
	text_vprintf(&out, format, args);
	va_end(args);
	write_to_stderr(&out);
	progress_shown = true;
}

void progress_end(void)
{
	scoped_text struct text out = { 0 };
	if (progress_row)
		text_printf(&out, SAVE_CURSOR "\033[r\033[%uH" CLEAR_LINE RESTORE_CURSOR,
			    progress_row);
	else if (progress_shown)
		text_puts(&out, CLEAR_LINE);
	write_to_stderr(&out);
	progress_shown = false;
	progress_row = 0;
}

bool can_redraw(int fd)
{
	return is_capable_terminal(fd);
}

void redraw(struct text *out, int fd, const struct text *lines, size_t *drawn, bool is_final)
{
	struct winsize size = { 0 };
	ioctl(fd, TIOCGWINSZ, &size);
	size_t most = is_final || size.ws_row < 2 ? SIZE_MAX : size.ws_row - 1U, length = 0;
	if (*drawn)
		text_printf(out, "\r\033[%zuA\033[J", *drawn);
	for (*drawn = 0; length < lines->length && *drawn < most; length++)
		*drawn += lines->data[length] == '\n';
	// A line that wrapped would take two rows.
	text_puts(out, is_final ? "" : "\033[?7l");
	text_add(out, lines->data, length);
	text_puts(out, is_final ? "" : "\033[?7h");
}
