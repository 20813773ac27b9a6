#include "cli/common/results.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/stderr_queue.h"

static void do_nothing(int signal UNUSED)
{
}

struct error *results_open(struct results *results, const char *path)
{
	*results = (struct results){ .path = path, .fd = STDOUT_FILENO };
	// SIGPIPE gets a handler, because a COMMAND would inherit SIG_IGN.
	sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = do_nothing, .sa_flags = SA_RESTART },
		  NULL);
	// What a trace holds is private, in any form.
	if (path && (results->fd = file_open_private(AT_FDCWD, path, O_TRUNC)) < 0)
		return error_os(errno, "cannot write '%s'", path);
	return NULL;
}

void results_flush(struct results *results)
{
	if (!results->write_error)
		results->write_error =
			file_write(results->fd, results->text.data, results->text.length, -1);
	results->text.length = 0;
}

/*
 * Writes some of the text from the offset `done` on, if the output is ready within `timeout_ms`.
 * Returns how many bytes that took.
 */
static size_t write_piece(struct results *results, size_t done, int timeout_ms)
{
	// Earlier messages go first. They could also fill the output between the poll and the
	// write.
	if (stderr_queue_size() && file_is_at(results->fd, STDERR_FILENO, "")) {
		poll(NULL, 0, MIN(timeout_ms, 1));
		return 0;
	}
	if (poll(&(struct pollfd){ results->fd, POLLOUT, 0 }, 1, timeout_ms) <= 0)
		return 0;
	// A pipe that polls as writable takes PIPE_BUF bytes without blocking, and in one piece.
	const char *start = results->text.data + done;
	size_t size = MIN(results->text.length - done, PIPE_BUF);
	const char *end = memrchr(start, '\n', size);
	size = end ? (size_t)(end + 1 - start) : size;
	results->write_error = file_write(results->fd, start, size, -1);
	return size;
}

void results_write_without_blocking(struct results *results)
{
	struct text *text = &results->text;
	size_t done = 0;
	for (size_t size = 1; size && done < text->length && !results->write_error; done += size)
		size = write_piece(results, done, 0);
	if (done)
		memmove(text->data, text->data + done, text->length - done);
	text->length = results->write_error ? 0 : text->length - done;
}

void results_flush_unless_cancelled(struct results *results, struct cancellation *cancellation)
{
	enum { CHECK_PERIOD_MS = 100 };
	for (size_t done = 0; done < results->text.length && !results->write_error &&
			      !is_cancelled_now(cancellation);)
		done += write_piece(results, done, CHECK_PERIOD_MS);
	results->text.length = 0;
}

bool results_flush_if_full(struct results *results)
{
	if (results->text.length >= 65536)
		results_flush(results);
	return !results->write_error;
}

struct error *results_close(struct results *results)
{
	results_flush(results);
	text_destroy(&results->text);
	if (results->path && close(results->fd) < 0 && !results->write_error)
		results->write_error = errno;
	if (!results->write_error || results->write_error == EPIPE)
		return NULL;
	return error_os(results->write_error, "cannot write '%s'",
			results->path ? results->path : "standard output");
}
