#include "runtime/libweft/attachment.h"

#include <sys/param.h>

#include "runtime/libweft/arena.h"
#include "runtime/libweft/rseq.h"
#include "runtime/libweft/scope.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

/* Buffers are never unmapped, and the kernel allows a process only about 65,000 mappings. */
enum { MAPPINGS_MAX = 8192 };

enum { MEMBERSHIPS = BUFFER_MODES * CONTROL_PAGE_ROLES * CONTROL_SLOTS };

/*
 * What this process knows of the recorder in each slot. `inside_at` and `outside_at` are the last
 * generations at which it found itself in and out of scope, plus 1, so that 0 means never. libweft
 * only ever uses one buffer mode, but the agent can need both.
 */
static struct membership {
	const struct attachment *_Atomic attachment;
	/* The attachment for which threads were told to log their names. */
	const struct attachment *_Atomic announced;
	_Atomic uint64_t inside_at;
	_Atomic uint64_t outside_at;
} memberships[MEMBERSHIPS];

static _Atomic unsigned mappings;

void attachments_prepare(void)
{
#ifndef WEFT_AGENT
	if (rseq_available())
		store_relaxed(&rseq_offset, __rseq_offset);
#endif
	// This takes the page fault that the first attachment would otherwise take.
	atomic_fetch_add(&mappings, 0);
}

bool desc_view_read(struct desc_view *view, enum control_page_role role, unsigned index,
		    uint64_t generation)
{
	const struct control_page *page = startup_control_page(role, generation);
	if (!page)
		return false;
	view->role = role;
	view->index = index;
	view->page = page;
	view->slot = &page->slots[index];
	view->recorder_id = control_slot_recorder(view->slot);
	// Pairs with the release in rundir_publish(), as the load of the recorder's id does.
	view->sequence = load_acquire(&view->slot->sequence);
	view->desc = &page->descs[index][view->sequence % 2];
	return view->recorder_id;
}

bool desc_view_is_current(const struct desc_view *view)
{
	// Pairs with the fence in rundir_publish(): if we have read a rewritten description, we see
	// the new sequence here.
	atomic_thread_fence(memory_order_acquire);
	return load_relaxed(&view->slot->sequence) == view->sequence &&
	       control_slot_recorder(view->slot) == view->recorder_id;
}

struct join_errors *desc_view_join_errors(const struct desc_view *view)
{
	return &startup_get()->status_page->slots[view->role][view->index];
}

static bool map_buffer(const struct desc_view *view, struct buffer *buffer)
{
	// Root's recorders look in every user's directory, so a process that has dropped its
	// privileges can join them too.
	const struct startup *startup = startup_get();
	bool is_root_recorder = view->role == CONTROL_PAGE_ROOT || startup->user_dir_uid == 0;
	uid_t uid = (uid_t)syscall(SYS_geteuid);
	// If the process has entered a user namespace since, its old directory shows its new id.
	bool keeps_directory = !is_root_recorder || uid == startup->uid;
	uid_t user_dir_uid = keeps_directory ? startup->user_dir_uid : uid;
	scoped_sys_fd int run_fd = startup_open_rundir(startup);
	scoped_sys_fd int directory =
		run_fd < 0 ? run_fd :
			     rundir_open_user_dir(run_fd, user_dir_uid, uid, user_dir_uid == uid);
	if (directory < 0)
		return false;

	struct rundir_name name = rundir_buffer_name(view->recorder_id, buffer->mode);
	size_t size;
	scoped_sys_fd int fd = rundir_open_file(directory, name.text, O_RDWR | O_CREAT, uid, &size);
	if (fd < 0)
		return false;
	bool is_new = size < buffer->size;
	bool mapped = (!is_new || buffer_allocate(buffer, &view->desc->geometry, fd) == 0) &&
		      buffer_map(buffer, fd) == 0;

	// The recorder withdraws its description and then looks for files. If it is still
	// published, it will find this file. If not, it may never, and nobody else would remove it.
	atomic_thread_fence(memory_order_seq_cst);
	if (is_new && load_relaxed(&view->slot->recorder_id) != view->recorder_id)
		syscall(SYS_unlinkat, directory, name.text, 0);
	else if (is_new)
		sys_futex_wake(&view->slot->doorbell);
	return mapped;
}

static void unmap_buffer(const struct buffer *buffer)
{
	if (buffer->header) {
		sys_unmap(buffer->header, buffer->size);
		atomic_fetch_sub(&mappings, 1);
	}
}

