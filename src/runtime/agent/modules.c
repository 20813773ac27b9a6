#include "runtime/agent/modules.h"

#include "runtime/agent/changes.h"
#include "runtime/agent/libc.h"
#include "runtime/agent/placement.h"
#include "runtime/agent/threads.h"
#include "runtime/libweft/mappings.h"
#include "runtime/libweft/register_type.h"
#include "runtime/shm/raw_syscalls.h"

/* The writer id of the thread that is using the variables below, or 0. */
static _Atomic uint64_t lock_owner;
static struct module *modules;
static struct code_changes changes;
/* A library may have been loaded unseen, and be running by the time it is found. */
static bool has_lost_track;

static uint64_t own_id(void)
{
	return writer_make((uint32_t)syscall(SYS_getpid), (uint32_t)syscall(SYS_gettid), 0);
}

static bool try_lock(void)
{
	return atomic_compare_exchange_strong(&lock_owner, &(uint64_t){ 0 }, own_id());
}

/* Fails if the owner can never unlock: it is this thread, or was left behind by a fork. */
static bool lock(void)
{
	while (!try_lock()) {
		uint64_t owner = atomic_load(&lock_owner), self = own_id();
		if (owner == self || (owner && writer_pid(owner) != writer_pid(self)))
			return false;
		syscall(SYS_sched_yield);
	}
	return true;
}

static void release_and_unlock(void)
{
	// A release lowers semaphores, and the memory of a module that went unseen may be
	// another's.
	bool sees_all = !has_lost_track && placements_watch() & WATCHES_LOADER;
	for (struct module *module = modules; module && sees_all; module = module->next)
		module_release_ended(module);
	atomic_store(&lock_owner, 0);
}

bool modules_are_busy(void)
{
	return atomic_load(&lock_owner);
}

void modules_end_session(struct session *session)
{
	if (!load_relaxed(&session->has_ended) && !atomic_exchange(&session->has_ended, true) &&
	    try_lock())
		release_and_unlock();
}

/* Between two recordings, a library can be unloaded unseen and another take its place. */
static bool is_part_of(const struct module *module, const struct mapping_entry *mapped)
{
	const struct mapping_entry *file = &module->file;
	bool has_moved = mapped->offset == file->offset && mapped->start != file->start;
	bool was_rebuilt = mapped->build_id_size && file->build_id_size &&
			   !same_bytes(mapped->build_id, file->build_id, mapped->build_id_size);
	return file->inode == mapped->inode && mapped->end > module->low &&
	       mapped->start < module->high && !has_moved && !was_rebuilt;
}

/* Returns the file in a session's table that is the mapped one, or NULL. */
static const struct table_file *find_file(const struct session *session,
					  const struct mapping_entry *mapped)
{
	const struct table_file *files = table_at(session->table, session->table->files.at);
	// An overlay file system can add high bits to an inode's number in stat() alone.
	for (const struct table_file *file = files; file < files + session->table->files.count;
	     file++)
		if ((uint32_t)file->inode == (uint32_t)mapped->inode &&
		    (!mapped->build_id_size ||
		     (file->build_id_size == mapped->build_id_size &&
		      same_bytes(file->build_id, mapped->build_id, file->build_id_size))))
			return file;
	return NULL;
}

struct survey {
	bool threads_run; /* the process's other threads are not stopped */
	bool has_begun;
	bool has_failed;
};

/*
 * A program can map code for itself, as V8 does its built-in functions, and be running it. The
 * dynamic linker maps a file from its first byte on, which would then be at `start`.
 */
static bool is_loaded_whole(const struct survey *survey, const struct code_mapping *mapping,
			    uint64_t start)
{
	if (mapping->file_inode == mapping->entry->inode && mapping->file_start >= start)
		return true;
	// A process that is attached to may have copied the file's beginning to huge pages.
	char magic[SELFMAG];
	return !survey->threads_run && memory_read(magic, start, SELFMAG) == SELFMAG &&
	       same_bytes(magic, ELFMAG, SELFMAG);
}

static bool add_module(const struct survey *survey, const struct table_file *file,
		       const struct code_mapping *mapping)
{
	enum { PAGE = 4096 };
	const struct mapping_entry *mapped = mapping->entry;
	const struct table_segment *segment = file->segments, *end = segment + TABLE_SEGMENTS_MAX;
	while (segment < end && (mapped->offset < segment->offset / PAGE * PAGE ||
				 mapped->offset >= segment->offset + segment->size))
		segment++;
	if (segment == end)
		return true;
	uint64_t bias = mapped->start - mapped->offset + segment->offset - segment->address;
	if (file->maps_header && !is_loaded_whole(survey, mapping, bias + file->low / PAGE * PAGE))
		return true;
	struct module *module = sys_map(-1, sizeof(*module), PROT_READ | PROT_WRITE);
	if (!module)
		return false;
	module->next = modules;
	module->bias = bias;
	module->low = module->bias + file->low;
	module->high = module->bias + file->high;
	module->file = *mapped;
	module->is_mapped = module->is_new = true;
	modules = module;
	return true;
}

