/* Turns the records that the kernel's programs wrote into a CTF stream's events. */
#pragma once

#include "kernel/attach/hooks.h"
#include "output/output.h"
#include "record/state/state_store.h"

/* Set the first members, and zero the rest. */
struct kernel_transcoder {
	const struct hooks *hooks;
	struct output *output;
	uint64_t contexts;
	struct state_store *state;
	uint32_t class;

	struct kernel_type *types; /* by their records' */
	struct map marked_types;

	struct text rendered;
};

struct kernel_stream {
	struct ctf_stream *stream;
	uint32_t cpu;
	/* Of the latest record. */
	unsigned part;
	uint64_t writer;
	char name[NAME_SIZE];
};

void kernel_transcoder_destroy(struct kernel_transcoder *transcoder);

/* Fields that the record lacks come from the amendment, which may be the record itself. */
void kernel_transcode(struct kernel_transcoder *transcoder, struct kernel_stream *stream_state,
		      const struct kernel_record *record, const struct kernel_record *late_fields);
