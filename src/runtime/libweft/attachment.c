#include "runtime/libweft/attachment.h"

#include <sys/param.h>

#include "runtime/libweft/arena.h"
#include "runtime/libweft/rseq.h"
#include "runtime/libweft/scope.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

/* Mappings are never undone, and the kernel allows a process about 65,000. */
enum { MAPPINGS_MAX = 8192 };

/* The generations are stored plus 1, so that 0 is never. */
static struct membership {
	const struct attachment *_Atomic attachment;
	const struct attachment *_Atomic announced; /* threads have been told to log their names */
	_Atomic uint64_t inside_at;
	_Atomic uint64_t outside_at;
} memberships[BOARD_ROLES][BOARD_SLOTS];

static _Atomic unsigned mappings;

bool offer_read(struct offer *offer, enum board_role role, unsigned index, uint64_t generation)
{
	const struct board *board = startup_board(role, generation);
	if (!board)
		return false;
	offer->role = role;
	offer->index = index;
	offer->board = board;
	offer->slot = &board->slots[index];
	offer->session = board_slot_session(offer->slot);
	// Pairs with the release in venue_post(), as the load of the session does.
	offer->sequence = load_acquire(&offer->slot->sequence);
	offer->posting = &board->postings[index][offer->sequence % 2];
	return offer->session;
}

bool offer_stands(const struct offer *offer)
{
	// Pairs with the fence in venue_post(): if we read a rewritten posting, we see that here.
	atomic_thread_fence(memory_order_acquire);
	return load_relaxed(&offer->slot->sequence) == offer->sequence &&
	       board_slot_session(offer->slot) == offer->session;
}

struct tally *offer_tally(const struct offer *offer)
{
	return &startup_get()->tallies->slots[offer->role][offer->index];
}

static bool map_buffer(const struct offer *offer, struct buffer *buffer)
{
	// Root looks in every user's folder, so a process that has dropped privileges can join too.
	const struct startup *startup = startup_get();
	bool roots = offer->role == BOARD_ROOT || startup->named == 0;
	uid_t uid = (uid_t)syscall(SYS_geteuid);
	// In a user namespace that it has entered since, its old folder shows its new id.
	bool keeps_folder = !roots || uid == startup->uid;
	uid_t named = keeps_folder ? startup->named : uid;
	scoped_sys_fd int run = startup_open_rundir(startup);
	scoped_sys_fd int folder = run < 0 ? run :
					     rundir_open_folder(run, named, uid, named == uid);
	if (folder < 0)
		return false;

	struct rundir_name name = rundir_buffer_name(offer->session, buffer->mode);
	size_t size;
	scoped_sys_fd int fd = rundir_open_file(folder, name.text, O_RDWR | O_CREAT, uid, &size);
	if (fd < 0)
		return false;
	bool is_new = size < buffer->size;
	bool mapped = (!is_new || buffer_allocate(buffer, &offer->posting->geometry, fd) == 0) &&
		      buffer_map(buffer, fd) == 0;

	// The recorder withdraws its posting and then looks for files. If it is still posted, it
	// will find this one. If not, it may never, and nobody else would remove it.
	atomic_thread_fence(memory_order_seq_cst);
	if (is_new && load_relaxed(&offer->slot->session) != offer->session)
		syscall(SYS_unlinkat, folder, name.text, 0);
	else if (is_new)
		sys_futex_wake(&offer->slot->doorbell);
	return mapped;
}

static void unmap_buffer(const struct buffer *buffer)
{
	if (buffer->header) {
		sys_unmap(buffer->header, buffer->size);
		atomic_fetch_sub(&mappings, 1);
	}
}

static struct attachment *attachment_create(const struct offer *offer, const struct buffer *buffer)
{
	const struct posting *posting = offer->posting;
	uint32_t cpu_count = MIN(posting->geometry.cpu_count, CPU_LIMIT);
	size_t places_at = align_up(sizeof(struct attachment) + MAX(cpu_count, buffer->ring_count),
				    sizeof(struct ring_place));
	struct attachment *attachment =
		arena_allocate(places_at + buffer->ring_count * sizeof(struct ring_place));
	if (!attachment)
		return NULL;
	attachment->rseq_offset = rseq_offset();
	if (buffer->header && buffer->mode == BUFFER_RSEQ)
		attachment->rseq_rings = buffer->ring_count;
	attachment->clock = posting->clock == POSTED_COUNTER ? POSTED_COUNTER : POSTED_MONOTONIC;
	attachment->buffer = *buffer;
	attachment->session = offer->session;
	attachment->replaces = posting->replaces;
	attachment->lineage = posting->lineage;
	attachment->role = offer->role;
	attachment->board = offer->board;
	if (posting->scope == POSTED_COMMAND || startup_get()->allows_blocking)
		attachment->block_ns = posting->block_ns;
	attachment->contexts = posting->contexts & CONTEXTS_OF_APPLICATIONS;
	attachment->counter_count = MIN(posting->counter_count, CONTEXT_COUNTERS_MAX);
	__builtin_memcpy(attachment->counters, posting->counters, sizeof(posting->counters));
	attachment->takes_long_way = attachment->contexts || attachment->counter_count ||
				     buffer->has_stacks || posting->delivery == POSTED_PROMPT;
	attachment->delivery = posting->delivery;
	attachment->uses_identity = (attachment->contexts | posting->named_contexts) &
				    CONTEXTS_OF_IDENTITY;
	attachment->slot = offer->slot;
	attachment->tally = offer_tally(offer);
	attachment->cpu_count = cpu_count;
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++)
		attachment->cpus[cpu] = posting->geometry.cpus[cpu];
	attachment->places = (struct ring_place *)((char *)attachment + places_at);
	if (buffer->header)
		buffer_place_rings(buffer, attachment->cpus, attachment->places);
	return attachment;
}

