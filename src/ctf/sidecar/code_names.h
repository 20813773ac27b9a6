/*
 * The names of the code addresses in a trace's events, such as those of its stacks. The sidecar
 * file "symbols" has a line for each address:
 *
 *	TIME PID_NS PID[:USER] ADDRESS OFFSET FUNCTION OBJECT BUILD_ID [FUNCTION FILE LINE]...
 *
 * A line holds in that process from that time on, and a later line may say more. For the kernel's
 * addresses, TIME, PID_NS and PID are 0. OFFSET counts from the function's start, or without a
 * function is the address in the object. ADDRESS and OFFSET are hexadecimal, and words are escaped
 * as thread names are. The source locations come innermost first: all but the last are in functions
 * that were inlined. A line with a USER applies only to that user's events.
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
	const char *function; /* mangled, or "" */
	const char *object;
	const char *build_id;		/* in hexadecimal, or "" */
	struct source_location *places; /* innermost first */
	size_t place_count;
	uint32_t user; /* who reported it; 0 is root or the kernel, whom all traces trust */
	uint64_t boot; /* identifies the boot of its trace, as in `struct name_scope`; or 0 */
	struct code_name *next_in_chain; /* another name under the same key of `by_address` */
	bool had_ended;			 /* its process had ended at the last code_names_expire() */
};

/* Appends the name of an address as a line of the sidecar file. */
void code_name_format(struct text *out, const struct code_name *name);

/* The names of code addresses, by process and time. A zeroed table is empty. */
struct code_names {
	struct map by_address;
	uint64_t boot;		 /* is given to the names that are parsed next */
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

/* Returns the latest name that an address had in a process by a time, or NULL if it had none. */
const struct code_name *code_names_find(const struct code_names *names, struct name_scope scope,
					uint32_t pid_ns, uint32_t pid, uint64_t address,
					uint64_t time);
