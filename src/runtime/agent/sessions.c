#include "runtime/agent/sessions.h"

#include "runtime/libweft/arena.h"
#include "runtime/libweft/binding.h"
#include "runtime/libweft/register_type.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/raw_syscalls.h"

struct session *_Atomic newest_session;

static bool find_recorder(uint64_t recorder_id, uint64_t generation, struct desc_view *ret)
{
	for (unsigned i = 0; i < CONTROL_PAGE_ROLES * CONTROL_SLOTS; i++)
		if (desc_view_read(ret, (int)(i / CONTROL_SLOTS), i % CONTROL_SLOTS, generation) &&
		    ret->recorder_id == recorder_id)
			return true;
	return false;
}

struct session *session_create(const struct probe_table *table)
{
	const struct control_page *page = startup_get()->page;
	struct desc_view view;
	struct session *session =
		page && find_recorder(table->recorder_id, atomic_load(&page->generation), &view) ?
			arena_allocate(sizeof(*session)) :
			NULL;
	if (!session)
		return NULL;
	*session = (struct session){ table,
				     view.slot,
				     &page->generation,
				     table->recorder_id,
				     .links = { { .state = UINT64_MAX - 1 },
						{ .state = UINT64_MAX - 1 } },
				     .role = view.role,
				     .index = view.index,
				     .next = sessions_first() };
	atomic_store(&newest_session, session);
	return session;
}

void sessions_retire_ended(void)
{
	for (struct session *session = sessions_first(); session; session = session->next) {
		if (session->is_retired || !atomic_load(&session->has_ended))
			continue;
		session->is_retired = true;
		attachments_forget(session->recorder_id);
	}
}

void sessions_unmap_retired(void)
{
	for (struct session *session = sessions_first(); session; session = session->next) {
		// A thread that was joining the recorder as it ended may have added an attachment
		// since.
		if (!session->is_retired || !session->table ||
		    attachments_forget(session->recorder_id))
			continue;
		sys_unmap(session->table, session->table->agent_size);
		session->table = NULL;
		const struct attachment *rseq = session->links[BUFFER_RSEQ].attachment;
		const struct attachment *locked = session->links[BUFFER_LOCKED].attachment;
		if (rseq)
			attachment_unmap(rseq);
		if (locked && locked != rseq)
			attachment_unmap(locked);
	}
}

static uint32_t register_declaration(const struct attachment *attachment, const char *text)
{
	static const struct declaration no_fields;
	if (!attachment_hold(attachment))
		return TYPE_UNREGISTERED;
	uint32_t id = registry_add(attachment->buffer.registry,
				   &(struct weft_event_){ .declaration = text }, &no_fields,
				   PHASE_INSTANT);
	attachment_release(attachment);
	return id ? id : TYPE_UNREGISTERED;
}

static void use_attachment(struct session_link *link, const struct attachment *attachment)
{
	if (link->attachment == attachment)
		return;
	bool counts = attachment->buffer.table_size;
	link->record_type = counts ? TYPE_UNSELECTED :
				     register_declaration(attachment, PROBE_DECLARATION);
	// A thread that finds the attachment must find its type, and one that finds `allows_plain`
	// must find the attachment.
	__atomic_store_n(&link->attachment, attachment, __ATOMIC_RELEASE);
	__atomic_store_n(&link->allows_plain,
			 attachment->rseq_rings && !attachment->needs_general_path &&
				 link->record_type >= RECORD_FIRST_EVENT,
			 __ATOMIC_RELEASE);
}

struct session_link *session_join(struct session *session)
{
	struct session_link *link = &session->links[thread_buffer_mode()];
	struct desc_view view;
	uint64_t generation;
	bool is_on;
	do {
		generation = atomic_load(session->generation);
		is_on = desc_view_read(&view, session->role, session->index, generation) &&
			view.recorder_id == session->recorder_id;
		if (!is_on)
			break;
		const struct attachment *attachment;
		is_on = view.desc->probes_are_on;
		if (attachment_join(&view, generation, &attachment) == JOINED &&
		    attachment->recorder_id == session->recorder_id)
			use_attachment(link, attachment);
	} while (!desc_view_is_current(&view));

	if (atomic_exchange(&session->is_paused, !is_on) && is_on)
		atomic_fetch_add(&session->run, 1);
	store_release(&link->state, generation << 1 | is_on);
	return link;
}

uint32_t session_count_type(const struct session *session, struct session_link *link,
			    uint32_t event_number)
{
	_Atomic uint16_t *types = atomic_load(&link->count_types), *none = NULL;
	if (unlikely(!types)) {
		types = arena_allocate(probe_event_number(session->table->site_types.count, 0) *
				       sizeof(*types));
		if (!types)
			return TYPE_UNREGISTERED;
		if (!atomic_compare_exchange_strong(&link->count_types, &none, types))
			types = none;
	}
	uint32_t type = load_relaxed(&types[event_number]);
	if (likely(type))
		return type;
	char text[sizeof(PROBE_DECLARATION) + 24];
	str_append_number(str_append(text, PROBE_DECLARATION "."), event_number, 10);
	type = register_declaration(link->attachment, text);
	store_relaxed(&types[event_number], link->attachment->buffer.header ? type : 0);
	return type;
}

void session_lose_event(const struct session *session)
{
	add_relaxed(&startup_get()->status_page->slots[session->role][session->index].no_buffer, 1);
}

static __attribute__((noinline)) void log_report(const struct attachment *attachment,
						 enum patch_report report, uint64_t detail,
						 const char *text)
{
	struct mapping_entry entry = { .writer = writer_make((uint32_t)syscall(SYS_getpid), 0, 0),
				       .offset = report,
				       .inode = detail };
	for (size_t i = 0; text && text[i] && i < sizeof(entry.path) - 1; i++)
		entry.path[i] = text[i];
	attachment_log_mapping(attachment, &entry);
}

void session_report(struct session *session, enum patch_report report, uint64_t detail,
		    const char *text)
{
	// Either buffer will do, and the child of a vfork should not create the second for this.
	const struct attachment *attachment = session->links[BUFFER_RSEQ].attachment;
	if (!attachment)
		attachment = session_join(session)->attachment;
	if (!attachment || !attachment->buffer.header) {
		if (report != REPORT_ARRIVED)
			session_lose_event(session);
		return;
	}
	add_relaxed(&attachment->buffer.header->patch_counters[report], 1);
	if (report < REPORT_UNREADABLE && attachment_hold(attachment)) {
		log_report(attachment, report, detail, text);
		attachment_release(attachment);
	}
}