/* Under mlockall(), the buffers of past sessions would use up what the process may lock. */
static void unlock_ended(void)
{
	for (int i = 0; i < BOARD_ROLES * BOARD_SLOTS; i++) {
		const struct attachment *old =
			atomic_load(&memberships[i / BOARD_SLOTS][i % BOARD_SLOTS].attachment);
		// Only where it is locked does this advice fail. It drops nothing from a file.
		if (old && old->buffer.header && !attachment_is_live(old) &&
		    sys_advise(old->buffer.header, old->buffer.size, MADV_DONTNEED) == -EINVAL)
			syscall(SYS_munlock, old->buffer.header, old->buffer.size);
	}
}

/* Replaces known, which is of an earlier session or has no buffer. */
static enum joined attach(const struct offer *offer, struct membership *membership,
			  const struct attachment *known)
{
	unlock_ended();
	struct buffer buffer = { 0 };
	if (buffer_measure(&buffer, &offer->posting->geometry,
			   rseq_available() ? BUFFER_RSEQ : BUFFER_LOCKED) &&
	    atomic_load(&mappings) < MAPPINGS_MAX && thread_prepare_process() &&
	    map_buffer(offer, &buffer))
		atomic_fetch_add(&mappings, 1);
	else if (known && known->session == offer->session)
		return JOINED;

	const struct attachment *fresh = attachment_create(offer, &buffer);
	if (!fresh || !offer_stands(offer)) {
		unmap_buffer(&buffer);
		return fresh ? NOT_JOINED : NO_MEMORY;
	}
	if (buffer.header)
		buffer_describe(&buffer, fresh->clock);
	if (!atomic_compare_exchange_strong(&membership->attachment, &known, fresh))
		unmap_buffer(&buffer);
	return JOINED;
}

static bool is_admitted(const struct offer *offer, bool was_member)
{
	if (!posting_is_known(offer->posting)) {
		add_relaxed(&offer_tally(offer)->declined, 1);
		return false;
	}
	// A process can leave a cgroup, but not its ancestry.
	if (was_member && offer->posting->scope != POSTED_CGROUP)
		return true;
	enum verdict verdict = scope_judge_self(offer->posting);
	if (verdict == UNSURE && !was_member)
		add_relaxed(&offer_tally(offer)->unsure, 1);
	return verdict == INSIDE || (verdict == UNSURE && was_member);
}

enum joined attachment_join(const struct offer *offer, uint64_t generation,
			    const struct attachment **ret)
{
	struct membership *membership = &memberships[offer->role][offer->index];
	if (atomic_load(&membership->outside_at) == generation + 1)
		return NOT_JOINED;
	for (bool tried = atomic_load(&membership->inside_at) == generation + 1;; tried = true) {
		*ret = atomic_load(&membership->attachment);
		bool member = *ret && (*ret)->session == offer->session;
		if (member && tried) {
			// Not only its creator does this, or another thread could write there
			// unnamed.
			if (atomic_load(&membership->announced) != *ret) {
				thread_new_epoch();
				atomic_store(&membership->announced, *ret);
			}
			atomic_store(&membership->inside_at, generation + 1);
			return JOINED;
		}
		if (!is_admitted(offer, member)) {
			if (offer_stands(offer))
				atomic_store(&membership->outside_at, generation + 1);
			return NOT_JOINED;
		}
		enum joined joined =
			member && (*ret)->buffer.header ? JOINED : attach(offer, membership, *ret);
		if (joined != JOINED)
			return joined;
	}
}

void attachment_lose_to_successor(const struct attachment *attachment)
{
	const struct board *board = attachment->board;
	for (unsigned index = 0; index < BOARD_SLOTS; index++) {
		const struct board_slot *slot = &board->slots[index];
		const struct posting *posting =
			&board->postings[index][load_acquire(&slot->sequence) % 2];
		uint64_t session = board_slot_session(slot);
		if (session && session != attachment->session &&
		    posting->lineage == attachment->lineage && posting->rules_size) {
			add_relaxed(
				&startup_get()->tallies->slots[attachment->role][index].no_buffer,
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
	// Pairs with inlet_close(), which stores closed and then loads busy: one sees the other.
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

void attachments_visit(attachment_visitor *visit, const void *argument)
{
	for (int role = 0; role < BOARD_ROLES; role++) {
		for (int index = 0; index < BOARD_SLOTS; index++) {
			const struct attachment *attachment =
				atomic_load(&memberships[role][index].attachment);
			if (attachment && attachment_hold(attachment)) {
				visit(attachment, argument);
				attachment_release(attachment);
			}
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
