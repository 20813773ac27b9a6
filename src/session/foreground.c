#include "session/foreground.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "session/command.h"

/* How long a command gets to end after a signal. What it does meanwhile is recorded. */
#define GRACE (2 * NS_PER_S)
#define PROGRESS_PERIOD (250 * NS_PER_MS)

struct run {
	const struct scope_options *scope;
	const struct foreground_hooks *hooks;
	struct command command;
	struct session *session;
	int signal_fd;
	sigset_t original_mask;
	int stop_signal;
	uint64_t deadline;
};

static struct error *take_signals(struct run *run)
{
	sigset_t handled;
	sigemptyset(&handled);
	sigaddset(&handled, SIGINT);
	sigaddset(&handled, SIGTERM);
	sigaddset(&handled, SIGCHLD);
	struct sigaction hangup;
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&handled, SIGHUP);

	// Blocked rather than ignored, since the command would inherit that. The calls then fail.
	sigset_t blocked = handled;
	sigaddset(&blocked, SIGPIPE);
	sigaddset(&blocked, SIGXFSZ);
	// These are for the command, if anyone, when they are sent to its process group.
	sigaddset(&blocked, SIGUSR1);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_BLOCK, &blocked, &run->original_mask);
	run->signal_fd = signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK);
	return run->signal_fd < 0 ? error_os(errno, "cannot receive signals") : NULL;
}

static void read_signals(struct run *run)
{
	for (struct signalfd_siginfo info; read(run->signal_fd, &info, sizeof(info)) > 0;) {
		if (info.ssi_signo == SIGCHLD) {
			command_reap(&run->command);
			continue;
		}
		// The terminal has sent its own to the command too.
		if (run->command.pid && info.ssi_code != SI_KERNEL)
			kill(run->command.pid, (int)info.ssi_signo);
		bool waits = run->command.pid && !run->stop_signal;
		run->deadline = waits ? MIN(run->deadline, clock_ns(CLOCK_MONOTONIC) + GRACE) : 0;
		run->stop_signal = (int)info.ssi_signo;
	}
}

/* Until a signal, the descriptor or the time comes. */
static void await(struct run *run, int fd, uint64_t until)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	uint64_t ns = until > now ? until - now : 0;
	struct pollfd fds[] = { { run->signal_fd, POLLIN, 0 }, { fd, POLLIN, 0 } };
	struct timespec timeout = { (time_t)(ns / NS_PER_S), (long)(ns % NS_PER_S) };
	if (ppoll(fds, COUNT_OF(fds), &timeout, NULL) > 0 && fds[0].revents)
		read_signals(run);
}

static bool has_ended(const struct run *run)
{
	bool awaits_descendants = run->scope->kind == SCOPE_COMMAND && run->command.has_children;
	return clock_ns(CLOCK_MONOTONIC) >= run->deadline || session_is_over(run->session) ||
	       (run->scope->command && !run->command.pid && !awaits_descendants);
}

static void record(struct run *run)
{
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	if (run->scope->duration)
		run->deadline = start + run->scope->duration;
	for (uint64_t next_progress = start + PROGRESS_PERIOD; !has_ended(run);) {
		uint64_t next_work = session_work(run->session);
		if (clock_ns(CLOCK_MONOTONIC) >= next_progress) {
			struct totals totals = output_totals(session_output(run->session));
			run->hooks->progress(&totals, run->scope->command && !run->command.pid);
			next_progress = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD;
		}
		if (!has_ended(run))
			await(run, session_fd(run->session), MIN(next_work, run->deadline));
	}
}

/* Tracing is over, and a command that is still running has no more purpose. */
static int dismiss_command(struct run *run)
{
	if (!run->command.pid)
		return run->command.status;
	if (run->stop_signal)
		return 128 + run->stop_signal;
	kill(run->command.pid, SIGTERM);
	run->deadline = clock_ns(CLOCK_MONOTONIC) + GRACE;
	while (run->command.pid && clock_ns(CLOCK_MONOTONIC) < run->deadline)
		await(run, -1, run->deadline);
	return 0;
}

static struct error *admit_command(void *session, pid_t pid, struct gate *ret)
{
	return session_admit(session, pid, ret);
}

static struct error *run_session(struct run *run, struct outcome *outcome)
{
	struct output *output = session_output(run->session);
	bool traces_command = run->scope->kind == SCOPE_COMMAND;
	if (traces_command)
		command_enlist(&run->command, session_id(run->session));
	struct error *err = run->scope->command ?
				    command_start(&run->command, &run->original_mask,
						  traces_command ? admit_command : NULL,
						  run->session) :
				    NULL;
	if (err) {
		outcome->status = run->command.status;
		session_stop(run->session, !traces_command);
		output_discard(output);
		return err;
	}

	run->hooks->started(output_path(output));
	record(run);
	session_stop(run->session, !traces_command || run->command.has_children);
	err = session_finish(run->session);
	*outcome = (struct outcome){
		.has_trace = true,
		.path = xstrdup(output_path(output)),
		.totals = output_totals(output),
		.has_gaps = session_has_gaps(run->session),
		.write_failed = output_failure(output),
		.status = dismiss_command(run),
	};
	if (run->command.pid)
		run->hooks->warn(error_new("'%s' is still running, as process %d",
					   run->command.argv[0], run->command.pid));
	else if (traces_command && run->command.has_children)
		run->hooks->warn(
			error_new("descendants of '%s' are still running", run->command.argv[0]));
	return err;
}

struct error *foreground_run(const struct session_options *options,
			     const struct foreground_hooks *hooks, struct outcome *outcome)
{
	*outcome = (struct outcome){ 0 };
	struct run run = {
		.scope = &options->scope,
		.hooks = hooks,
		.signal_fd = -1,
		.deadline = UINT64_MAX,
	};
	struct error *err = command_init(&run.command, run.scope->command, run.scope->user);
	if (!err)
		err = take_signals(&run);
	if (!err)
		err = session_create(options,
				     run.scope->kind == SCOPE_COMMAND ? run.command.uid : geteuid(),
				     hooks->warn, &run.session);
	if (!err)
		err = run_session(&run, outcome);
	if (outcome->has_trace)
		hooks->finished(options, outcome, session_count_slow_hooks(run.session));
	session_destroy(run.session);
	command_destroy(&run.command);
	close_indirect(&run.signal_fd);
	return err;
}
