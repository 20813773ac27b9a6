/*
 * The names of the code addresses in a trace's events, such as those of its stacks. The sidecar
 * file "symbols" has a line for each address:
 *
 *	TIME PID_NS PID[:USER] ADDRESS OFFSET FUNCTION OBJECT BUILD_ID [FUNCTION FILE LINE]...
 *
 * A line applies to its process from TIME on, until a later line names the same address. For the
 * kernel's addresses, TIME, PID_NS and PID are 0. OFFSET counts from the function's start, or is
 * the address within the object if the function is unknown. ADDRESS and OFFSET are hexadecimal, and
 * words are escaped as thread names are. The source locations come innermost first: all but the
 * last are in functions that were inlined. A line with a USER applies only to that user's events.
 */
#pragma once

#include "base/string_map.h"
#include "base/text.h"
#include "ctf/sidecar/thread_names.h"
#include "event/source_location.h"

/* One line of the file: what an address in a process stands for, from `time` on. */
struct code_name {
	uint64_t time;
	uint32_t pid_ns;
	uint32_t pid;
	uint64_t address;
	uint64_t offset;
	const char *function; /* the function's mangled name, or "" */
	const char *object;
	const char *build_id; /* the object's build id in hexadecimal, or "" */
	/* The source locations, with the innermost inlined one first. */
	struct source_location *places;
	size_t place_count;
	/*
	 * The id of the user who reported the name. 0 is root or the kernel, whose names apply to
	 * every user's events.
	 */
	uint32_t user;
	uint64_t boot; /* the machine's boot, as `struct name_scope` identifies it, or 0 for any */
	struct code_name *next_in_chain; /* another name under the same key of `by_address` */
	bool had_ended; /* whether the process had ended at the last code_names_expire() */
};

/* Appends the name of an address as a line of the sidecar file. */
void code_name_format(struct text *out, const struct code_name *name);

/* The names of code addresses, by process and time. A zeroed table is empty. */
struct code_names {
	struct map by_address;
	uint64_t boot;		 /* the `boot` to give to the names that are parsed next */
	struct string_map words; /* holds each string once, until the table is destroyed */
};

/* Adds the names in a sidecar file. A missing file adds none, and malformed lines are skipped. */
void code_names_load(struct code_names *names, const char *path);
/* Adds the names in lines of a sidecar file. It overwrites `lines`, and skips malformed ones. */
void code_names_parse(struct code_names *names, char *lines);
void code_names_destroy(struct code_names *names);
/*
 * Drops the names of the processes that have ended, and that had already ended at the previous
 * call.
 */
void code_names_expire(struct code_names *names, const struct liveness *liveness);

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}

/*
 * Returns the latest name that an address had in a process at or before `time`, or NULL if it had
 * none. A name counts only if it is from the boot in `scope`, and that scope's user or root
 * reported it.
 */
const struct code_name *code_names_find(const struct code_names *names, struct name_scope scope,
					uint32_t pid_ns, uint32_t pid, uint64_t address,
					uint64_t time);
