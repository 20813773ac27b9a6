/* What output.c, output_sides.c and output_archives.c share. */
#pragma once

#include "base/map.h"
#include "session/folder.h"
#include "session/output.h"
#include "session/parts.h"

struct user_trace {
	uid_t uid;
	struct ctf_writer *writer;
	struct ctf_stream *losses;
	struct map stream_sets;	       /* by the hashes of their names */
	uint64_t unplaced[LOSS_COUNT]; /* losses, for the next part */
};

struct side_file {
	struct spool_file file;
	struct text lines; /* not yet in the spool */
};

struct output {
	enum output_form form;
	struct folder top;
	struct parts parts;
	struct folder part;
	struct folder *folder; /* one of those two, while it is open */
	struct totals before;  /* it was opened */
	uint64_t deleted_before;
	uint64_t streams_settled;
	struct ctf_stream *unwritten;
	uint64_t unwritten_told[LOSS_COUNT];
	char *name;
	char *moved_aside;
	uint64_t given_before;
	struct error *account_failure;
	/* Each part names the threads again: the first ones, which tend to last, and the latest. */
	struct text thread_lines[3];
	struct spool *spool;
	struct ctf_origin origin;
	struct ctf_totals totals;
	struct totals own; /* those that no stream counts */
	struct user_trace *users;
	size_t user_count;
	struct side_file threads;
	struct side_file symbols;
	struct side_file pauses;
	struct text pause_lines[2]; /* the latest, for each part */
	uint64_t paused_at;	    /* or 0 */
	uint64_t pause_written;	    /* up to this time */
	int losses_fd;
	bool finished;
	struct totals final;
};

/* For a new part. */
void output_repeat_sides(struct output *output);
/* Says in the trace what a failure has kept out of it. */
void output_write_unwritten(struct output *output, uint64_t time);