static void take_mapping(void *argument, const struct code_mapping *mapping)
{
	struct survey *survey = argument;
	const struct mapping_entry *mapped = mapping->entry;
	survey->has_begun = true;
	if (!mapped->inode || mapping->is_shared)
		return;
	for (struct module *module = modules; module; module = module->next) {
		if (is_part_of(module, mapped)) {
			module->is_mapped = true;
			return;
		}
	}
	const struct table_file *file = NULL;
	for (const struct session *session = sessions_first(); session && !file;
	     session = session->next)
		file = session_is_live(session) ? find_file(session, mapped) : NULL;
	survey->has_failed |= file && !add_module(survey, file, mapping);
}

/* Brings the list of modules up to date. Returns false if it may lack some. */
static bool survey_mappings(struct code_memory *memory, bool threads_run)
{
	for (struct module *module = modules; module; module = module->next)
		module->is_mapped = module->is_new = false;
	struct survey survey = { .threads_run = threads_run };
	mappings_visit(take_mapping, &survey);
	for (struct module **link = &modules, *module; survey.has_begun && (module = *link);) {
		// A program may have copied its code to huge pages, with the patches in it.
		if (module->is_mapped || module_read_code(module, memory)) {
			link = &module->next;
			continue;
		}
		*link = module->next;
		module_free_placements(module);
		module_free_windows(module);
		sys_unmap(module, sizeof(*module));
	}
	return survey.has_begun && !survey.has_failed;
}

static void report_to_all(enum patch_report report)
{
	for (struct session *session = sessions_first(); session; session = session->next)
		if (session_is_live(session))
			session_report(session, report, 0, NULL);
}

/* Places and patches the probes of all sessions in a module that no thread has run yet. */
static void patch_new_module(struct module *module, struct code_memory *memory)
{
	for (struct session *session = sessions_first(); session; session = session->next) {
		const struct table_file *file =
			session_is_live(session) ? find_file(session, &module->file) : NULL;
		if (!file)
			continue;
		struct refusals refusals = { 0 };
		module_place(module, memory, session, file, &refusals);
		code_changes_clear(&changes);
		code_changes_add(&changes, module, memory);
		if (changes.lacks_memory)
			refusals = (struct refusals){ 1, patch_refusal_detail(WHOLE_FILE,
									      REFUSAL_NO_MEMORY) };
		else if (!code_memory_write(memory, (const void *)changes.writes.data,
					    changes.writes.size / sizeof(struct code_write)))
			refusals = (struct refusals){ 1, patch_refusal_detail(WHOLE_FILE,
									      REFUSAL_UNWRITABLE) };
		code_changes_clear(&changes);
		if (refusals.count)
			session_report(session, REPORT_REFUSED, refusals.first, NULL);
	}
}

void modules_follow_loader(void)
{
	mappings_invalidate();
	if (!thread_row_enter(this_thread_row()))
		return;
	if (!lock()) {
		report_to_all(REPORT_LOST_TRACK);
		return;
	}
	struct code_memory memory;
	if (!code_memory_open(&memory) || (!has_lost_track && !survey_mappings(&memory, true))) {
		has_lost_track = true;
		report_to_all(REPORT_LOST_TRACK);
	}
	for (struct module *module = modules; module && !has_lost_track; module = module->next)
		if (module->is_new)
			patch_new_module(module, &memory);
	if (placements_watch() != (WATCHES_SYSCALLS | WATCHES_LOADER) && !has_lost_track)
		report_to_all(REPORT_LOST_TRACK);
	code_memory_close(&memory);
	release_and_unlock();
}

static void list_changes(struct module *module, struct code_memory *memory,
			 struct refusals *refusals)
{
	module_release_ended(module);
	for (struct session *session = sessions_first(); session; session = session->next) {
		const struct table_file *file =
			session_is_live(session) && !module_has_session(module, session) ?
				find_file(session, &module->file) :
				NULL;
		if (file)
			module_place(module, memory, session, file, refusals);
	}
	code_changes_add(&changes, module, memory);
}

/*
 * The other threads go on at once if the recorder dies. So this frees only what was already out of
 * their reach when they stopped.
 */
static void reclaim_memory(bool agent_was_idle)
{
	if (agent_was_idle) {
		placements_free_retired();
		sessions_unmap_retired();
	}
	sessions_retire_ended();
	for (struct module *module = modules; module; module = module->next) {
		module_release_ended(module);
		module_retire_released(module);
	}
}

void modules_list_changes(struct agent_request *request)
{
	request->status = AGENT_BUSY;
	if (!try_lock())
		return;
	code_changes_clear(&changes);
	struct code_memory memory;
	struct refusals refusals = { 0 };
	has_lost_track = !code_memory_open(&memory) || !survey_mappings(&memory, false);
	for (struct module *module = modules; module && !has_lost_track; module = module->next)
		list_changes(module, &memory, &refusals);
	code_memory_close(&memory);
	if (!has_lost_track)
		reclaim_memory(request->agent_was_idle);
	request->status = has_lost_track || changes.lacks_memory ? AGENT_CANNOT_READ : AGENT_DONE;
	request->writes = (uintptr_t)changes.writes.data;
	request->write_count = changes.writes.size / sizeof(struct code_write);
	request->moves = (uintptr_t)changes.moves.data;
	request->move_count = changes.moves.size / sizeof(struct code_move);
	request->refused_count = refusals.count;
	request->first_refusal = refusals.first;
	release_and_unlock();
}
