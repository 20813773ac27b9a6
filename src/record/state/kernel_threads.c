#include "record/state/kernel_threads.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "ctf/read/reader.h"

enum { THREADS_SWEPT_MIN = 1024 };

struct kernel_thread {
	char name[NAME_SIZE];
	uint64_t since; /* the time with which the name was written */
	uint64_t seen;	/* the latest time at which the thread was met */
};

void kernel_threads_clear(struct kernel_threads *threads)
{
	map_destroy(&threads->by_writer, free);
}

void kernel_threads_use(struct kernel_threads *threads, uint64_t writer, const char comm[NAME_SIZE],
			uint64_t time)
{
	if (!writer)
		return;
	struct thread_name name = { time, writer_pid_ns(writer), writer_pid(writer),
				    writer_tid(writer), .user = 0 };
	// Every CPU's idle task has the id 0.
	const char *shown = name.tid ? comm : "swapper";
	memcpy(name.thread, shown, strnlen(shown, NAME_SIZE - 1));

	// Rings are drained one after another, so a thread may be met at an earlier time than
	// before. After a long silence, a reader has dropped its name, and its ids may be reused.
	struct kernel_thread *known = map_get(&threads->by_writer, writer);
	if (known && known->since <= time && time < known->seen + NAME_EXPIRY_PERIOD &&
	    strcmp(known->name, name.thread) == 0) {
		known->seen = MAX(known->seen, time);
		return;
	}
	known = xcalloc(1, sizeof(*known));
	memcpy(known->name, name.thread, NAME_SIZE);
	known->since = known->seen = time;
	free(map_put(&threads->by_writer, writer, known));

	const struct kernel_thread *leader =
		map_get(&threads->by_writer, writer_make(name.pid, name.pid, name.pid_ns));
	// The process's main thread may have had no event, or none since an exec.
	if (name.tid == writer_pid(writer) ||
	    !address_spaces_process_name(threads->spaces, writer, time, name.process))
		memcpy(name.process, (leader ? leader : known)->name, NAME_SIZE);
	output_add_thread_name(threads->output, &name);
}

void kernel_threads_sweep(struct kernel_threads *threads, uint64_t horizon)
{
	if (threads->by_writer.count < 2 * threads->kept_count + THREADS_SWEPT_MIN)
		return;
	struct map kept = { 0 };
	for (size_t i = 0; i < threads->by_writer.capacity; i++) {
		const struct map_entry *entry = &threads->by_writer.entries[i];
		struct kernel_thread *known = entry->value;
		if (known && horizon < known->seen + NAME_EXPIRY_PERIOD)
			map_put(&kept, entry->key, known);
		else
			free(known);
	}
	map_destroy(&threads->by_writer, NULL);
	threads->by_writer = kept;
	threads->kept_count = kept.count;
}
