#include "record/user/slot_lease.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "base/file.h"
#include "base/units.h"
#include "runtime/shm/raw_syscalls.h"

struct keeper {
	struct board *board;
	int event_fd;
	uint64_t boot;
	pthread_t thread;
	sem_t decided;
	int slot; /* or a negative errno */
	_Atomic bool stopping;
	struct robust_list_head robust;
};

/* The high half of a claim. */
static uint64_t boot_mark(void)
{
	scoped_free char *id = file_read_system("/proc/sys/kernel/random/boot_id");
	return id ? (uint64_t)strtoul(id, NULL, 16) << 32 : 0;
}

unsigned board_free_dead_slots(struct board *board, uint64_t sessions[BOARD_SLOTS])
{
	uint64_t boot = boot_mark();
	unsigned count = 0;
	for (struct board_slot *slot = board->slots; slot < board->slots + BOARD_SLOTS; slot++) {
		uint64_t claim = atomic_load(&slot->claim);
		uint64_t session = atomic_load(&slot->session);
		uint64_t holder = atomic_load(&slot->holder);
		bool other_boot = boot && claim >> 32 && claim >> 32 != boot >> 32;
		if (!claim || ((claim & FUTEX_TID_MASK) && !other_boot))
			continue;
		// Another recorder may be doing the same, and may have posted here already.
		if (atomic_load(&slot->claim) != claim)
			continue;
		atomic_compare_exchange_strong(&slot->session, &session, 0);
		if (holder && atomic_compare_exchange_strong(&slot->holder, &holder, 0))
			sessions[count++] = holder;
		atomic_compare_exchange_strong(&slot->claim, &claim, 0);
	}
	return count;
}

static int claim_slot(struct keeper *keeper)
{
	// An empty list with a pending entry: all that the kernel needs, and private to us.
	keeper->robust.list.next = &keeper->robust.list;
	if (syscall(SYS_set_robust_list, &keeper->robust, sizeof(keeper->robust)) < 0)
		return -errno;
	uint64_t claim = keeper->boot | (uint32_t)gettid();
	for (int index = 0; index < BOARD_SLOTS; index++) {
		_Atomic uint64_t *word = &keeper->board->slots[index].claim;
		uint64_t nobody = 0;
		keeper->robust.list_op_pending = (struct robust_list *)word;
		if (atomic_compare_exchange_strong(word, &nobody, claim))
			return index;
		keeper->robust.list_op_pending = NULL;
	}
	return -EBUSY;
}

static void *keeper_run(void *argument)
{
	struct keeper *keeper = argument;
	int index = keeper->slot = claim_slot(keeper);
	sem_post(&keeper->decided);
	if (index < 0)
		return NULL;

	struct board_slot *slot = &keeper->board->slots[index];
	while (!keeper->stopping) {
		// The timeout is for a board that was replaced under us, and so cannot be woken.
		int result = sys_futex_wait(&slot->doorbell, slot->doorbell, NS_PER_S);
		if (result == 0)
			eventfd_write(keeper->event_fd, 1);
		else if (result != -ETIMEDOUT)
			usleep(1000);
	}
	atomic_store(&slot->holder, 0);
	atomic_store(&slot->claim, 0);
	keeper->robust.list_op_pending = NULL;
	return NULL;
}

struct error *keeper_start(struct board *board, int event_fd, struct keeper **ret)
{
	scoped_free struct keeper *keeper = xcalloc(1, sizeof(*keeper));
	keeper->board = board;
	keeper->event_fd = event_fd;
	keeper->boot = boot_mark();
	sem_init(&keeper->decided, 0, 0);
	int code = pthread_create(&keeper->thread, NULL, keeper_run, keeper);
	if (code)
		return error_os(code, "cannot start a thread");
	while (sem_wait(&keeper->decided) < 0)
		continue;
	if (keeper->slot >= 0) {
		*ret = take_ptr(&keeper);
		return NULL;
	}
	pthread_join(keeper->thread, NULL);
	if (keeper->slot != -EBUSY)
		return error_os(-keeper->slot, "cannot hold a robust futex");
	struct error *err = error_new("this user's applications can be traced by at most %d "
				      "channels, maps and recordings at once; use fewer, or end a "
				      "session",
				      BOARD_SLOTS);
	err->code = EBUSY;
	return err;
}

unsigned keeper_slot(const struct keeper *keeper)
{
	return keeper->slot;
}

void keeper_stop(struct keeper *keeper)
{
	if (!keeper)
		return;
	keeper->stopping = true;
	// The doorbell's word never changes, so a wake-up is lost if the thread is not yet waiting.
	for (;;) {
		sys_futex_wake(&keeper->board->slots[keeper->slot].doorbell);
		if (pthread_tryjoin_np(keeper->thread, NULL) == 0)
			break;
		usleep(50);
	}
	free(keeper);
}
