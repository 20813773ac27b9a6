/* Gives the trace a name for each code address in its events, while the files are still at hand. */
#pragma once

#include "session/output.h"
#include "session/sideband.h"
#include "symbols/object.h"

/* Set the first members, and zero the rest. It reads /proc for what the sideband, if open, has not
 * told. */
struct namer {
	struct output *output;
	struct objects *objects;
	const struct symbol_table *kallsyms;
	int64_t clock_offset; /* of our time namespace */

	struct sideband sideband;
	struct map spaces;  /* by our id of a process */
	struct map aliases; /* those, by a writer of another namespace */
	struct map named;   /* of the kernel's addresses */
	uint32_t pid_ns;
};

void namer_destroy(struct namer *namer);

/* Reads the sideband, and forgets processes that ended long ago. */
void namer_update(struct namer *namer, uint64_t now);

/* Notes what a process has mapped now, in case it ends before its events are drained. */
void namer_look_at(struct namer *namer, uint32_t pid);

/* A return address may lie just past its function's end. */
void namer_name(struct namer *namer, uint64_t writer, uint64_t time, uint64_t address,
		bool is_return_address);
