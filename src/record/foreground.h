/* Runs sessions on one scope until that ends, their time is up or the user stops them. */
#pragma once

#include "record/recorder.h"
#include "target/command.h"

struct outcome {
	struct totals totals;
	bool has_gaps;
	bool write_failed;
};

/* Set the first members, and zero the rest. The first session's scope is that of all. */
struct foreground {
	const struct recorder_options *options[COMMAND_RECORDERS_MAX];
	warning_handler *warn;
	/* Is given the command's process, or 0 for another scope, just before tracing begins. May
	 * be NULL. */
	struct error *(*prepare)(void *argument, pid_t command);
	void *argument;

	struct recorder *recorders[COMMAND_RECORDERS_MAX];
	struct command command;
	int signal_fd;
	int stop_signal;
	uint64_t deadline;
	uint64_t next_work;
	bool has_failed;     /* to begin */
	bool wants_snapshot; /* SIGUSR2 has come, or the command has crashed */
};

/* It must be destroyed after a failure too. If the command could not be run, its status is 126 or
 * 127. */
struct error *foreground_begin(struct foreground *run);
void foreground_destroy(struct foreground *run);

/* Waits, at most until that CLOCK_MONOTONIC time, and does the sessions' work. False at the end. */
bool foreground_step(struct foreground *run, uint64_t until);

/* Waits for no more than a signal. */
void foreground_wait(struct foreground *run, uint64_t until);

/* The end, in this order, after recorder_stop(). */
struct error *foreground_finish_recorder(struct foreground *run, size_t index, struct outcome *ret);
/* Gives the command's status, or 128 + the signal that it outlived. */
int foreground_dismiss(struct foreground *run);
