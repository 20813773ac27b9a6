/* What output.c and the files output_*.c share. */
#pragma once

#include "base/string_map.h"
#include "output/output.h"
#include "output/parts.h"
#include "sink/directory.h"

#define UNWRITTEN_SET CHANNEL_DEFAULT "-unwritten"

struct user_trace {
	uid_t uid;
	struct ctf_writer *writer;
	bool lacks_directory;
	struct ctf_stream *losses;
	struct string_map stream_sets;
	uint64_t unplaced[LOSS_COUNT]; /* losses, for the next part */
};

struct side_file {
	struct spool_file file;
	struct text lines; /* not yet in the spool */
};

struct output {
	enum output_form form;
	const struct output_observer *observer;
	struct directory top;
	struct parts parts;
	struct directory part;
	struct directory *directory; /* one of those two, while it is open */
	struct totals before;	     /* it was opened */
	uint64_t part_begin;
	uint64_t part_end;     /* of the part that was closed last */
	uint64_t marked_end;   /* see output_mark_end(); or 0 */
	uint64_t killing;      /* see output_mark_killing(); or 0 */
	uint64_t bytes_before; /* of packets, when the part was opened */
	uint64_t failed_jobs_before;
	bool part_failed;	 /* the part that was closed last lacks something */
	bool closes_for_size;	 /* the part is about to be closed for its size */
	bool lacks_reserve;	 /* the disk had no room for it */
	uint64_t snapshot_limit; /* or 0 */
	uint64_t trimmed_events; /* of the part that is being closed */
	uint64_t next_retry;
	struct ctf_stream *unwritten;
	char *name;
	char *moved_aside;
	struct error *account_failure;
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

/* Creates a new part's directories, at a path if one is given, and begins its traces there. */
void output_create_directories(struct output *output, const char *path);
/* Begins a user's trace in the open part. */
void output_enter_directory(struct output *output, struct user_trace *user);
/* Tries again to create the directories that the open part lacks. */
void output_retry_directories(struct output *output);
/* Returns true, and destroys the error, if the disk was full and an old piece has made room. */
bool output_frees_room_for(struct output *output, struct error *err);

/* Notes the totals from which a new part counts. */
void output_begin_totals(struct output *output);
/* Returns how many events the open part has on the disk. */
uint64_t output_count_events_in_part(const struct output *output, const struct totals *now);
/* Writes the account of the part that is ending, and whether the recording goes on after it. */
struct error *output_write_losses(struct output *output, const struct totals *now, uint64_t end,
				  bool is_continued);

/* For a new part. */
void output_repeat_sides(struct output *output);
/* Says in the trace what a failure has kept out of it. */
void output_write_unwritten(struct output *output);
/* Sets aside room on the disk for that account, in the empty file of losses. */
void output_reserve_account(struct output *output);
/* Brings a snapshot that is all on the disk within its limit. Returns the events that it removed.
 */
uint64_t output_trim_snapshot(struct output *output);
