/*
 * The main loop of a command that traces in the foreground, such as weft record. It runs one or two
 * recorders on one scope, starts the COMMAND if there is one, and handles signals. The run is over
 * when the scope's processes have ended, the time is up or the user stops it.
 */
#pragma once

#include "record/recorder.h"
#include "target/command.h"

/* What a finished recorder has recorded and lost. */
struct recorder_outcome {
	struct totals totals;
	bool has_gaps; /* events may have gone unrecorded and uncounted */
	bool write_failed;
	uint64_t longest_stop; /* the most nanoseconds for which patching has stopped a process */
	uint64_t probe_traps;  /* how often the kernel's probes in files have trapped */
};

/* Set the members up to `argument`, and zero the rest. */
struct foreground {
	/*
	 * The options of each recorder. The second is NULL if there is only one recorder, and
	 * otherwise has the same scope as the first.
	 */
	const struct recorder_options *options[COMMAND_RECORDERS_MAX];
	warning_handler *warn;
	/*
	 * Unless it is NULL, this is called once the recorders exist and before any COMMAND runs.
	 * `command` is the COMMAND's process, or 0 in another kind of scope.
	 */
	struct error *(*prepare)(void *argument, pid_t command);
	void *argument;

	struct recorder *recorders[COMMAND_RECORDERS_MAX];
	struct command command;
	struct held_command *held_command; /* a static COMMAND, until it has been patched */
	int signal_fd;
	int stop_signal;     /* the signal with which the user has stopped the run, or 0 */
	uint64_t stopped_at; /* when that signal came, by CLOCK_MONOTONIC */
	uint64_t deadline;   /* when the run ends at the latest, by CLOCK_MONOTONIC */
	uint64_t next_work;  /* when a recorder next needs recorder_work() */
	bool has_failed;     /* foreground_begin() has failed */
	bool wants_snapshot; /* SIGUSR2 has come, or the command has crashed */
};

/*
 * Creates the recorders, and starts the command. `run` must be destroyed after a failure too. If
 * the command could not be run, `run->command.status` is 126 or 127.
 */
struct error *foreground_begin(struct foreground *run);
void foreground_destroy(struct foreground *run);

/*
 * Waits for work or a signal, at most until the CLOCK_MONOTONIC time `until`, and then does the
 * recorders' work. Returns false once the run is over.
 */
bool foreground_step(struct foreground *run, uint64_t until);

/* Waits for a signal, at most until the CLOCK_MONOTONIC time `until`. No recorder is drained. */
void foreground_wait(struct foreground *run, uint64_t until);

/* After recorder_stop(), finishes `run->recorders[index]`, and sets `*ret` to its totals. */
struct error *foreground_finish_recorder(struct foreground *run, size_t index,
					 struct recorder_outcome *ret);
/*
 * After the recorders are finished, ends the command if it is still running, and warns of processes
 * that remain. Returns the command's exit status if the command has ended by itself. If the user
 * has stopped the run with a signal and the command is still running, it leaves the command alone,
 * and returns 128 plus that signal. Otherwise it sends the command SIGTERM, and returns 0.
 */
int foreground_end_command(struct foreground *run);
