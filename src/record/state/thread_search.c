#include "record/state/thread_search.h"

#include <fcntl.h>

#include "base/dir_listing.h"
#include "base/memory.h"
#include "runtime/shm/proc.h"
#include "target/process.h"

struct thread_ids thread_ids_of(uint64_t writer)
{
	bool is_ours = writer_pid_ns(writer) == process_own_pid_ns();
	return (struct thread_ids){ writer, is_ours ? writer_pid(writer) : 0,
				    is_ours ? writer_tid(writer) : 0 };
}

static void search_process(const struct map *sought, const struct process *process)
{
	scoped_free char *path = xasprintf("/proc/%u/task", process->pid);
	// A listing can skip a thread when another one ends meanwhile, so we take two.
	struct map tids = { 0 };
	for (int pass = 0; pass < 2; pass++) {
		scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
		for (uint32_t tid; (tid = dir_next_id(listing));)
			map_put(&tids, tid, &tids);
	}
	for (size_t i = 0; i < tids.capacity; i++) {
		uint32_t tid = tids.entries[i].key;
		uint32_t inner = tids.entries[i].value ? process_inner_tid(process->pid, tid) : 0;
		uint64_t writer =
			writer_make(process->published.pid, inner, process->published.pid_ns);
		struct thread_ids *ids = inner ? map_get(sought, writer) : NULL;
		if (ids)
			*ids = (struct thread_ids){ writer, process->pid, tid };
	}
	map_destroy(&tids, NULL);
}

void threads_search(const struct map *sought)
{
	// The keys are the sought processes, with a tid of 0, and their namespaces, with no ids.
	struct map places = { 0 };
	map_for_each (struct thread_ids, ids, sought) {
		uint32_t pid_ns = writer_pid_ns(ids->writer);
		if (!pid_ns)
			continue;
		map_put(&places, writer_make(0, 0, pid_ns), ids);
		map_put(&places, writer_make(writer_pid(ids->writer), 0, pid_ns), ids);
	}
	scoped_dir DIR *listing = places.count ? dir_open(AT_FDCWD, "/proc") : NULL;
	for (uint32_t pid; (pid = dir_next_id(listing));) {
		struct process process;
		if (map_get(&places, writer_make(0, 0, proc_namespace(pid, "pid"))) &&
		    process_read(pid, &process) &&
		    map_get(&places,
			    writer_make(process.published.pid, 0, process.published.pid_ns)))
			search_process(sought, &process);
	}
	map_destroy(&places, NULL);
}
