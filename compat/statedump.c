/* Keeps a table of the process's loaded files, and emits LTTng's events for its changes. */
#define INSIDE_LIBWEFT_COMPAT
#include "compat/statedump.h"

#include <sys/param.h>

#include "compat/debug_link.h"
#include "compat/libweft_exports.h"
#include "runtime/libweft/mappings.h"
#include "runtime/libweft/startup.h"
#include "runtime/libweft/thread_enter.h"
#include "runtime/shm/raw_syscalls.h"

WEFT_EVENT(lttng_ust_statedump, start);
WEFT_EVENT(lttng_ust_statedump, procname, WEFT_STRING(procname));
WEFT_EVENT(lttng_ust_statedump, bin_info, WEFT_HEX64(baddr), WEFT_U64(memsz), WEFT_STRING(path),
	   WEFT_U8(is_pic), WEFT_U8(has_build_id), WEFT_U8(has_debug_link));
WEFT_EVENT(lttng_ust_statedump, build_id, WEFT_HEX64(baddr), WEFT_ARRAY(U8, build_id));
WEFT_EVENT(lttng_ust_statedump, debug_link, WEFT_HEX64(baddr), WEFT_U32(crc),
	   WEFT_STRING(filename));
WEFT_EVENT(lttng_ust_statedump, end);
WEFT_EVENT(lttng_ust_lib, load, WEFT_HEX64(baddr), WEFT_U64(memsz), WEFT_STRING(path),
	   WEFT_U8(has_build_id), WEFT_U8(has_debug_link));
WEFT_EVENT(lttng_ust_lib, build_id, WEFT_HEX64(baddr), WEFT_ARRAY(U8, build_id));
WEFT_EVENT(lttng_ust_lib, debug_link, WEFT_HEX64(baddr), WEFT_U32(crc), WEFT_STRING(filename));
WEFT_EVENT(lttng_ust_lib, unload, WEFT_HEX64(baddr));

enum { FILES_MAX = 4096, RESCAN_PAUSE_NS = 100000000 };
enum scan_purpose { SCAN_SILENTLY, SCAN_TO_DUMP, SCAN_FOR_CHANGES };

/*
 * The files that the latest scan found. A thread may read an entry while it changes, which at worst
 * causes another scan.
 */
static struct file {
	_Atomic uintptr_t start; /* 0 in a free entry */
	_Atomic uintptr_t end;
	uint64_t inode;
	bool is_seen;
} files[FILES_MAX];
static _Atomic size_t file_count;

/*
 * The id of the process in which a thread is scanning, or 0. After a fork it may be the parent's.
 * No thread waits for a scan.
 */
static _Atomic uint32_t scanner;
static _Atomic uint64_t dumped_epoch, next_rescan;

static void forget(struct file *file, enum scan_purpose purpose)
{
	if (purpose == SCAN_FOR_CHANGES)
		weft_trace(lttng_ust_lib, unload, file->start);
	file->start = file->end = 0;
}

static uint64_t memory_size(const Elf64_Ehdr *header)
{
	const Elf64_Phdr *segment = (const void *)((const char *)header + header->e_phoff);
	uint64_t low = UINT64_MAX, high = 0;
	for (const Elf64_Phdr *end = segment + header->e_phnum; segment < end; segment++) {
		if (segment->p_type == PT_LOAD) {
			low = MIN(low, segment->p_vaddr);
			high = MAX(high, segment->p_vaddr + segment->p_memsz);
		}
	}
	return high - MIN(low, high);
}

static void describe(const struct code_mapping *mapping, uint64_t size, enum scan_purpose purpose)
{
	const struct mapping_entry *entry = mapping->entry;
	uint64_t start = mapping->file_start;
	struct debug_link link;
	debug_link_read(mapping->path, entry->inode, &link);
	bool has_id = entry->build_id_size, has_link = *link.name, dumps = purpose == SCAN_TO_DUMP;
	if (dumps)
		weft_trace(lttng_ust_statedump, bin_info, start, size, mapping->path,
			   mapping->header->e_type == ET_DYN, has_id, has_link);
	else
		weft_trace(lttng_ust_lib, load, start, size, mapping->path, has_id, has_link);
	if (has_id && dumps)
		weft_trace(lttng_ust_statedump, build_id, start, entry->build_id,
			   entry->build_id_size);
	else if (has_id)
		weft_trace(lttng_ust_lib, build_id, start, entry->build_id, entry->build_id_size);
	if (has_link && dumps)
		weft_trace(lttng_ust_statedump, debug_link, start, link.crc, link.name);
	else if (has_link)
		weft_trace(lttng_ust_lib, debug_link, start, link.crc, link.name);
}

