#include "record/foreground.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/stop_signals.h"
#include "record/patch/patch_source.h"
#include "target/command.h"

/* How long a command gets to end after a signal. What it does meanwhile is recorded. */
#define GRACE_PERIOD (2 * NS_PER_S)

/* The signal mask that weft was started with. Signals stay blocked from the first run on. */
static sigset_t original_mask;
static bool has_original_mask;

static struct error *take_signals(struct foreground *run)
{
	sigset_t handled = stop_signals();
	sigaddset(&handled, SIGCHLD);
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) < 0 || hangup.sa_handler == SIG_IGN)
		sigdelset(&handled, SIGHUP);

	if (run->options[0]->output.form == OUTPUT_SNAPSHOTS)
		sigaddset(&handled, SIGUSR2);

	// These are blocked rather than ignored, since the command would inherit ignoring them. The
	// write that would raise one then fails instead.
	sigset_t blocked = handled;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	// These are for the command, if anyone, when they are sent to its process group.
	sigaddset(&blocked, SIGUSR1);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_BLOCK, &blocked, has_original_mask ? NULL : &original_mask);
	has_original_mask = true;
	run->signal_fd = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
	return run->signal_fd < 0 ? error_os(errno, "cannot receive signals") : NULL;
}

static bool traces_command(const struct foreground *run)
{
	return run->options[0]->scope.kind == SCOPE_COMMAND;
}

/*
 * Notes in the trace that the traced programs are being killed. People kill a program that hangs,
 * so a report must not take its death for the end of the hang.
 */
static void mark_killing(const struct foreground *run)
{
	if (run->recorders[0])
		output_mark_kill(recorder_output(run->recorders[0]));
}

/* A shell also exits with such a status when a signal has ended its child. */
static bool was_killed(const struct command *command)
{
	return command->status > 128 && command->status <= 128 + SIGRTMAX;
}

static void take_stop_signal(struct foreground *run, int number, bool is_from_terminal)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (number == run->stop_signal && !is_from_terminal &&
	    now < run->stopped_at + STOP_REPEAT_DELAY_MAX)
		return;
	if (traces_command(run))
		mark_killing(run);
	// A signal from the terminal has already reached the command.
	if (run->command.pid && !is_from_terminal)
		kill(run->command.pid, number);
	bool waits = run->command.pid && !run->stop_signal;
	run->deadline = waits ? MIN(run->deadline, now + GRACE_PERIOD) : 0;
	run->stop_signal = number;
	run->stopped_at = now;
}

static void read_signals(struct foreground *run)
{
	for (struct signalfd_siginfo info; read(run->signal_fd, &info, sizeof(info)) > 0;) {
		if (info.ssi_signo == SIGCHLD) {
			bool was_running = run->command.pid;
			command_reap(&run->command);
			run->wants_snapshot |= was_running && run->command.has_crashed &&
					       !run->stop_signal;
			if (was_running && !run->command.pid && was_killed(&run->command) &&
			    traces_command(run))
				mark_killing(run);
		} else if (info.ssi_signo == SIGUSR2) {
			run->wants_snapshot = true;
		} else {
			take_stop_signal(run, (int)info.ssi_signo, info.ssi_code == SI_KERNEL);
		}
	}
}

/*
 * Waits until a signal arrives, the time `until` comes or, with `for_recorders`, a recorder has
 * work.
 */
static void await(struct foreground *run, bool for_recorders, uint64_t until)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t ns = until > now ? until - now : 0;
	struct pollfd fds[1 + COMMAND_RECORDERS_MAX] = { { run->signal_fd, POLLIN, 0 } };
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX; i++)
		fds[1 + i] = (struct pollfd){ for_recorders && run->recorders[i] ?
						      recorder_fd(run->recorders[i]) :
						      -1,
					      POLLIN, 0 };
	struct timespec timeout = timespec_of(ns);
	if (ppoll(fds, COUNT_OF(fds), &timeout, NULL) > 0 && fds[0].revents)
		read_signals(run);
}

void foreground_wait(struct foreground *run, uint64_t until)
{
	await(run, false, until);
}

static bool has_ended(const struct foreground *run)
{
	bool awaits_descendants = traces_command(run) && run->command.has_children;
	return clock_ns(CLOCK_MONOTONIC) >= run->deadline ||
	       recorder_scope_has_ended(run->recorders[0]) ||
	       (run->options[0]->scope.command && !run->command.pid && !awaits_descendants);
}

bool foreground_step(struct foreground *run, uint64_t until)
{
	if (!has_ended(run))
		await(run, true, MIN(MIN(run->next_work, until), run->deadline));
	// There is no way to learn how the processes of a -p scope ended, so they may have been
	// killed.
	if (recorder_scope_has_ended(run->recorders[0]))
		mark_killing(run);
	if (has_ended(run))
		return false;
	// The notifying recorder comes last, so that the caller can act on its events at once.
	run->next_work = UINT64_MAX;
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX && run->recorders[i]; i++) {
		uint64_t next = recorder_work(run->recorders[i]);
		run->next_work = MIN(run->next_work, next);
	}
	return true;
}

/* Returns the source of a recorder's patched probes, or NULL. */
static struct source *patches_of(const struct foreground *run, size_t index)
{
	return run->recorders[index] ?
		       recorder_find_source(run->recorders[index], &patch_source_ops) :
		       NULL;
}

