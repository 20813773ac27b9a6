#include "runtime/libweft/mappings.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/libweft/attachment.h"
#include "runtime/libweft/register_type.h"
#include "runtime/libweft/scratch.h"
#include "runtime/libweft/thread.h"
#include "runtime/shm/raw_syscalls.h"

enum { FIRST_PAGE = 4096, LINES_SIZE = 32768 };

/*
 * Only so many threads read the memory map at once, since the map of a process with many threads is
 * long. The others go on without waiting, and the recorder has /proc for their stacks meanwhile.
 * There is more than one, so that a thread which is preempted does not hold up the log.
 */
enum { SCANNERS_MAX = 4 };

/*
 * A thread takes one of these while it reads the memory map. Each holds the id of that thread's
 * process, so that a forked child finds them all free. An epoch would not do, since threads that
 * join a recorder together each begin a new one.
 */
static _Atomic uint64_t scanners[SCANNERS_MAX];

/*
 * The reported_* variables describe the last report. `wanted_epoch` is the latest epoch in which a
 * thread needed one, and `began` is the time of this program's first.
 */
static _Atomic uint64_t invalidations, reported_invalidations, reported_epoch, reported_hash,
	wanted_epoch, began;

/* The state of one reading of the memory map. It lies in a scratch buffer. */
struct maps_scan {
	struct mapping_entry entry;
	/* The address and inode of the latest mapping of a file's beginning. */
	uint64_t file_start, file_inode;
	uint64_t hash;
	mapping_visitor *visit; /* the visitor, or NULL if the mappings are only to be hashed */
	void *argument;
	_Alignas(8) char page[FIRST_PAGE];
	char lines[LINES_SIZE];
};

_Static_assert(sizeof(struct maps_scan) <= SCRATCH_SIZE, "a scan must fit");

static void find_build_id(const char *notes, size_t size, size_t align, struct mapping_entry *entry)
{
	for (size_t at = 0; at + sizeof(Elf64_Nhdr) <= size;) {
		Elf64_Nhdr note;
		__builtin_memcpy(&note, notes + at, sizeof(note));
		size_t body = at + align_up(sizeof(note) + note.n_namesz, align);
		at = body + align_up(note.n_descsz, align);
		if (note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof(ELF_NOTE_GNU) ||
		    at > size)
			continue;
		entry->build_id_size = MIN(note.n_descsz, BUILD_ID_MAX);
		for (size_t i = 0; i < entry->build_id_size; i++)
			entry->build_id[i] = notes[body + i];
	}
}

/*
 * Reads a file's build ID from its first page, where linkers put it. The page is read through the
 * kernel, since another thread may unload the file. Returns false if it has no ELF header.
 */
static bool read_build_id(struct maps_scan *scan)
{
	const Elf64_Ehdr *header = (const void *)scan->page;
	if (sys_read_own_memory(scan->page, FIRST_PAGE,
				&(struct iovec){ (void *)scan->file_start, FIRST_PAGE },
				1) != FIRST_PAGE ||
	    !same_bytes(header->e_ident, ELFMAG, SELFMAG) || header->e_phoff % 8 ||
	    header->e_phoff > FIRST_PAGE ||
	    header->e_phnum * sizeof(Elf64_Phdr) > FIRST_PAGE - header->e_phoff)
		return false;
	const Elf64_Phdr *segment = (const void *)(scan->page + header->e_phoff);
	for (const Elf64_Phdr *end = segment + header->e_phnum; segment < end; segment++)
		if (segment->p_type == PT_NOTE && segment->p_offset < FIRST_PAGE)
			find_build_id(scan->page + segment->p_offset,
				      MIN(segment->p_filesz, FIRST_PAGE - segment->p_offset),
				      segment->p_align == 8 ? 8 : 4, &scan->entry);
	return true;
}

/* Reads a number, and advances past the separator after it. */
static uint64_t take_number(const char **at, unsigned base)
{
	uint64_t number = 0;
	for (; **at && **at != ' ' && **at != '-'; ++*at)
		number = number * base + (**at <= '9' ? **at - '0' : **at - 'a' + 10);
	*at += **at != '\0';
	return number;
}

