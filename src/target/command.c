#include "target/command.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/file.h"
#include "base/path.h"
#include "base/stderr_queue.h"
#include "runtime/shm/control_page.h"
#include "runtime/shm/probe_table.h"
#include "runtime/shm/rundir_files.h"
#include "target/patchable.h"

static void set_variable(struct command *command, const char *name, const char *value)
{
	char *entry = xasprintf("%s=%s", name, value);
	char **place = command->environment;
	while (*place && strncmp(*place, entry, strlen(name) + 1) != 0)
		place++;
	bool is_new = !*place;
	free(*place);
	*place = entry;
	if (is_new)
		*array_push(command->environment, command->variable_count) = NULL;
}

static struct error *choose_user(struct command *command, const char *user)
{
	const struct passwd *entry = getpwnam(user);
	char *end;
	unsigned long number = strtoul(user, &end, 10);
	bool is_number = *user >= '0' && *user <= '9' && !*end && number < UINT32_MAX;
	if (!entry && is_number)
		entry = getpwuid(number);
	if (!entry && !is_number)
		return error_usage("there is no user '%s'", user);
	command->uid = entry ? entry->pw_uid : number;
	command->gid = entry ? entry->pw_gid : number;
	command->changes_user = command->uid != geteuid();
	if (command->changes_user && geteuid() != 0)
		return error_new("only root can run a command as '%s'; use sudo", user);
	if (!entry || !command->changes_user)
		return NULL;

	set_variable(command, "HOME", entry->pw_dir);
	set_variable(command, "USER", entry->pw_name);
	set_variable(command, "LOGNAME", entry->pw_name);
	scoped_free char *name = xstrdup(entry->pw_name);
	while (getgrouplist(name, command->gid, command->groups, &command->group_count) < 0)
		command->groups = xrealloc(command->groups, command->group_count * sizeof(gid_t));
	return NULL;
}

struct error *command_init(struct command *command, char **argv, const char *user)
{
	*command = (struct command){ .argv = argv,
				     .uid = geteuid(),
				     .descriptors = descriptors_original_limit() };
	for (char **variable = environ; *variable; variable++)
		*array_push(command->environment, command->variable_count) = xstrdup(*variable);
	*array_push(command->environment, command->variable_count) = NULL;
	return user ? choose_user(command, user) : NULL;
}

void command_destroy(struct command *command)
{
	free(command->token);
	free(command->probe_tables);
	for (size_t i = 0; i < command->variable_count; i++)
		free(command->environment[i]);
	free(command->environment);
	free(command->groups);
}

static void take_variable(void *command, const char *name, const char *value)
{
	set_variable(command, name, value);
}

struct error *command_choose_libraries(struct command *command,
				       const struct preload_options *choice)
{
	return preload_set_variables(choice, take_variable, command);
}

void command_add_recorder(struct command *command, uint64_t recorder_id)
{
	scoped_free char *earlier = command->token;
	const char *outer = earlier ? earlier : getenv(RECORDER_TOKEN_NAME);
	command->token = xasprintf("%" PRIx64 "u%u%s%s", recorder_id, command->uid,
				   outer ? ":" : "", outer ? outer : "");
	set_variable(command, RECORDER_TOKEN_NAME, command->token);

	// A descendant that changes directory must still find the same run directory.
	const char *rundir = getenv(RUNDIR_VARIABLE);
	scoped_free char *whole = rundir && *rundir != '/' ? realpath(rundir, NULL) : NULL;
	if (whole)
		set_variable(command, RUNDIR_VARIABLE, whole);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void command_add_probe_table(struct command *command, const char *path)
{
	const char *outer = command->probe_tables ? command->probe_tables :
						    getenv(PROBE_TABLES_VARIABLE);
	char *tables = xasprintf("%0*u:%s%s", FILTER_DIGITS, MIN(own_seccomp_filters(), 99), path,
				 outer && strchr(outer, ':') ? strchr(outer, ':') : "");
	free(command->probe_tables);
	set_variable(command, PROBE_TABLES_VARIABLE, command->probe_tables = tables);
}

/* The recorder has threads, so this may only make calls that are safe in a signal handler. */
static _Noreturn void exec_command(const struct command *command, const char *path,
				   const sigset_t *mask, int report_fd)
{
	struct scope_bit gates[COMMAND_RECORDERS_MAX];
	if (read(report_fd, gates, sizeof(gates)) != sizeof(gates))
		_exit(EXIT_FAILURE);
	sigprocmask(SIG_SETMASK, mask, NULL);
	setrlimit(RLIMIT_NOFILE, &command->descriptors);
	if (!command->changes_user || (setgroups(command->group_count, command->groups) == 0 &&
				       setgid(command->gid) == 0 && setuid(command->uid) == 0)) {
		// The kernel's trace begins here, with an exec that needs no search.
		for (int i = 0; i < COMMAND_RECORDERS_MAX; i++)
			if (gates[i].word)
				atomic_fetch_or(gates[i].word, gates[i].bit);
		if (path)
			execve(path, command->argv, command->environment);
		execvpe(command->argv[0], command->argv, command->environment);
	}
	int code = errno;
	file_write(report_fd, &code, sizeof(code), -1);
	_exit(code == ENOENT ? 127 : 126);
}

static void note_status(struct command *command, int status)
{
	command->pid = 0;
	command->has_crashed = WIFSIGNALED(status);
	command->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

struct error *command_start(struct command *command, const sigset_t *mask,
			    const struct command_hooks *hooks)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return error_os(errno, "cannot start '%s'", command->argv[0]);
	scoped_fd int report_fd = ends[0];
	scoped_free char *path = program_find(command->argv[0]);

	// What weft has said so far belongs before the command's own output.
	stderr_queue_settle();
	// Where SIGCHLD is ignored, children leave no status.
	signal(SIGCHLD, SIG_DFL);
	pid_t pid = fork();
	if (pid == 0) {
		close(report_fd);
		exec_command(command, path, mask, ends[1]);
	}
	close_indirect(&ends[1]);
	if (pid < 0)
		return error_os(errno, "cannot start '%s'", command->argv[0]);

	struct scope_bit gates[COMMAND_RECORDERS_MAX] = { { 0 } };
	struct error *err = hooks ? hooks->admit(hooks->argument, pid, gates) : NULL;
	if (!err)
		file_write(report_fd, gates, sizeof(gates), -1);
	if (!err && hooks)
		err = hooks->follow_exec(hooks->argument);
	if (err) {
		kill(pid, SIGKILL);
		waitpid(pid, NULL, 0);
		return err;
	}

	int code, status;
	if (read(report_fd, &code, sizeof(code)) != sizeof(code)) {
		command->pid = pid;
		command->has_children = true;
		return NULL;
	}
	if (waitpid(pid, &status, 0) == pid)
		note_status(command, status);
	err = error_os(code, "cannot run '%s'", command->argv[0]);
	if (code == ENOENT && !strchr(command->argv[0], '/') && access(command->argv[0], X_OK) == 0)
		return error_advise(err, "did you mean './%s'?", command->argv[0]);
	return err;
}

void command_reap(struct command *command)
{
	int status;
	pid_t pid;
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		if (pid == command->pid)
			note_status(command, status);
	command->has_children = pid == 0;
}