static struct attachment *attachment_create(const struct desc_view *view,
					    const struct buffer *buffer)
{
	const struct recorder_desc *desc = view->desc;
	uint32_t cpu_count = MIN(desc->geometry.cpu_count, CPU_LIMIT);
	size_t views_offset =
		align_up(sizeof(struct attachment) + MAX(cpu_count, buffer->ring_count),
			 sizeof(struct ring_view));
	struct attachment *attachment =
		arena_allocate(views_offset + buffer->ring_count * sizeof(struct ring_view));
	if (!attachment)
		return NULL;
	attachments_prepare();
	if (buffer->header && buffer->mode == BUFFER_RSEQ)
		attachment->rseq_rings = buffer->ring_count;
	attachment->clock = desc->clock == RECORD_CLOCK_CYCLES ? RECORD_CLOCK_CYCLES :
								 RECORD_CLOCK_MONOTONIC;
	attachment->buffer = *buffer;
	attachment->recorder_id = view->recorder_id;
	attachment->replaces = desc->replaces;
	attachment->lineage = desc->lineage;
	attachment->role = view->role;
	attachment->page = view->page;
	if (desc->scope == PUBLISHED_COMMAND || startup_get()->allows_blocking)
		attachment->block_ns = desc->block_ns;
	attachment->contexts = desc->contexts & CONTEXTS_OF_APPLICATIONS;
	attachment->counter_count = MIN(desc->counter_count, CONTEXT_COUNTERS_MAX);
	__builtin_memcpy(attachment->counters, desc->counters, sizeof(desc->counters));
	attachment->needs_general_path = attachment->contexts || attachment->counter_count ||
					 buffer->has_stacks ||
					 desc->delivery == DELIVERY_WAKE_PER_EVENT;
	attachment->delivery = desc->delivery;
	attachment->uses_identity = (attachment->contexts | desc->named_contexts) &
				    CONTEXTS_OF_IDENTITY;
	attachment->slot = view->slot;
	attachment->join_errors = desc_view_join_errors(view);
	attachment->cpu_count = cpu_count;
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
		attachment->cpus[cpu] = desc->geometry.cpus[cpu];
	attachment->ring_views = (struct ring_view *)((char *)attachment + views_offset);
	if (buffer->header)
		buffer_locate_rings(buffer, attachment->cpus, attachment->ring_views);
	return attachment;
}

/* Under mlockall(), the buffers of ended recorders would use up what the process may lock. */
static void unlock_ended(void)
{
	for (int i = 0; i < MEMBERSHIPS; i++) {
		const struct attachment *old = atomic_load(&memberships[i].attachment);
		// This advice fails only on locked memory. It discards nothing from a shared file.
		if (old && old->buffer.header && !attachment_is_live(old) &&
		    sys_advise(old->buffer.header, old->buffer.size, MADV_DONTNEED) == -EINVAL)
			syscall(SYS_munlock, old->buffer.header, old->buffer.size);
	}
}

/*
 * Creates an attachment to replace `known`, which is NULL, belongs to an earlier recorder, or has
 * no buffer.
 */
static enum join_result attach(const struct desc_view *view, struct membership *membership,
			       const struct attachment *known)
{
	unlock_ended();
	struct buffer buffer = { 0 };
	if (buffer_measure(&buffer, &view->desc->geometry, thread_buffer_mode()) &&
	    atomic_load(&mappings) < MAPPINGS_MAX && thread_prepare_process() &&
	    map_buffer(view, &buffer))
		atomic_fetch_add(&mappings, 1);
	else if (known && known->recorder_id == view->recorder_id)
		return JOINED;

	const struct attachment *fresh = attachment_create(view, &buffer);
	if (!fresh || !desc_view_is_current(view)) {
		unmap_buffer(&buffer);
		return fresh ? NOT_JOINED : NO_MEMORY;
	}
	if (buffer.header)
		buffer_write_header(&buffer, fresh->clock);
	if (!atomic_compare_exchange_strong(&membership->attachment, &known, fresh))
		unmap_buffer(&buffer);
	return JOINED;
}

static bool is_admitted(const struct desc_view *view, bool was_member, struct own_namespaces *own)
{
	if (!recorder_desc_is_known(view->desc)) {
		add_relaxed(&desc_view_join_errors(view)->unknown_version, 1);
		return false;
	}
	// A process can leave a cgroup, but not its ancestry.
	if (was_member && view->desc->scope != PUBLISHED_CGROUP)
		return true;
	enum scope_verdict verdict = scope_check_self(view->desc, own);
	if (verdict == SCOPE_UNKNOWN && !was_member)
		add_relaxed(&desc_view_join_errors(view)->unknown_scope, 1);
	return verdict == IN_SCOPE || (verdict == SCOPE_UNKNOWN && was_member);
}

