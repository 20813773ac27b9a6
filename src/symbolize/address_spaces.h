/*
 * Where each process has had its code, and when. It has three sources: the kernel's sideband, which
 * misses nothing; what applications log, which is their own word; and /proc, while a process lives.
 */
#pragma once

#include "base/string_map.h"
#include "binary/file_lookup.h"
#include "symbolize/sideband.h"

#define REPORTED_BY_KERNEL ((uid_t)-1)

struct region {
	struct mapped_file file;
	struct build_id build_id;
	uid_t reporter;
	uint64_t seen; /* when it was known to be mapped */
	uint64_t since, until;
	struct object *object;	/* NULL if that very file cannot be had */
	uint64_t bias;		/* of the process's addresses over the object's */
	uid_t owner;		/* of generated code: the user that its process runs as */
	struct held_file *held; /* or NULL */
	bool is_held;
	bool is_opened;
	bool is_missing;  /* its file was gone, changed or out of reach when it was to be opened */
	bool is_kept;	  /* by the next sweep */
	struct map named; /* these are the namer's */
};

/* Set the first members, and zero the rest. */
struct address_spaces {
	int64_t clock_offset; /* of our time namespace */

	const struct objects *probed; /* files that were open before tracing began, or NULL */
	uid_t command_uid; /* taken to be the user of a process that ended before it was seen */

	struct objects objects;
	struct string_map held_files;
	bool lacks_descriptors; /* a file was not opened, for want of descriptors */
	struct sideband sideband;
	uint64_t sideband_read_at;
	uint64_t lost_until; /* the sideband has lost records, of which none was later; or 0 */
	uint64_t revision;   /* rises whenever a region comes or goes */
	struct map by_pid;   /* by our id of a process */
	struct map reported; /* by a user and a writer */
	struct map aliases;  /* our ids, by a writer of another namespace */
	struct map users;    /* a small number for each user that has told of mappings */
};

void address_spaces_destroy(struct address_spaces *spaces);

/* Opens the sideband for these processes, or with NULL for all, and notes what they have mapped. */
struct error *address_spaces_follow(struct address_spaces *spaces, const struct numbers *pids,
				    uint32_t cpu_count, int poll_fd);
void address_spaces_add_reported(struct address_spaces *spaces, uid_t uid,
				 const struct mapping_entry *entry);

void address_spaces_read_sideband(struct address_spaces *spaces);

/* Holds on to the files that are mapped, since a snapshot may need them after they are deleted. */
void address_spaces_hold_files(struct address_spaces *spaces);
/* Notes which processes have ended. Returns how many processes and regions a sweep could drop. */
size_t address_spaces_find_ended(struct address_spaces *spaces);
/* Has the next sweep keep what a process had mapped while it wrote to a ring. */
void address_spaces_keep(struct address_spaces *spaces, uint64_t writer, uid_t reporter,
			 uint32_t machine_pid, uint64_t first, uint64_t last);
/* Drops what no event after the horizon can need. Returns how much of that it was asked to keep. */
size_t address_spaces_sweep(struct address_spaces *spaces, uint64_t horizon);
void address_spaces_clear_names(struct address_spaces *spaces);
/* Enters the address of each object that a region has. */
void address_spaces_list_objects(const struct address_spaces *spaces, struct map *objects);

/* A process at one time. It holds until the atlas is next used for another. */
struct address_space_view {
	struct address_spaces *spaces;
	uint64_t writer;
	uint64_t time;
	uint32_t pid; /* ours for it, or 0 */
	struct address_space *observed, *reported;
	struct region *latest;
	uid_t reporter;
	uint32_t reporter_number; /* among the users, or 0 for the kernel */
};

/* machine_pid is its id in the initial namespace, or 0. */
struct address_space_view address_space_at(struct address_spaces *spaces, uint64_t writer,
					   uid_t reporter, uint32_t machine_pid, uint64_t time);
/* With its object opened, or NULL. It holds until the next call. */
struct region *address_space_find_region(struct address_space_view *view, uint64_t address);

/* Whether the process may have had code at an address for which the atlas has no region. */
bool address_space_may_lack_regions(const struct address_space_view *view);

/* Gives the name of a writer's process, if that can be had. */
bool address_spaces_process_name(struct address_spaces *spaces, uint64_t writer, uint64_t time,
				 char ret[NAME_SIZE]);

static inline bool region_is_generated(const struct region *region)
{
	const char *path = region->file.path;
	return !*path || text_has_prefix(path, "//anon") || text_has_prefix(path, "[anon") ||
	       text_has_prefix(path, "/memfd:") || text_has_prefix(path, "/dev/zero") ||
	       strcmp(path, "[heap]") == 0;
}
