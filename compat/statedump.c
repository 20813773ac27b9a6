#define COMPAT_CORE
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

enum { FILES_MAX = 4096, SURVEY_PAUSE_NS = 100000000 };
enum purpose { TO_KNOW, TO_DUMP, TO_COMPARE };

/* Those of the latest survey. Readers may meet them changing, and then only look again. */
static struct file {
	_Atomic uintptr_t start; /* 0 where free */
	_Atomic uintptr_t end;
	uint64_t inode;
	bool is_seen;
} files[FILES_MAX];
static _Atomic size_t file_count;

/* The process that is surveying, which after a fork may be another. Nobody waits for it. */
static _Atomic uint32_t surveyor;
static _Atomic uint64_t dumped_epoch, next_notice;

static void forget(struct file *file, enum purpose purpose)
{
	if (purpose == TO_COMPARE)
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

static void describe(const struct code_mapping *mapping, uint64_t size, enum purpose purpose)
{
	const struct mapping_entry *entry = mapping->entry;
	uint64_t start = mapping->file_start;
	struct debug_link link;
	debug_link_read(mapping->path, entry->inode, &link);
	bool has_id = entry->build_id_size, has_link = *link.name, dumps = purpose == TO_DUMP;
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
	enum purpose purpose = *(const enum purpose *)argument;
	uint64_t start = mapping->file_start,
		 size = mapping->header ? memory_size(mapping->header) : 0;
	struct file *place = NULL;
	bool is_known = false;
	for (struct file *file = files; size && file < files + file_count && !is_known; file++) {
		is_known = file->start == start && file->inode == mapping->entry->inode;
		if (!is_known && file->start < start + size && file->end > start)
			forget(file, purpose);
		place = is_known || !file->start ? file : place;
	}
	if (!size || (is_known && place->is_seen) || (!place && file_count == FILES_MAX))
		return;
	place = place ? place : &files[file_count++];
	place->inode = mapping->entry->inode;
	place->is_seen = true;
	place->start = start;
	place->end = start + size;
	if (purpose == TO_DUMP || (purpose == TO_COMPARE && !is_known))
		describe(mapping, size, purpose);
}

static void survey(enum purpose purpose)
{
	for (struct file *file = files; file < files + file_count; file++)
		file->is_seen = false;
	mappings_visit(take_mapping, &purpose);
	for (struct file *file = files; file < files + file_count; file++)
		if (file->start && !file->is_seen)
			forget(file, purpose);
}

static bool survey_begin(void)
{
	uint32_t pid = (uint32_t)syscall(SYS_getpid);
	return atomic_exchange(&surveyor, pid) != pid;
}

static bool is_wanted(void)
{
	return weft_enabled(lttng_ust_statedump, bin_info) ||
	       weft_enabled(lttng_ust_statedump, start) ||
	       weft_enabled(lttng_ust_statedump, procname) || weft_enabled(lttng_ust_lib, load);
}

/* Gives whether it wrote the state. */
static bool dump(void)
{
	// First, since joining a session begins an epoch.
	bool has_start = weft_enabled(lttng_ust_statedump, start);
	thread_enter();
	if (atomic_exchange(&dumped_epoch, this_thread.epoch) == this_thread.epoch)
		return false;
	if (has_start)
		weft_trace(lttng_ust_statedump, start);
	weft_trace(lttng_ust_statedump, procname, startup_get()->name);
	survey(TO_DUMP);
	weft_trace(lttng_ust_statedump, end);
	return true;
}

void statedump_offer(void)
{
	int saved = errno;
	if (is_wanted() && survey_begin()) {
		dump();
		atomic_store(&surveyor, 0);
	}
	errno = saved;
}

static void look_again(bool even_if_unwanted)
{
	int saved = errno;
	bool has_readers = is_wanted();
	mappings_invalidate();
	if ((has_readers || even_if_unwanted) && survey_begin()) {
		if (!has_readers || !dump())
			survey(has_readers ? TO_COMPARE : TO_KNOW);
		atomic_store(&surveyor, 0);
	}
	errno = saved;
}

void statedump_survey(void)
{
	look_again(file_count > 0);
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

struct code_range statedump_notice(const void *code)
{
	if (!thread_is_current())
		statedump_offer();
	thread_enter();
	struct code_range range = find_range((uintptr_t)code);
	uint64_t now = range.end ? 0 : thread_now(RECORD_CLOCK_MONOTONIC);
	if (!range.end && now >= load_relaxed(&next_notice)) {
		look_again(true);
		range = find_range((uintptr_t)code);
		// Generated code is in no file, however often we look.
		store_relaxed(&next_notice, range.end ? 0 : now + SURVEY_PAUSE_NS);
	}
	mappings_report();
	return range;
}
