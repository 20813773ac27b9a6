/*
 * Keeps the history of each process's code mappings, so that an address in an event can be traced
 * to its file even after the process has unmapped the file or ended. The mappings come from three
 * places: perf's sideband records (sideband.h), in which the kernel reports even the briefest
 * mapping; applications' own reports, which are trusted only for the reporting user's events; and
 * /proc, while a process lives.
 *
 * Times are by the trace's clock. A pid is in the recorder's PID namespace, whereas a writer holds
 * the ids that a thread has in its own namespace.
 */
#pragma once

#include "base/string_map.h"
#include "binary/file_lookup.h"
#include "binary/mapped_files.h"
#include "symbolize/sideband.h"
#include "target/pid_index.h"

/*
 * Takes the place of a user's id as the `reporter` of a mapping or an event that comes from the
 * kernel, and not from an application.
 */
#define REPORTED_BY_KERNEL ((uid_t)-1)

/* One executable mapping of a process, during one interval of time. */
struct region {
	struct mapped_file file;
	struct build_id build_id;
	uid_t reporter; /* the user who reported the mapping, or REPORTED_BY_KERNEL */
	uint64_t seen;	/* a time at which the file was known to be mapped */
	/* When the mapping began and ended; `until` is UINT64_MAX while it lasts. */
	uint64_t since, until;
	struct elf_object *object; /* the opened file, or NULL if that very file is not available */
	uint64_t bias;		/* an address in the process, minus the same address in `object` */
	uid_t owner;		/* for generated code, the user that its process runs as */
	struct held_file *held; /* the descriptor that region_hold() took, or NULL */
	bool is_held;		/* region_hold() has been called */
	bool is_opened;		/* region_open() has been called */
	bool is_missing; /* the file was gone, changed or out of reach when it was to be opened */
	bool is_kept;	 /* the next sweep must keep the region */
	/* The addresses that the symbolizer has named in the open chunk or snapshot. */
	struct map named;
};

/* Set the members up to `command_uid`, and zero the rest. */
struct address_spaces {
	/* How many nanoseconds our CLOCK_MONOTONIC is ahead of the trace's clock. */
	int64_t clock_offset;
	const struct elf_objects *probed; /* the files that were opened to place probes, or NULL */
	/* The user to assume as the `owner` of generated code if its process has ended. */
	uid_t command_uid;

	struct elf_objects objects; /* the files that have been opened for regions */
	struct string_map held_files;
	bool lacks_descriptors; /* a file was not opened, because descriptors were running out */
	struct sideband sideband;
	uint64_t sideband_read_at;
	uint64_t lost_until; /* a time after every record that the sideband has lost, or 0 */
	/* A counter that rises when a region comes or goes, or the names are cleared. */
	uint64_t revision;
	struct map by_pid; /* the address spaces that the sideband and /proc have shown */
	/* The address spaces that applications have reported, by user and process. */
	struct map reported;
	/*
	 * The recorder's pid for each process in another PID namespace, keyed by the process's own
	 * pid and namespace.
	 */
	struct map aliases;
	struct pid_index pid_index; /* finds the processes that `aliases` lacks */
	struct map users;	    /* a small number for each user who has reported mappings */
};

void address_spaces_destroy(struct address_spaces *spaces);

/*
 * Opens the sideband for the processes `pids` and their descendants, or with NULL for all, and
 * reads their present mappings from /proc. `cpu_count` and `poll_fd` are passed to sideband_open().
 */
struct error *address_spaces_follow(struct address_spaces *spaces, const struct number_list *pids,
				    uint32_t cpu_count, int poll_fd);
/* Adds a mapping that an application has logged in a buffer of the user `uid`. */
void address_spaces_add_reported(struct address_spaces *spaces, uid_t uid,
				 const struct mapping_entry *entry);
/* Applies the mappings, execs and forks that the sideband has collected since the last call. */
void address_spaces_read_sideband(struct address_spaces *spaces);

/* Takes a descriptor for each mapped file, since a snapshot may need it after it is deleted. */
void address_spaces_hold_files(struct address_spaces *spaces);
/* Notes which processes have ended. Returns how many processes and regions a sweep could drop. */
size_t address_spaces_find_ended(struct address_spaces *spaces);
/*
 * Makes the next sweep keep what the process of the thread `writer` had mapped between the times
 * `first` and `last`. address_space_at() explains `reporter` and `machine_pid`.
 */
void address_spaces_keep(struct address_spaces *spaces, uint64_t writer, uid_t reporter,
			 uint32_t machine_pid, uint64_t first, uint64_t last);
/*
 * Drops the processes and regions that no event after the time `horizon` can need, unless
 * address_spaces_keep() asked for them. Returns how many ended processes and regions it had to
 * keep.
 */
size_t address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon);
/*
 * Empties the `named` map of every region, so that each address is named again, and raises
 * `revision`.
 */
void address_spaces_clear_names(struct address_spaces *spaces);
/* Adds a key to `objects` for each struct elf_object that a region uses. The key is its address. */
void address_spaces_list_objects(const struct address_spaces *spaces, struct map *objects);

/* One process's mappings at one time. A view is valid until `spaces` is used for anything else. */
struct address_space_view {
	struct address_spaces *spaces;
	uint64_t writer;
	uint64_t time;
	uint32_t pid; /* the recorder's id for the process, or 0 if it could not be found */
	/* The process's mappings from the sideband and /proc, or NULL. */
	struct address_space *observed;
	/* The mappings that the process has reported itself, or NULL. */
	struct address_space *reported;
	/* The region found last, which is tried first; NULL if another region may overlap it. */
	struct region *latest;
	uid_t reporter;
	/* The reporter's number in `spaces->users`, or 0 for the kernel. */
	uint32_t reporter_number;
};

/*
 * Returns a view of the process whose thread `writer` wrote an event at `time`. `reporter` is the
 * user in whose buffer the event was, or REPORTED_BY_KERNEL. `machine_pid` is the process's id in
 * the initial PID namespace, or 0 if that is not known.
 */
struct address_space_view address_space_at(struct address_spaces *spaces, uint64_t writer,
					   uid_t reporter, uint32_t machine_pid, uint64_t time);
/*
 * Returns the region that contains `address`, after trying to open its file, or NULL if there is
 * none. The pointer is valid until the next call.
 */
struct region *address_space_find_region(struct address_space_view *view, uint64_t address);
/* Returns whether the process may have had mappings at the view's time that are not known. */
bool address_space_may_lack_regions(const struct address_space_view *view);

/*
 * Copies to `ret` the name that the process of the thread `writer` had at `time`, or failing that
 * has now. Returns false if neither is known.
 */
bool address_spaces_process_name(struct address_spaces *spaces, uint64_t writer, uint64_t time,
				 char ret[NAME_SIZE]);

/* Returns whether a region is anonymous memory or the like, which holds a JIT compiler's code. */
static inline bool region_is_generated(const struct region *region)
{
	const char *path = region->file.path;
	return !*path || text_has_prefix(path, "//anon") || text_has_prefix(path, "[anon") ||
	       text_has_prefix(path, "/memfd:") || text_has_prefix(path, "/dev/zero") ||
	       strcmp(path, "[heap]") == 0;
}
