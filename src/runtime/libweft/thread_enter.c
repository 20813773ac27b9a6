#include "runtime/libweft/thread_enter.h"

#include <errno.h>
#include <sys/auxv.h>

#include "runtime/libweft/attachment.h"
#include "runtime/libweft/ring_writer.h"
#include "runtime/libweft/startup.h"

struct announcement {
	struct name_entry entry;
	uint32_t recorders; /* those that are to get the name, with bits as in `name_pending` */
};

static void announce_to(const struct attachment *attachment, const void *argument)
{
	uint32_t bit = 1U << (attachment->role * CONTROL_SLOTS +
			      (attachment->slot - attachment->page->slots));
	const struct announcement *announcement = argument;
	if (announcement->recorders & bit && attachment->buffer.mode == thread_buffer_mode() &&
	    !announce_thread_name(attachment, &announcement->entry))
		this_thread.name_pending |= bit;
}

/* This makes no system call, since a thread may have to repeat it at each event. */
static void announce_to_all(void)
{
	struct announcement announcement = { { .writer = this_thread.writer,
					       .time = this_thread.name_read_at,
					       .program = getauxval(AT_RANDOM) },
					     this_thread.name_pending };
	struct name_entry *entry = &announcement.entry;
	bool is_main = writer_pid(entry->writer) == writer_tid(entry->writer);
	__builtin_memcpy(entry->thread, this_thread.name, NAME_SIZE);
	__builtin_memcpy(entry->process, is_main ? entry->thread : startup_get()->name, NAME_SIZE);
	this_thread.name_pending = 0;
	attachments_visit(announce_to, &announcement);
}

void thread_refresh(void)
{
	int saved = errno;
	uint64_t epoch;
	while (!(epoch = atomic_load(atomic_load(&process_epoch))))
		thread_new_epoch(&(struct own_namespaces){ 0 });
	if (this_thread.epoch != epoch)
		thread_fill_cache(epoch);
	announce_to_all();
	atomic_signal_fence(memory_order_release);
	this_thread.current_epoch = this_thread.name_pending ? UINT64_MAX : epoch;
	errno = saved;
}
