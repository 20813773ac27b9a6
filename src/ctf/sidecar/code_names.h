/*
 * The names of the code addresses in a trace's events. The file has a line for each:
 *
 *	TIME PID_NS PID[:USER] ADDRESS OFFSET FUNCTION OBJECT BUILD_ID [FUNCTION FILE LINE]...
 *
 * It holds from that time on, in that process, and a later line may say more. The kernel's have 0
 * for all three. Without a function, the offset is the address in the object. ADDRESS and OFFSET
 * are hex, and words are escaped. The places in the source are innermost first: all but the last
 * are in functions that were inlined. A line with a USER applies only to that user's events.
 */
#pragma once

#include "base/string_map.h"
#include "base/text.h"
#include "ctf/sidecar/thread_names.h"
#include "event/source_location.h"

struct code_name {
	uint64_t time;
	uint32_t pid_ns;
	uint32_t pid;
	uint64_t address;
	uint64_t offset;
	const char *function; /* mangled, or "" */
	const char *object;
	const char *build_id; /* in hex, or "" */
	struct source_location *places;
	size_t place_count;
	uint32_t user; /* these two are as a thread's name has them */
	uint64_t boot;
	struct code_name *next_in_chain; /* with the same key */
	bool had_ended;			 /* at the last code_names_expire() */
};

void code_name_format(struct text *out, const struct code_name *name);

/* All zeros is empty. */
struct code_names {
	struct map by_address;
	uint64_t boot;		 /* of the names that are added next */
	struct string_map words; /* each string once, for as long as the whole lasts */
};

/* A missing file is empty, and lines that make no sense are left out. */
void code_names_load(struct code_names *names, const char *path);
/* The same from text, which it changes. */
void code_names_parse(struct code_names *names, char *lines);
void code_names_destroy(struct code_names *names);
/* As thread_names_expire(). */
void code_names_expire(struct code_names *names, const struct liveness *liveness);

static inline bool is_kernel_address(uint64_t address)
{
	return (int64_t)address < 0;
}

const struct code_name *code_names_find(const struct code_names *names, struct name_scope scope,
					uint32_t pid_ns, uint32_t pid, uint64_t address,
					uint64_t time);
