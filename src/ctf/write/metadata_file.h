/*
 * Keeps the text of one trace's metadata, and passes it to the sink as it grows. A reader always
 * finds whole declarations in the file, even after a kill.
 *
 * Short metadata is replaced whole, which also survives a power cut. Long metadata is appended to,
 * so that a new event type costs the same however many there are.
 */
#pragma once

#include "sink/sink.h"

/* Set the first two members, and zero the rest. */
struct metadata_file {
	struct trace_sink *sink;
	const char *trace; /* the path of the trace within each part */

	struct text beginning;	  /* what comes before the declarations */
	struct text declarations; /* the stream classes and event types */
	size_t written;		  /* how many bytes of `declarations` the sink has */
	bool needs_replacing;	  /* the declarations that it lacks cannot safely be appended */
};

void metadata_file_destroy(struct metadata_file *file);

/* Replaces the text before the declarations, and gives the sink the whole metadata. */
void metadata_file_begin(struct metadata_file *file, const struct text *beginning);
/* Adds a declaration, which the sink gets at the next flush. */
void metadata_file_declare(struct metadata_file *file, const struct text *declaration);
/* Gives the sink the declarations that it lacks. */
void metadata_file_flush(struct metadata_file *file);
