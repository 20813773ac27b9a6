/* Where a command's results go: standard output, or the file that -o names. */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct results {
	const char *path; /* NULL for standard output */
	int fd;
	int write_error; /* of the first failed write */
	struct text text;
};

struct error *results_open(struct results *results, const char *path);
/* Writes the text out once there is enough of it. False after a failure. */
bool results_flush_if_full(struct results *results);
void results_flush(struct results *results);
/* Writes as much as can be without waiting for whoever reads. */
void results_write_without_blocking(struct results *results);
/* A reader that has closed its pipe is no error. */
struct error *results_close(struct results *results);
