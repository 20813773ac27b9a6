/* The chunks or snapshots of a recording, of which the oldest are deleted to keep within a size. */
#pragma once

#include <stdint.h>

#include "session/folder.h"

struct part_kept {
	char *name;
	uint64_t bytes;
	uint64_t events;
};

/* Set the first members, and zero the rest. */
struct parts {
	const struct folder *top;
	const char *prefix;
	uint64_t max_size; /* or 0 */

	unsigned made;
	struct part_kept *kept;
	size_t count;
	uint64_t bytes;
	uint64_t deleted_events;
};

void parts_destroy(struct parts *parts);

/* The folder must be destroyed after a failure too. */
struct error *parts_begin(struct parts *parts, struct folder *ret);
void parts_end(struct parts *parts, const struct folder *folder, uint64_t bytes, uint64_t events);

/* For so many bytes besides the parts that have ended. */
void parts_make_room(struct parts *parts, uint64_t bytes);
