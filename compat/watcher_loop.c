/*
 * The loop of the watcher thread (watcher_thread.h). It follows the control page's generation, and
 * shows on the status page which generation it has applied. It is a part of libweft-compat.so,
 * since it needs libweft's mappings of those pages.
 */
#define INSIDE_LIBWEFT_COMPAT
#include "compat/libweft_exports.h"

#include "compat/statedump.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/raw_syscalls.h"

#define SECOND UINT64_C(1000000000)

/*
 * Claims an entry among the status page's watchers. Returns NULL if it cannot, as when all are
 * taken, and no recorder then waits for this thread.
 */
static struct rule_watcher *claim_watcher(struct robust_list_head *robust)
{
	// An empty list with a pending entry. This thread takes no robust mutex of libc's.
	*robust = (struct robust_list_head){ .list.next = &robust->list };
	if (syscall(SYS_set_robust_list, robust, sizeof(*robust)) < 0)
		return NULL;
	uint32_t self = (uint32_t)syscall(SYS_gettid);
	struct rule_watcher *watchers = startup_get()->status_page->watchers;
	for (struct rule_watcher *watcher = watchers; watcher < watchers + WATCHERS_MAX;
	     watcher++) {
		uint32_t thread = atomic_load(&watcher->thread);
		if (thread & FUTEX_TID_MASK)
			continue;
		robust->list_op_pending = (struct robust_list *)&watcher->thread;
		if (atomic_compare_exchange_strong(&watcher->thread, &thread, self))
			return watcher;
		robust->list_op_pending = NULL;
	}
	return NULL;
}

void weft_compat_follow(bool (*update_flags)(void), _Atomic uint32_t *has_begun)
{
	const struct control_page *page = startup_get()->page;
	struct robust_list_head robust;
	struct rule_watcher unknown = { 0 }, *watcher = claim_watcher(&robust) ?: &unknown;
	// Whoever started this thread updates the flags next, so nobody need wait for earlier
	// changes.
	atomic_store(&watcher->seen, watcher_mark(atomic_load(&page->generation)));
	atomic_store(has_begun, 1);
	sys_futex_wake(has_begun);
	for (;;) {
		uint64_t generation = atomic_load(&page->generation);
		bool any_is_on = update_flags();
		statedump_write_if_needed();
		// Pairs with the load in await_watcher().
		uint32_t mark = watcher_mark(generation);
		if (atomic_exchange(&watcher->seen, mark) != mark)
			sys_futex_wake(&watcher->seen);
		// A recorder that is killed raises no generation, so poll while any event is on.
		int result = sys_futex_wait(&page->generation, (uint32_t)generation,
					    any_is_on ? SECOND : 86400 * SECOND);
		if (result < 0 && result != -EAGAIN && result != -ETIMEDOUT && result != -EINTR)
			nanosleep(&(struct timespec){ .tv_sec = 1 }, NULL);
	}
}
