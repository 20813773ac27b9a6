#include "runtime/libweft/thread.h"

#include <pthread.h>
#include <sys/prctl.h>

#include "runtime/libweft/rseq.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"

enum { SPAN_BLOCK = 1024 };

/* Holds the epoch until thread_prepare_process() maps a page for it. */
static _Atomic uint64_t early_epoch;
/* The page for the epoch, from thread_load() until it is needed. */
static _Atomic uint64_t *_Atomic spare_epoch_page;
static _Atomic uint64_t epochs;
static _Atomic bool watching_forks;

/* The next variables outlive a fork, as the best guess for a child that cannot read /proc. */
static _Atomic uint32_t pid_ns;
static _Atomic bool is_first_process; /* this process has the id 1 in that namespace */
static _Atomic int64_t time_offset;
static clock_function *_Atomic clock_source;

#ifndef WEFT_AGENT
/*
 * No process ever has the epoch UINT64_MAX, so a new thread's cache is invalid. 0 would not do,
 * since that is a forked child's epoch.
 */
__thread struct thread this_thread
	__attribute__((tls_model("initial-exec"))) = { .current_epoch = UINT64_MAX,
						       .epoch = UINT64_MAX };
#endif
_Atomic uint64_t *_Atomic process_epoch = &early_epoch;

static void forget_epoch(void)
{
	atomic_store(atomic_load(&process_epoch), 0);
}

static void find_clock(void)
{
	if (!atomic_load(&clock_source))
		atomic_store(&clock_source, vdso_find_clock());
}

static _Atomic uint64_t *map_epoch_page(void)
{
	return sys_map(-1, sizeof(uint64_t), PROT_READ | PROT_WRITE);
}

void thread_load(void)
{
	// Emulators lack rseq too, so that on a real kernel libweft registers nothing.
	if (!rseq_available() && pthread_atfork(NULL, NULL, forget_epoch) == 0)
		atomic_store(&watching_forks, true);
	find_clock();
	_Atomic uint64_t *page = map_epoch_page();
	if (page)
		store_relaxed(page, 0);
	atomic_store(&spare_epoch_page, page);
}

bool thread_prepare_process(void)
{
	_Atomic uint64_t *early = &early_epoch;
	if (atomic_load(&process_epoch) != early)
		return true;
	_Atomic uint64_t *page = atomic_exchange(&spare_epoch_page, NULL);
	if (!page && !(page = map_epoch_page()))
		return false;
	bool detects_forks = sys_advise((void *)page, sizeof(*page), MADV_WIPEONFORK) == 0 ||
			     atomic_load(&watching_forks);
	if (!detects_forks || !atomic_compare_exchange_strong(&process_epoch, &early, page))
		sys_unmap((void *)page, sizeof(*page));
	return detects_forks;
}

void thread_new_epoch(struct own_namespaces *own)
{
	// A child with the id 1 has a new namespace, so its parent's would be a wrong guess.
	uint32_t ns = own_namespaces_read(own)->pid_ns, pid = (uint32_t)syscall(SYS_getpid);
	if (ns || (pid == 1 && !atomic_load(&is_first_process)))
		atomic_store(&pid_ns, ns);
	atomic_store(&is_first_process, pid == 1);
	if (own->offsets.monotonic != TIME_OFFSET_UNKNOWN)
		atomic_store(&time_offset, own->offsets.monotonic);
	find_clock();
	atomic_store(atomic_load(&process_epoch), atomic_fetch_add(&epochs, 1) + 1);
}

void thread_read_name(uint64_t renamed_at)
{
	int saved = errno;
	this_thread.name_read_at = renamed_at;
	syscall(SYS_prctl, PR_GET_NAME, this_thread.name, 0L, 0L, 0L);
	errno = saved;
}

void thread_fill_cache(uint64_t epoch)
{
	uint32_t pid = (uint32_t)syscall(SYS_getpid);
	uint32_t tid = (uint32_t)syscall(SYS_gettid);
	uint64_t writer = writer_make(pid, tid, atomic_load(&pid_ns));
	if (writer != this_thread.writer) {
		// A forked child must not go on with its parent's block.
		store_relaxed(&this_thread.next_span_id, 0);
		this_thread.locked_ring = tid;
		this_thread.stack_readable_from = this_thread.stack_floor = 0;
	}
	this_thread.writer = writer;
	this_thread.has_identity = false;
	this_thread.time_offset = atomic_load(&time_offset);
	this_thread.clock = atomic_load(&clock_source);
	thread_read_name(thread_now(RECORD_CLOCK_MONOTONIC));
	this_thread.name_pending = UINT32_MAX;
	this_thread.named_packet = 0;
	// A signal handler that sees the epoch must see the rest.
	atomic_signal_fence(memory_order_release);
	this_thread.epoch = epoch;
}

uint64_t thread_new_span_id(void)
{
	// Blocks come from the status page, so ids differ across a user's processes. No id is 0.
	uint64_t next = load_relaxed(&this_thread.next_span_id);
	for (;;) {
		uint64_t id = next;
		if (unlikely(id % SPAN_BLOCK == 0))
			id = add_relaxed(&startup_get()->status_page->span_blocks, 1) * SPAN_BLOCK +
			     1;
		// Only a signal handler can make this fail.
		if (atomic_compare_exchange_weak_explicit(&this_thread.next_span_id, &next, id + 1,
							  memory_order_relaxed,
							  memory_order_relaxed))
			return id;
	}
}
