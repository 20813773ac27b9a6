#include "runtime/libweft/contexts.h"

#include <errno.h>
#include <pthread.h>

#include "runtime/libweft/current_cpu.h"
#include "runtime/libweft/perf_counters.h"
#include "runtime/libweft/thread.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"

static uint32_t *identity(enum context context)
{
	return &this_thread.identity[context - CONTEXT_VUID];
}

static void read_identity(void)
{
	int saved = errno;
	syscall(SYS_getresuid, identity(CONTEXT_VUID), identity(CONTEXT_VEUID),
		identity(CONTEXT_VSUID));
	syscall(SYS_getresgid, identity(CONTEXT_VGID), identity(CONTEXT_VEGID),
		identity(CONTEXT_VSGID));
	static const char kinds[][8] = {
		"cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"
	};
	for (int context = CONTEXT_CGROUP_NS; context <= CONTEXT_UTS_NS; context++)
		*identity(context) = proc_thread_namespace(kinds[context - CONTEXT_CGROUP_NS]);
	// A signal handler that sees the flag must see the rest.
	atomic_signal_fence(memory_order_release);
	this_thread.has_identity = true;
	errno = saved;
}

/* Reads the thread's name again if the recorder has found that it may have changed. */
static void follow_renames(const struct buffer_header *header)
{
	uint64_t renamed_at =
		load_relaxed(&header->renamed_at[writer_tid(this_thread.writer) % RENAME_SLOTS]);
	if (unlikely(renamed_at > this_thread.name_read_at))
		thread_read_name(renamed_at);
}

void contexts_read(const struct attachment *attachment, uint64_t words[APPLICATION_CONTEXTS])
{
	words[CONTEXT_VPID] = writer_pid(this_thread.writer);
	words[CONTEXT_VTID] = writer_tid(this_thread.writer);
	words[CONTEXT_PROCNAME] = (uintptr_t)this_thread.name;
	words[CONTEXT_CPU] = current_cpu();
	words[CONTEXT_PTHREAD_ID] = (uintptr_t)pthread_self();
	words[CONTEXT_IP] = (uintptr_t)(this_thread.caller.site ? this_thread.caller.site :
								  this_thread.caller.ip);
	if (attachment->buffer.header)
		follow_renames(attachment->buffer.header);
	if (!attachment->uses_identity)
		return;
	if (!this_thread.has_identity)
		read_identity();
	for (int context = CONTEXT_VUID; context < APPLICATION_CONTEXTS; context++)
		words[context] = *identity(context);
}

size_t contexts_store(const struct attachment *attachment, char into[CONTEXTS_SIZE_MAX])
{
	uint64_t words[APPLICATION_CONTEXTS];
	contexts_read(attachment, words);
	size_t size = 0;
	for (uint64_t set = attachment->contexts; set;) {
		enum context context = contexts_take(&set);
		if (context == CONTEXT_PROCNAME)
			__builtin_memcpy(into + size, this_thread.name, NAME_SIZE);
		else
			__builtin_memcpy(into + size, &words[context], sizeof(*words));
		size += context == CONTEXT_PROCNAME ? NAME_SIZE : context_table[context].type.size;
	}
	for (unsigned i = 0; i < attachment->counter_count; i++, size += sizeof(uint64_t))
		__builtin_memcpy(into + size,
				 &(uint64_t){ perf_counter_read(&attachment->counters[i]) },
				 sizeof(uint64_t));
	return size;
}