static void take_mapping(void *argument, const struct code_mapping *mapping)
{
	enum scan_purpose purpose = *(const enum scan_purpose *)argument;
	uint64_t start = mapping->file_start,
		 size = mapping->header ? memory_size(mapping->header) : 0;
	struct file *slot = NULL;
	bool is_known = false;
	for (struct file *file = files; size && file < files + file_count && !is_known; file++) {
		is_known = file->start == start && file->inode == mapping->entry->inode;
		if (!is_known && file->start < start + size && file->end > start)
			forget(file, purpose);
		slot = is_known || !file->start ? file : slot;
	}
	if (!size || (is_known && slot->is_seen) || (!slot && file_count == FILES_MAX))
		return;
	slot = slot ? slot : &files[file_count++];
	slot->inode = mapping->entry->inode;
	slot->is_seen = true;
	slot->start = start;
	slot->end = start + size;
	if (purpose == SCAN_TO_DUMP || (purpose == SCAN_FOR_CHANGES && !is_known))
		describe(mapping, size, purpose);
}

static void scan_files(enum scan_purpose purpose)
{
	for (struct file *file = files; file < files + file_count; file++)
		file->is_seen = false;
	mappings_visit(take_mapping, &purpose);
	for (struct file *file = files; file < files + file_count; file++)
		if (file->start && !file->is_seen)
			forget(file, purpose);
}

static bool try_begin_scan(void)
{
	uint32_t pid = (uint32_t)syscall(SYS_getpid);
	return atomic_exchange(&scanner, pid) != pid;
}

static bool is_wanted(void)
{
	return weft_enabled(lttng_ust_statedump, bin_info) ||
	       weft_enabled(lttng_ust_statedump, start) ||
	       weft_enabled(lttng_ust_statedump, procname) || weft_enabled(lttng_ust_lib, load);
}

/* Writes the state dump once in each epoch. Returns whether it wrote it. */
static bool dump(void)
{
	// This comes first, since it may join a recorder, which begins an epoch.
	bool has_start = weft_enabled(lttng_ust_statedump, start);
	thread_enter();
	if (atomic_exchange(&dumped_epoch, this_thread.epoch) == this_thread.epoch)
		return false;
	if (has_start)
		weft_trace(lttng_ust_statedump, start);
	weft_trace(lttng_ust_statedump, procname, startup_get()->name);
	scan_files(SCAN_TO_DUMP);
	weft_trace(lttng_ust_statedump, end);
	return true;
}

void statedump_write_if_needed(void)
{
	int saved = errno;
	if (is_wanted() && try_begin_scan()) {
		dump();
		atomic_store(&scanner, 0);
	}
	errno = saved;
}

static void rescan(bool even_if_unwanted)
{
	int saved = errno;
	bool is_selected = is_wanted();
	mappings_invalidate();
	if ((is_selected || even_if_unwanted) && try_begin_scan()) {
		if (!is_selected || !dump())
			scan_files(is_selected ? SCAN_FOR_CHANGES : SCAN_SILENTLY);
		atomic_store(&scanner, 0);
	}
	errno = saved;
}

void statedump_rescan(void)
{
	rescan(file_count > 0);
}

static struct code_range find_range(uintptr_t address)
{
	for (const struct file *file = files; file < files + file_count; file++) {
		struct code_range range = { file->start, file->end };
		if (address >= range.start && address < range.end)
			return range;
	}
	return (struct code_range){ 0 };
}

struct code_range statedump_report_code(const void *code)
{
	if (!thread_is_current())
		statedump_write_if_needed();
	thread_enter();
	struct code_range range = find_range((uintptr_t)code);
	uint64_t now = range.end ? 0 : thread_now(RECORD_CLOCK_MONOTONIC);
	if (!range.end && now >= load_relaxed(&next_rescan)) {
		rescan(true);
		range = find_range((uintptr_t)code);
		// Generated code is in no file, however often we look.
		store_relaxed(&next_rescan, range.end ? 0 : now + RESCAN_PAUSE_NS);
	}
	mappings_report();
	return range;
}
