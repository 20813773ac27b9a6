#include "runtime/agent/threads.h"

#include <sys/auxv.h>

#include "runtime/agent/libc.h"
#include "runtime/libweft/rseq.h"
#include "runtime/shm/raw_syscalls.h"

enum { RSEQ_UNREGISTER = 1, RSEQ_ORIGINAL_SIZE = 32, AUXV_RSEQ_FEATURE_SIZE = 27 };

static const volatile int64_t *_Atomic rseq_offset_at;
static _Atomic bool clones_are_seen;

void threads_set_rseq_offset_at(const volatile int64_t *offset)
{
	atomic_store(&rseq_offset_at, offset);
}

void threads_note_clones_are_seen(void)
{
	atomic_store(&clones_are_seen, true);
}

/* Returns where glibc or musl keeps `tid` in the descriptor at `pointer`, or NULL. */
static const volatile uint32_t *find_own_id(const char *pointer, uint32_t tid)
{
	static const uint16_t offsets[] = { 0x2d0, 0x30 };
	for (size_t i = 0; pointer && i < sizeof(offsets) / sizeof(*offsets); i++) {
		uint32_t word = 0;
		memory_read(&word, (uintptr_t)pointer + offsets[i], sizeof(word));
		if (word == tid)
			return (const uint32_t *)(pointer + offsets[i]);
	}
	return NULL;
}

/*
 * Asks the kernel whether the thread's rseq area is registered. The area itself can look valid when
 * it is not: after a vfork, and in a new thread on a stack that has been used before.
 */
static bool has_registered_rseq(const struct thread_row *row)
{
	const volatile int64_t *offset_at = atomic_load(&rseq_offset_at);
	int64_t offset = offset_at && row->pointer ? *offset_at : 0;
	if (!offset)
		return false;
	store_relaxed(&rseq_offset, offset);
	struct rseq_area *area = rseq_area();
	// Unregistering with a wrong signature fails with EPERM only if all else matches.
	const long sizes[] = { RSEQ_ORIGINAL_SIZE, (long)getauxval(AUXV_RSEQ_FEATURE_SIZE) };
	for (int i = 0; i < 2 && (int32_t)area->cpu_id >= 0; i++)
		if (sys_result(syscall(SYS_rseq, area, sizes[i], (long)RSEQ_UNREGISTER, 0L)) ==
		    -EPERM)
			return true;
	return false;
}

static void invalidate(struct thread_row *row)
{
	row->cache.epoch = row->cache.current_epoch = UINT64_MAX;
}

/* Returns false if the calling task runs beside the row's owner. */
static bool follow_id(struct thread_row *row)
{
	uint32_t tid = (uint32_t)syscall(SYS_gettid);
	if (tid == row->tid)
		return true;
	const volatile uint32_t *tid_at = find_own_id(row->pointer, tid);
	if (!tid_at && row->sharing & SHARING_CONCURRENT)
		return false;
	// A new owner has no clones yet. A parent that is back from vfork is no new owner.
	if (tid_at && !(row->sharing & SHARING_VFORK))
		row->sharing = 0;
	row->tid_at = tid_at ? tid_at : row->tid_at;
	row->has_rseq = false;
	invalidate(row);
	atomic_signal_fence(memory_order_release);
	row->tid = tid;
	return true;
}

bool thread_row_check(struct thread_row *row)
{
	if (row->is_missing)
		return false;
	if ((row->sharing || !row->tid_at || *row->tid_at != row->tid) && !follow_id(row))
		return false;
	row->sharing &= ~SHARING_UNKNOWN;
	row->sharing |= row->tid_at && load_relaxed(&clones_are_seen) ? 0 : SHARING_UNKNOWN;
	atomic_signal_fence(memory_order_release);
	if (!row->has_rseq && has_registered_rseq(row)) {
		// The thread's name must also go to the buffer that it will now write to.
		invalidate(row);
		row->has_rseq = true;
	}
	return true;
}
