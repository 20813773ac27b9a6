/* A recording on disk: a CTF trace for each user and for KERNEL_UID, and the side files. */
#pragma once

#include "ctf/code_names.h"
#include "ctf/reader.h"
#include "ctf/threads.h"
#include "ctf/writer.h"

struct totals {
	uint64_t events;
	uint64_t bytes;
	uint64_t lost[LOSS_COUNT];
	uint64_t all_lost;
	uint64_t cut;	     /* recorded, but not whole */
	uint64_t unreadable; /* recorded, with a field that could not be read */
	uint64_t of_state;   /* the events that describe the start */
	uint64_t clamped;    /* recorded with a later time, to keep their stream in order */
	uint64_t unbinned;   /* counted, but in no histogram */
	uint64_t deleted;    /* recorded, in parts that made room for later ones */
	unsigned parts;
};

struct output;

enum output_form {
	OUTPUT_WHOLE,
	OUTPUT_CHUNKS,
	OUTPUT_SNAPSHOTS, /* whose streams may be written to only while a part is open */
	OUTPUT_FED,	  /* to a reader, and to no disk */
};

struct output_options {
	enum output_form form;
	const char *path;  /* NULL for a name made from the time */
	uint64_t max_size; /* or 0 */
	struct reader *reader;
};

/* The first trace is the given user's, so that even a recording with no events can be opened. */
struct error *output_create(const struct output_options *options, uid_t uid,
			    const struct contexts *contexts, uint64_t start, int64_t epoch_offset,
			    struct output **ret);
void output_destroy(struct output *output);
const char *output_path(const struct output *output);

/* A chunk or a snapshot. The first chunk is open from the start. */
void output_open_part(struct output *output);
void output_close_part(struct output *output, uint64_t time);
/* Of the latest. */
const char *output_part_path(const struct output *output);
/* Before each packet: deletes old parts, if need be. Gives whether this one has had its share. */
bool output_make_room(struct output *output);

struct ctf_writer *output_writer(struct output *output, uid_t uid);
/* A name for a new set of streams in a user's trace, to be followed by _N. The caller frees it. */
char *output_name_streams(struct output *output, uid_t uid, bool per_cpu);
/* For losses that have no place in any ring. */
void output_lose(struct output *output, uid_t uid, enum loss cause, uint64_t count, uint64_t time);
void output_count_cut(struct output *output, uint64_t count);
void output_count_unreadable(struct output *output, uint64_t count);
void output_count_unbinned(struct output *output, uint64_t count);
void output_count_state(struct output *output, uint64_t count);
void output_add_name(struct output *output, const struct thread_name *name);
void output_add_code_name(struct output *output, const struct code_name *name);
void output_flush_names(struct output *output);

struct totals output_totals(struct output *output);
/* Why writing has stopped, or NULL. From then on, events are counted as lost. */
const struct error *output_failure(struct output *output);
struct error *output_finish(struct output *output, uint64_t time);
/* Instead, if there was never anything to record: leaves nothing behind. */
void output_discard(struct output *output);