enum join_result attachment_join(const struct desc_view *view, uint64_t generation,
				 const struct attachment **ret)
{
	struct membership *membership =
		&memberships[(thread_buffer_mode() * CONTROL_PAGE_ROLES + view->role) *
				     CONTROL_SLOTS +
			     view->index];
	if (atomic_load(&membership->outside_at) == generation + 1)
		return NOT_JOINED;
	struct own_namespaces own = { 0 };
	for (bool tried = atomic_load(&membership->inside_at) == generation + 1;; tried = true) {
		*ret = atomic_load(&membership->attachment);
		bool member = *ret && (*ret)->recorder_id == view->recorder_id;
		if (member && tried) {
			// Any thread that gets here does this, and not only the attachment's
			// creator. Otherwise a thread could write to the buffer without logging its
			// name.
			if (atomic_load(&membership->announced) != *ret) {
				thread_new_epoch(&own);
				atomic_store(&membership->announced, *ret);
			}
			atomic_store(&membership->inside_at, generation + 1);
			return JOINED;
		}
		if (!is_admitted(view, member, &own)) {
			if (desc_view_is_current(view))
				atomic_store(&membership->outside_at, generation + 1);
			return NOT_JOINED;
		}
		enum join_result joined =
			member && (*ret)->buffer.header ? JOINED : attach(view, membership, *ret);
		if (joined != JOINED)
			return joined;
	}
}

void attachment_lose_to_successor(const struct attachment *attachment)
{
	const struct control_page *page = attachment->page;
	for (unsigned index = 0; index < CONTROL_SLOTS; index++) {
		const struct control_slot *slot = &page->slots[index];
		const struct recorder_desc *desc =
			&page->descs[index][load_acquire(&slot->sequence) % 2];
		uint64_t recorder_id = control_slot_recorder(slot);
		if (recorder_id && recorder_id != attachment->recorder_id &&
		    desc->lineage == attachment->lineage && desc->rules_size) {
			add_relaxed(&startup_get()
					     ->status_page->slots[attachment->role][index]
					     .no_buffer,
				    1);
			return;
		}
	}
}

bool attachment_hold(const struct attachment *attachment)
{
	struct buffer_header *header = attachment->buffer.header;
	if (!header)
		return false;
	// Pairs with buffer_reader_close(), which stores closed and then loads busy: one sees the
	// other.
	atomic_fetch_add(&header->busy, 1);
	if (!atomic_load(&header->closed))
		return true;
	attachment_release(attachment);
	return false;
}

void attachment_release(const struct attachment *attachment)
{
	atomic_fetch_sub(&attachment->buffer.header->busy, 1);
}

#ifdef WEFT_AGENT
bool attachments_forget(uint64_t recorder_id)
{
	bool any = false;
	for (int i = 0; i < MEMBERSHIPS; i++) {
		const struct attachment *attachment = atomic_load(&memberships[i].attachment);
		if (attachment && attachment->recorder_id == recorder_id) {
			atomic_compare_exchange_strong(&memberships[i].attachment, &attachment,
						       NULL);
			any = true;
		}
	}
	return any;
}

void attachment_unmap(const struct attachment *attachment)
{
	unmap_buffer(&attachment->buffer);
}
#endif

void attachments_visit(attachment_visitor *visit, const void *argument)
{
	for (int i = 0; i < MEMBERSHIPS; i++) {
		const struct attachment *attachment = atomic_load(&memberships[i].attachment);
		if (attachment && attachment_hold(attachment)) {
			visit(attachment, argument);
			attachment_release(attachment);
		}
	}
}

static void log_entry(const struct attachment *attachment, enum buffer_log log, const void *from)
{
	if (!attachment->buffer.logs[log])
		return;
	uint64_t index = add_relaxed(&attachment->buffer.header->logged[log], 1);
	log_serial *serial = buffer_log_entry(&attachment->buffer, log, index);
	// The stores of serial pair with its two loads in read_log().
	store_relaxed(serial, 0);
	atomic_thread_fence(memory_order_release);
	for (size_t at = sizeof(*serial); at < log_entry_size(log); at += sizeof(uint64_t))
		__builtin_memcpy((char *)serial + at, (const char *)from + at, sizeof(uint64_t));
	store_release(serial, index + 1);
	if ((index + 1) % (LOG_LENGTH / 4) == 0)
		sys_futex_wake(&attachment->slot->doorbell);
}

void attachment_log_name(const struct attachment *attachment, const void *argument)
{
	log_entry(attachment, LOG_NAMES, argument);
}

void attachment_log_mapping(const struct attachment *attachment, const void *argument)
{
	log_entry(attachment, LOG_MAPPINGS, argument);
}
