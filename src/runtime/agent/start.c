/*
 * How the agent comes to work. In a COMMAND it is preloaded, and its constructor runs before all
 * others. In a running or static program, a recorder copies it in and sends it requests.
 */
#include <string.h>

#include "runtime/agent/exec_environment.h"
#include "runtime/agent/libc.h"
#include "runtime/agent/modules.h"
#include "runtime/agent/own_status.h"
#include "runtime/agent/threads.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/bare_syscall.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

/* The entry point in stub.c calls this. */
hidden void agent_serve(struct agent_request *request);

/* These variables are the agent's only imports. glibc has the first, and musl only the second. */
// NOLINTBEGIN(bugprone-reserved-identifier,readability-redundant-declaration)
extern uint64_t *__libc_stack_end __attribute__((weak));
extern char **__environ __attribute__((weak));
// NOLINTEND(bugprone-reserved-identifier,readability-redundant-declaration)

static bool has_started;

/* Returns the environment that the kernel passed, which the auxiliary vector follows. */
static char **initial_environment(void)
{
	// The stack ends with the count of arguments, the arguments and a NULL.
	if (&__libc_stack_end)
		return (char **)(__libc_stack_end + 1 + *__libc_stack_end + 1);
	return &__environ ? __environ : NULL;
}

static const char *find_variable(char **environment, const char *name)
{
	size_t length = strlen(name);
	for (; environment && *environment; environment++)
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			return *environment + length + 1;
	return NULL;
}

/* Maps the table at `path` in the run directory, if root or this user has written it. */
static const struct probe_table *map_table(const char *path)
{
	const struct startup *startup = startup_get();
	scoped_sys_fd int run_fd = startup->page ? startup_open_rundir(startup) : -1;
	scoped_sys_fd int fd =
		run_fd < 0 ? -1 : sys_open(run_fd, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
	struct stat info;
	struct probe_table head;
	if (fd < 0 || sys_stat(fd, "", &info) < 0 || (info.st_uid && info.st_uid != startup->uid) ||
	    info.st_mode & (S_IWGRP | S_IWOTH) ||
	    sys_read(fd, &head, sizeof(head)) != sizeof(head) || head.magic != PROBE_TABLE_MAGIC ||
	    head.size != info.st_size)
		return NULL;
	return sys_map(fd, head.agent_size, PROT_READ);
}

/* Returns whether the process is in the scope of the session's recorder, and can write to it. */
static bool joins(struct session *session)
{
	const struct attachment *attachment = session_join(session)->attachment;
	if (attachment && attachment->buffer.header)
		return true;
	atomic_store(&session->has_ended, true);
	return false;
}

/* Starts a session for each table in a list such as ":PATH:PATH". Returns whether any started. */
static bool start_sessions(const char *list)
{
	bool any = false;
	while (*list++ == ':') {
		char path[128];
		size_t length = 0;
		for (; *list && *list != ':' && length < sizeof(path) - 1; list++)
			path[length++] = *list;
		path[length] = '\0';
		const struct probe_table *table = map_table(path);
		struct session *session = table ? session_create(table) : NULL;
		if (session && joins(session)) {
			session_report(session, REPORT_ARRIVED, 0, NULL);
			any = true;
		}
	}
	return any;
}

/* If this returns early, the recorder finds that an exec never arrived, and reports that. */
__attribute__((constructor)) static void agent_start(void)
{
	char **environment = initial_environment(), **end = environment;
	const char *tables = find_variable(environment, PROBE_TABLES_VARIABLE);
	if (!tables || strnlen(tables, FILTER_DIGITS) < FILTER_DIGITS)
		return;
	while (*end)
		end++;
	libc_init((const uint64_t *)(end + 1), find_variable(environment, RUNDIR_VARIABLE),
		  find_variable(environment, RECORDER_TOKEN_NAME));
	struct own_status status;
	unsigned known_filters = 10 * (tables[0] - '0') + (tables[1] - '0');
	if (!own_status_read(&status) || status.threads > 1 ||
	    status.seccomp_filters > known_filters)
		return;
	has_started = true;
	exec_environment_init(find_variable(environment, "LD_PRELOAD"));
	if (&__rseq_offset)
		threads_set_rseq_offset_at(&__rseq_offset);
	if (thread_row_enter(this_thread_row()) && start_sessions(tables + FILTER_DIGITS))
		modules_follow_loader();
}

static void start_by_request(const struct agent_request *request)
{
	static int64_t offset;
	has_started = true;
	libc_init(request->auxv, request->rundir, NULL);
	startup_get();
	offset = request->rseq_offset;
	threads_set_rseq_offset_at(offset ? &offset : (const int64_t *)request->rseq_offset_at);
}

static void serve(struct agent_request *request)
{
	request->status = modules_are_busy() ? AGENT_BUSY : AGENT_CONFINED;
	if (modules_are_busy() || !libc_may_make_syscalls())
		return;
	if (!has_started || startup_forget_failure())
		start_by_request(request);
	// Their semaphores are lowered later, once it is known which libraries are still loaded.
	for (struct session *session = sessions_first(); session; session = session->next)
		if (session->recorder_id == request->ended_recorder || !session_is_live(session))
			atomic_store(&session->has_ended, true);

	const struct probe_table *table = (const void *)request->table;
	struct session *session = table ? sessions_first() : NULL;
	// A child that was forked since its parent was patched has the session already.
	while (session && session->recorder_id != table->recorder_id)
		session = session->next;
	if (table && !session) {
		// A static program has no thread pointer yet, and will join at its first event.
		session = thread_row_enter(this_thread_row()) ? session_create(table) : NULL;
		if (!session || (thread_pointer() && !joins(session))) {
			request->status = AGENT_CANNOT_JOIN;
			return;
		}
	}
	modules_list_changes(request);
}

static void unmap_unless_used(const struct probe_table *table)
{
	for (const struct session *session = sessions_first(); session; session = session->next)
		if (session->table == table)
			return;
	sys_unmap(table, table->agent_size);
}

/* The recorder waits for this even if the agent has been forbidden its other system calls. */
static void signal_progress(const struct agent_request *request)
{
	if (request->progress_signal)
		bare_syscall(SYS_tkill, bare_syscall(SYS_gettid, 0, 0, 0, 0, 0, 0),
			     (long)request->progress_signal, 0, 0, 0, 0);
}

void agent_serve(struct agent_request *request)
{
	signal_progress(request);
	serve(request);
	if (request->table)
		unmap_unless_used((const void *)request->table);
	signal_progress(request);
}
