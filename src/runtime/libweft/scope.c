#include "runtime/libweft/scope.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/libweft/startup.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"

enum { ANCESTORS_MAX = 1024 };

static bool holds_token(uint64_t recorder_id)
{
	char wanted[24];
	size_t length = str_append_number(wanted, recorder_id, 16) - wanted;
	for (const char *at = startup_get()->token; at; at = strchr(at, ':')) {
		at += *at == ':';
		if (strncmp(at, wanted, length) == 0 && at[length] == 'u')
			return true;
	}
	return false;
}

/* Returns whether `desc` lists the process that had `pid` at `tick`. An `ns` of 0 matches any. */
static bool is_published(const struct recorder_desc *desc, uint32_t pid, uint32_t ns, uint64_t tick)
{
	uint32_t count = MIN(desc->process_count, PUBLISHED_PROCESSES_MAX);
	for (uint32_t i = 0; i < count; i++) {
		const struct published_process *process = &desc->processes[i];
		// A time namespace's offset is no whole number of ticks, so allow one either way.
		if (process->pid == pid && (!ns || process->pid_ns == ns) &&
		    process->start <= tick + 1 && (!process->end || tick <= process->end + 1))
			return true;
	}
	return false;
}

static bool descends_from_published(const struct recorder_desc *desc, struct own_namespaces *own)
{
	uint32_t ns = own_namespaces_read(own)->pid_ns;
	struct time_offsets offsets = own->offsets;

	// The process that loaded libweft is this one or an ancestor, even if it has gone since.
	const struct startup *startup = startup_get();
	uint64_t loaded = (startup->boottime - offsets.boottime) / NS_PER_TICK;
	if (is_published(desc, startup->pid, ns, loaded))
		return true;
	if (!ns)
		return is_published(desc, (uint32_t)syscall(SYS_getpid), 0, INT64_MAX);

	struct proc_stat stat = { 0 };
	for (int i = 0; i < ANCESTORS_MAX && (!i || stat.parent); i++) {
		if (!proc_stat_read(stat.parent, &stat))
			break;
		uint64_t start = stat.start - offsets.boottime / NS_PER_TICK;
		if (is_published(desc, stat.pid, ns, start))
			return true;
	}
	return false;
}

static bool is_inside(const struct recorder_desc *desc, struct own_namespaces *own)
{
	switch (desc->scope) {
	case PUBLISHED_ALL:
		return true;
	case PUBLISHED_COMMAND:
		return holds_token(desc->recorder_id) || descends_from_published(desc, own);
	case PUBLISHED_TREE:
		return descends_from_published(desc, own);
	case PUBLISHED_CGROUP:
		if (proc_namespace(0, "cgroup") != desc->cgroup_ns)
			return descends_from_published(desc, own);
		return proc_in_cgroup(desc->cgroup, strnlen(desc->cgroup, PUBLISHED_CGROUP_MAX));
	default:
		return false;
	}
}

enum scope_verdict scope_check_self(const struct recorder_desc *desc, struct own_namespaces *own)
{
	errno = 0;
	if (is_inside(desc, own))
		return IN_SCOPE;
	bool lacked_resources = errno == EMFILE || errno == ENFILE || errno == ENOMEM;
	return lacked_resources || !own_namespaces_read(own)->pid_ns ? SCOPE_UNKNOWN : OUT_OF_SCOPE;
}
