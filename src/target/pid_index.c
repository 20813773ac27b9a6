#include "target/pid_index.h"

#include <stdlib.h>

#include "base/memory.h"
#include "runtime/shm/proc.h"
#include "target/process.h"

/* The index forgets ended processes by starting afresh, but not before it has added this many. */
enum { ADDED_MIN = 4096 };

struct pid_namespace {
	struct map pids; /* the recorder's pids, by the pids in the namespace */
	struct number_list added;
};

struct hidden_process {
	uint32_t pid, inner_pid;
};

static void namespace_destroy(void *pointer)
{
	struct pid_namespace *ns = pointer;
	map_destroy(&ns->pids, NULL);
	free(ns->added.items);
	free(ns);
}

static void forget_processes(struct pid_index *index)
{
	map_destroy(&index->namespaces, namespace_destroy);
	free(take_ptr(&index->hidden));
	index->hidden_count = index->added = 0;
}

void pid_index_destroy(struct pid_index *index)
{
	forget_processes(index);
	new_tasks_destroy(&index->new_tasks);
}

/* Adds the task `pid`, if it is a process in another namespace. */
static void add_task(struct pid_index *index, uint32_t pid)
{
	uint32_t pid_ns = proc_namespace(pid, "pid");
	uint32_t inner_pid = pid_ns == process_own_pid_ns() ? 0 : process_nested_pid(pid);
	if (!inner_pid)
		return;
	index->added++;
	if (!pid_ns) {
		*array_push(index->hidden, index->hidden_count) =
			(struct hidden_process){ pid, inner_pid };
		return;
	}
	struct pid_namespace *ns = map_get(&index->namespaces, pid_ns);
	if (!ns)
		map_put(&index->namespaces, pid_ns, ns = xcalloc(1, sizeof(*ns)));
	map_put(&ns->pids, inner_pid, (void *)(uintptr_t)pid);
	*array_push(ns->added.items, ns->added.count) = pid;
}

void pid_index_update(struct pid_index *index)
{
	if (index->added > ADDED_MIN + index->new_tasks.process_count)
		new_tasks_destroy(&index->new_tasks);
	struct number_list ids = { 0 };
	bool are_all = new_tasks_list(&index->new_tasks, &ids);
	if (are_all)
		forget_processes(index);
	for (size_t i = 0; i < ids.count; i++)
		add_task(index, ids.items[i]);
	index->added = are_all ? 0 : index->added;
	free(ids.items);
}

static bool has_ids(uint32_t pid, uint32_t pid_ns, uint32_t inner_pid)
{
	struct process process;
	return pid && proc_namespace(pid, "pid") == pid_ns && process_read(pid, &process) &&
	       process.tgid == pid && process.published.pid == inner_pid;
}

uint32_t pid_index_find(struct pid_index *index, uint32_t pid_ns, uint32_t inner_pid)
{
	const struct pid_namespace *ns = map_get(&index->namespaces, pid_ns);
	uint32_t pid = ns ? (uintptr_t)map_get(&ns->pids, inner_pid) : 0;
	if (has_ids(pid, pid_ns, inner_pid))
		return pid;
	for (size_t i = 0; pid_ns && i < index->hidden_count; i++)
		if (index->hidden[i].inner_pid == inner_pid &&
		    has_ids(index->hidden[i].pid, pid_ns, inner_pid))
			return index->hidden[i].pid;
	return 0;
}

struct number_list pid_index_take_added(struct pid_index *index, uint32_t pid_ns)
{
	struct pid_namespace *ns = map_get(&index->namespaces, pid_ns);
	struct number_list added = ns ? ns->added : (struct number_list){ 0 };
	if (ns)
		ns->added = (struct number_list){ 0 };
	return added;
}
