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

void threads_search(struct pid_index *index, const struct map *sought)
{
	if (sought->count)
		pid_index_update(index);
	struct map searched = { 0 };
	map_for_each (struct thread_ids, ids, sought) {
		uint32_t pid_ns = writer_pid_ns(ids->writer), inner_pid = writer_pid(ids->writer);
		if (map_put(&searched, writer_make(inner_pid, 0, pid_ns), ids))
			continue;
		uint32_t pid = pid_index_find(index, pid_ns, inner_pid);
		struct process process;
		if (pid && process_read(pid, &process))
			search_process(sought, &process);
	}
	map_destroy(&searched, NULL);
}