static struct error *admit_command(void *argument, pid_t pid,
				   struct scope_bit ret[COMMAND_RECORDERS_MAX])
{
	struct foreground *run = argument;
	struct error *err = run->prepare ? run->prepare(run->argument, pid) : NULL;
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX && run->recorders[i] && !err; i++)
		err = recorder_admit_command(run->recorders[i], pid, &ret[i]);
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX && !err && !run->held_command; i++)
		if (patches_of(run, i) && patch_source_needs_exec(patches_of(run, i)))
			err = held_command_create(pid, &run->held_command);
	return err;
}

static struct error *patch_static_command(void *argument)
{
	struct foreground *run = argument;
	struct error *err = NULL;
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX && !err && run->held_command; i++)
		if (patches_of(run, i))
			err = patch_source_patch_command(patches_of(run, i), run->held_command);
	// After a failure, the command is killed before it has run.
	if (!err)
		held_command_release(take_ptr(&run->held_command));
	return err;
}

static struct error *choose_libraries(struct foreground *run)
{
	struct preload_options choice = run->options[0]->scope.preload;
	choice.keeps_lttng |=
		!rules_trace_applications(&run->options[0]->rules) &&
		!(run->options[1] && rules_trace_applications(&run->options[1]->rules));
	choice.loads_agent = run->options[0]->patched ||
			     (run->options[1] && run->options[1]->patched);
	struct error *err = command_choose_libraries(&run->command, &choice);
	// Most commands need no compatibility library, and 'weft doctor' reports their absence.
	if (!choice.preloads && !choice.loads_agent)
		error_destroy(take_ptr(&err));
	return err;
}

struct error *foreground_begin(struct foreground *run)
{
	const struct scope_options *scope = &run->options[0]->scope;
	run->signal_fd = -1;
	run->deadline = UINT64_MAX;
	struct error *err = command_init(&run->command, scope->command, scope->user);
	if (!err && traces_command(run))
		err = choose_libraries(run);
	if (!err)
		err = take_signals(run);
	for (size_t i = 0; i < (run->options[1] ? 2 : 1) && !err; i++) {
		err = recorder_create(run->options[i],
				      traces_command(run) ? run->command.uid : geteuid(), run->warn,
				      &run->recorders[i]);
		if (!err && traces_command(run))
			command_add_recorder(&run->command, recorder_id(run->recorders[i]));
		if (!err && traces_command(run) && patches_of(run, i))
			command_add_probe_table(&run->command,
						patch_source_table_path(patches_of(run, i)));
	}
	if (!err && run->prepare && !traces_command(run))
		err = run->prepare(run->argument, 0);
	const struct command_hooks hooks = { admit_command, patch_static_command, run };
	if (!err && scope->command)
		err = command_start(&run->command, &original_mask,
				    traces_command(run) ? &hooks : NULL);
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX && run->recorders[i] && err; i++)
		recorder_abandon(run->recorders[i], !traces_command(run));
	run->has_failed = err;
	run->deadline = scope->duration ? clock_ns(CLOCK_MONOTONIC) + scope->duration : UINT64_MAX;
	return err;
}

struct error *foreground_finish_recorder(struct foreground *run, size_t index,
					 struct recorder_outcome *ret)
{
	struct recorder *recorder = run->recorders[index];
	struct error *err =
		recorder_finish(recorder, !traces_command(run) || run->command.has_children);
	*ret = (struct recorder_outcome){
		output_totals(recorder_output(recorder)), recorder_has_gaps(recorder),
		output_failure(recorder_output(recorder)),
		patches_of(run, index) ? patch_source_longest_stop(patches_of(run, index)) : 0,
		recorder_count_probe_traps(recorder)
	};
	return err;
}

/* Tracing is over, and a command that is still running has no more purpose. */
static int end_command(struct foreground *run)
{
	if (!run->command.pid)
		return run->command.status;
	if (run->stop_signal)
		return 128 + run->stop_signal;
	kill(run->command.pid, SIGTERM);
	run->deadline = clock_ns(CLOCK_MONOTONIC) + GRACE_PERIOD;
	while (run->command.pid && clock_ns(CLOCK_MONOTONIC) < run->deadline)
		await(run, false, run->deadline);
	return 0;
}

int foreground_end_command(struct foreground *run)
{
	if (run->command.has_crashed && !run->stop_signal && run->command.status != 128 + SIGPIPE)
		run->warn(error_new("'%s' was ended by a signal: %s", run->command.argv[0],
				    strsignal(run->command.status - 128)));
	int status = end_command(run);
	if (run->command.pid)
		run->warn(error_new("'%s' is still running, as process %d", run->command.argv[0],
				    run->command.pid));
	else if (traces_command(run) && run->command.has_children)
		run->warn(error_new("descendants of '%s' are still running", run->command.argv[0]));
	return status;
}

void foreground_destroy(struct foreground *run)
{
	for (size_t i = 0; i < COMMAND_RECORDERS_MAX; i++)
		recorder_destroy(run->recorders[i]);
	held_command_release(run->held_command);
	command_destroy(&run->command);
	close_indirect(&run->signal_fd);
	// A repeat that nobody has read would end the wait for the reader of the last messages.
	if (run->stop_signal)
		stop_signals_discard_pending();
}
