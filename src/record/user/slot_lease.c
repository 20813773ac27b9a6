#include "record/user/slot_lease.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/priority.h"
#include "base/units.h"
#include "record/common/drain_workers.h"
#include "runtime/shm/raw_syscalls.h"

struct slot_lease {
	struct control_page *page;
	const struct recording *recording;
	uint64_t boot;
	pthread_t thread;
	sem_t decided;
	int slot; /* the index of the slot, or a negative errno */
	_Atomic bool stopping;
	struct robust_list_head robust;
};

/* Returns the high half of a claim, which tells this boot from others. */
static uint64_t boot_mark(void)
{
	scoped_free char *id = file_read_system("/proc/sys/kernel/random/boot_id");
	return id ? (uint64_t)strtoul(id, NULL, 16) << 32 : 0;
}

unsigned control_page_free_dead_slots(struct control_page *page,
				      uint64_t recorder_ids[CONTROL_SLOTS])
{
	uint64_t boot = boot_mark();
	unsigned count = 0;
	for (struct control_slot *slot = page->slots; slot < page->slots + CONTROL_SLOTS; slot++) {
		uint64_t claim = atomic_load(&slot->claim);
		uint64_t recorder_id = atomic_load(&slot->recorder_id);
		uint64_t owner_id = atomic_load(&slot->owner_id);
		bool other_boot = boot && claim >> 32 && claim >> 32 != boot >> 32;
		if (!claim || ((claim & FUTEX_TID_MASK) && !other_boot))
			continue;
		// Another recorder may be freeing this slot too, and may have claimed it already.
		if (atomic_load(&slot->claim) != claim)
			continue;
		atomic_compare_exchange_strong(&slot->recorder_id, &recorder_id, 0);
		if (owner_id && atomic_compare_exchange_strong(&slot->owner_id, &owner_id, 0))
			recorder_ids[count++] = owner_id;
		atomic_compare_exchange_strong(&slot->claim, &claim, 0);
	}
	return count;
}

static int claim_slot(struct slot_lease *lease)
{
	// The kernel needs only an empty list with a pending entry, which stays in our own memory.
	lease->robust.list.next = &lease->robust.list;
	if (syscall(SYS_set_robust_list, &lease->robust, sizeof(lease->robust)) < 0)
		return -errno;
	uint64_t claim = lease->boot | (uint32_t)gettid();
	for (int index = 0; index < CONTROL_SLOTS; index++) {
		_Atomic uint64_t *word = &lease->page->slots[index].claim;
		uint64_t nobody = 0;
		lease->robust.list_op_pending = (struct robust_list *)word;
		if (atomic_compare_exchange_strong(word, &nobody, claim))
			return index;
		lease->robust.list_op_pending = NULL;
	}
	return -EBUSY;
}

static void *slot_lease_run(void *argument)
{
	struct slot_lease *lease = argument;
	int index = lease->slot = claim_slot(lease);
	sem_post(&lease->decided);
	if (index < 0)
		return NULL;

	scoped(priority_leave) struct priority_member member;
	priority_join(&member, false);
	pthread_setname_np(pthread_self(), "weft-slot");
	struct control_slot *slot = &lease->page->slots[index];
	while (!lease->stopping) {
		// The timeout is for a control page that was replaced under us, and so cannot be
		// woken.
		int result = sys_futex_wait(&slot->doorbell, slot->doorbell, NS_PER_S);
		if (result == 0)
			drain_workers_ring_doorbell(lease->recording);
		else if (result != -ETIMEDOUT)
			usleep(1000);
	}
	atomic_store(&slot->owner_id, 0);
	atomic_store(&slot->claim, 0);
	lease->robust.list_op_pending = NULL;
	return NULL;
}

struct error *slot_lease_start(struct control_page *page, const struct recording *recording,
			       struct slot_lease **ret)
{
	scoped_free struct slot_lease *lease = xcalloc(1, sizeof(*lease));
	lease->page = page;
	lease->recording = recording;
	lease->boot = boot_mark();
	sem_init(&lease->decided, 0, 0);
	int code = pthread_create(&lease->thread, NULL, slot_lease_run, lease);
	if (code)
		return error_os(code, "cannot start a thread");
	while (sem_wait(&lease->decided) < 0)
		continue;
	if (lease->slot >= 0) {
		*ret = take_ptr(&lease);
		return NULL;
	}
	pthread_join(lease->thread, NULL);
	if (lease->slot != -EBUSY)
		return error_os(-lease->slot, "cannot hold a robust futex");
	struct error *err =
		error_new("this user's applications can be traced by at most %d channels, maps and "
			  "recordings at once; use fewer, or end a session",
			  CONTROL_SLOTS);
	err->code = EBUSY;
	return err;
}

unsigned slot_lease_slot(const struct slot_lease *lease)
{
	return lease->slot;
}

void slot_lease_stop(struct slot_lease *lease)
{
	if (!lease)
		return;
	lease->stopping = true;
	// The doorbell's word never changes, so a wake-up is lost if the thread is not yet waiting.
	for (;;) {
		sys_futex_wake(&lease->page->slots[lease->slot].doorbell);
		if (pthread_tryjoin_np(lease->thread, NULL) == 0)
			break;
		usleep(50);
	}
	free(lease);
}