static void take_line(struct maps_scan *scan, const char *line, size_t length)
{
	struct mapping_entry *entry = &scan->entry;
	const char *at = line;
	entry->start = take_number(&at, 16);
	entry->end = take_number(&at, 16);
	if (line + length - at < (ptrdiff_t)sizeof("rwxp "))
		return;
	bool is_code = at[2] == 'x', is_shared = at[3] == 's';
	at += strlen("rwxp ");
	entry->offset = take_number(&at, 16);
	take_number(&at, 16);
	entry->inode = take_number(&at, 10);
	if (!entry->offset && entry->inode) {
		scan->file_start = entry->start;
		scan->file_inode = entry->inode;
	}
	if (is_code)
		scan->hash = hash_bytes(scan->hash, line, length);
	if (!is_code || !scan->visit)
		return;

	while (*at == ' ')
		at++;
	struct code_mapping mapping = { entry, at, .file_start = scan->file_start,
					.file_inode = scan->file_inode, .is_shared = is_shared };
	for (size_t i = 0; i < sizeof(entry->path); i++, at += *at != '\0')
		entry->path[i] = *at;
	entry->build_id_size = 0;
	if (entry->inode && entry->inode == scan->file_inode && read_build_id(scan))
		mapping.header = (const void *)scan->page;
	scan->visit(scan->argument, &mapping);
}

static void log_mapping(void *unused, const struct code_mapping *mapping)
{
	(void)unused;
	attachments_visit(attachment_log_mapping, mapping->entry);
}

static void read_maps(struct maps_scan *scan, mapping_visitor *visit, void *argument)
{
	scan->visit = visit;
	scan->argument = argument;
	scan->hash = HASH_START;
	scan->file_inode = 0;
	scoped_sys_fd int fd = sys_open(AT_FDCWD, "/proc/thread-self/maps", O_RDONLY, 0);
	size_t held = 0;
	for (int count;
	     fd >= 0 && (count = sys_read(fd, scan->lines + held, LINES_SIZE - held)) > 0;) {
		size_t start = 0, end = held + count;
		for (size_t at = held; at < end; at++) {
			if (scan->lines[at] != '\n')
				continue;
			scan->lines[at] = '\0';
			take_line(scan, scan->lines + start, at - start);
			start = at + 1;
		}
		for (held = 0; start < end;)
			scan->lines[held++] = scan->lines[start++];
	}
}

static void report_mappings(void)
{
	int saved = errno;
	uint64_t seen = atomic_load(&invalidations), now = thread_now(RECORD_CLOCK_MONOTONIC);
	atomic_compare_exchange_strong(&began, &(uint64_t){ 0 }, now);
	struct maps_scan *scan = (struct maps_scan *)scratch_take();
	if (scan) {
		scan->entry.writer = this_thread.writer;
		scan->entry.time = now;
		scan->entry.began = atomic_load(&began);
		bool is_known = atomic_load(&reported_epoch) == this_thread.epoch;
		if (is_known)
			read_maps(scan, NULL, NULL);
		if (!is_known || scan->hash != atomic_load(&reported_hash))
			read_maps(scan, log_mapping, NULL);
		// These come last, so that no other thread writes a stack before the log is whole.
		atomic_store(&reported_hash, scan->hash);
		atomic_store(&reported_epoch, this_thread.epoch);
		atomic_store(&reported_invalidations, seen);
		scratch_return((char *)scan);
	}
	errno = saved;
}

void mappings_visit(mapping_visitor *visit, void *argument)
{
	struct maps_scan *scan = (struct maps_scan *)scratch_take();
	if (!scan)
		return;
	read_maps(scan, visit, argument);
	scratch_return((char *)scan);
}

void mappings_invalidate(void)
{
	atomic_fetch_add(&invalidations, 1);
}

static __attribute__((noinline)) void report_unless_others_do(void)
{
	uint64_t writer = this_thread.writer;
	uint64_t process = writer_make(writer_pid(writer), 0, writer_pid_ns(writer));
	if (load_relaxed(&wanted_epoch) < this_thread.epoch)
		store_relaxed(&wanted_epoch, this_thread.epoch);
	for (_Atomic uint64_t *scanner = scanners; scanner < scanners + SCANNERS_MAX; scanner++) {
		uint64_t owner = atomic_load(scanner);
		if (owner != process && atomic_compare_exchange_strong(scanner, &owner, process)) {
			report_mappings();
			atomic_compare_exchange_strong(scanner, &process, 0);
			return;
		}
	}
}

void mappings_report(void)
{
	if (unlikely(load_relaxed(&reported_epoch) != this_thread.epoch ||
		     load_relaxed(&reported_invalidations) != load_relaxed(&invalidations)))
		report_unless_others_do();
}

#ifndef WEFT_AGENT
/*
 * Reports the libraries that were loaded since the last report and have no event of their own. It
 * also does the work of any threads that the exit will interrupt while they read the map. The agent
 * sees each library being loaded, and by the exit it may be forbidden to make system calls.
 */
__attribute__((destructor)) static void report_at_exit(void)
{
	bool has_stacks = load_relaxed(&reported_epoch) == this_thread.epoch ||
			  load_relaxed(&wanted_epoch) == this_thread.epoch;
	if (has_stacks && this_thread.epoch == load_relaxed(load_relaxed(&process_epoch)))
		report_mappings();
}
#endif
