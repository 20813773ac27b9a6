/* Where a command's results go: standard output, or the file that -o names. */
#pragma once

#include "base/cancellation.h"
#include "base/error.h"
#include "base/text.h"

/* A command appends its results to `text`, and the functions below write that text out. */
struct results {
	const char *path; /* NULL for standard output */
	int fd;
	int write_error; /* the errno of the first failed write, after which all text is dropped */
	struct text text;
};

/*
 * Creates or truncates the file `path`, or uses standard output if `path` is NULL. From then on, a
 * closed pipe does not kill the process.
 */
struct error *results_open(struct results *results, const char *path);

/* Writes out the text if 64 KiB have collected. Returns false once any write has failed. */
bool results_flush_if_full(struct results *results);
void results_flush(struct results *results);

/* Writes out the text, but drops the rest of it once `cancellation` is cancelled. */
void results_flush_unless_cancelled(struct results *results, struct cancellation *cancellation);

/* Writes as much of the text as the output takes without blocking, and keeps the rest. */
void results_write_without_blocking(struct results *results);

/*
 * Writes the remaining text and closes the file. Returns an error if any write has failed, unless
 * the only cause was that the reader of a pipe had closed it.
 */
struct error *results_close(struct results *results);
