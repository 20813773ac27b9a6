#include "output/output_state.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/random.h"
#include "base/units.h"
#include "ctf/common/format.h"
#include "ctf/read/feed.h"
#include "output/parts.h"
#include "output/trace_clock.h"
#include "sink/directory.h"

#define LOSSES_SET CHANNEL_DEFAULT "-losses"

static void describe_origin(struct ctf_origin *origin, const char *path)
{
	const char *slash = strrchr(path, '/');
	origin->name = slash && slash[1] ? slash + 1 : path;
	gethostname(origin->hostname, sizeof(origin->hostname) - 1);
	memcpy(origin->created, date_format(DATE_WITH_ZONE).text, sizeof(origin->created));
	scoped_free char *boot = file_read_system("/proc/sys/kernel/random/boot_id");
	if (boot && strspn(boot, "0123456789abcdef-") == sizeof(origin->boot_id) - 1)
		memcpy(origin->boot_id, boot, sizeof(origin->boot_id) - 1);
}

static struct user_trace *user_trace(struct output *output, uid_t uid)
{
	for (size_t i = 0; i < output->user_count; i++)
		if (output->users[i].uid == uid)
			return &output->users[i];

	struct user_trace *user = array_push(output->users, output->user_count);
	user->uid = uid;
	user->writer = ctf_writer_create(&output->origin, uid, output->spool, &output->totals);
	user->losses = ctf_writer_add_loss_stream(user->writer, LOSSES_SET "_0", STREAM_LOSSES);
	if (output->directory)
		output_enter_directory(output, user);
	return user;
}

void output_open_part_at(struct output *output, const char *path)
{
	output_begin_totals(output);
	output->bytes_before = output->totals.bytes;
	output->failed_jobs_before = spool_state(output->spool).failed_writes;
	output_create_directories(output, path);
	output_repeat_sides(output);
}

void output_open_part(struct output *output)
{
	output_open_part_at(output, NULL);
}

void output_forgive(struct output *output)
{
	spool_take_losses(output->spool);
	spool_clear_failure(output->spool);
}

static struct error *create_top(struct output *output, const struct output_options *options)
{
	if (options->form == OUTPUT_IN_MEMORY ||
	    (options->form == OUTPUT_SNAPSHOTS && options->name))
		return NULL;
	struct error *err =
		options->form == OUTPUT_ARCHIVED ?
			directory_reuse(&output->top, options->path, &output->moved_aside) :
			directory_create(&output->top, options->path);
	if (!err)
		output->observer->on_new_trace(output->top.path, output->moved_aside);
	return err;
}

struct error *output_create(const struct output_options *options, uid_t uid,
			    const struct contexts *contexts, uint64_t start, int64_t epoch_offset,
			    struct output **ret)
{
	static const char *const prefixes[OUTPUT_IN_MEMORY + 1] = {
		[OUTPUT_CHUNKS] = TRACE_CHUNK_PREFIX, [OUTPUT_SNAPSHOTS] = TRACE_SNAPSHOT_PREFIX
	};
	struct output *output = xcalloc(1, sizeof(*output));
	*output = (struct output){ options->form,
				   options->observer,
				   .top.fd = -1,
				   .name = options->name ? xstrdup(options->name) : NULL,
				   .parts = { &output->top,
					      options->name ? NULL : prefixes[options->form],
					      .max_size = options->max_size,
					      .retention = retention_create(options->max_size) },
				   .part.fd = -1,
				   .origin = { "", .epoch_offset = epoch_offset, .start = start,
					       .contexts = *contexts, .is_live = options->is_live,
					       .in_memory = options->form == OUTPUT_IN_MEMORY },
				   .part_begin = MAX(start, options->continues_at),
				   .losses_fd = -1 };
	output->origin.recording_id = options->recording_id;
	if (!options->recording_id)
		random_fill(&output->origin.recording_id, sizeof(output->origin.recording_id));
	if (options->form == OUTPUT_SNAPSHOTS)
		output_limit_snapshots(output, options->max_size);
	bool in_memory = options->form == OUTPUT_IN_MEMORY;
	struct error *err = create_top(output, options);
	if (!err)
		err = spool_create(in_memory ? reader_feed : NULL, options->reader,
				   output->parts.retention, &output->spool);
	if (!err) {
		describe_origin(&output->origin, output->name ? output->name : output_path(output));
		user_trace(output, uid);
		if (options->form != OUTPUT_SNAPSHOTS)
			output_open_part(output);
		spool_wait(output->spool);
		const struct error *failure = output_failure(output);
		if (failure)
			err = error_new("cannot write to '%s': %s", output_path(output),
					failure->message);
	}
	if (err) {
		output_discard(output);
		output_destroy(output);
		return err;
	}
	*ret = output;
	return NULL;
}

void output_destroy(struct output *output)
{
	if (!output)
		return;
	spool_destroy(output->spool);
	for (size_t i = 0; i < output->user_count; i++) {
		ctf_writer_destroy(output->users[i].writer);
		string_map_destroy(&output->users[i].stream_sets, NULL);
	}
	free(output->name);
	free(output->moved_aside);
	free(output->users);
	text_destroy(&output->threads.lines);
	text_destroy(&output->symbols.lines);
	text_destroy(&output->pauses.lines);
	for (size_t i = 0; i < COUNT_OF(output->pause_lines); i++)
		text_destroy(&output->pause_lines[i]);
	close_indirect(&output->losses_fd);
	error_destroy(output->account_failure);
	retention_destroy(output->parts.retention);
	directory_destroy(&output->part);
	directory_destroy(&output->top);
	free(output);
}

const char *output_path(const struct output *output)
{
	return output->top.path ? output->top.path : "";
}

const struct ctf_origin *output_origin(const struct output *output)
{
	return &output->origin;
}

const char *output_part_path(const struct output *output)
{
	return output->part.path;
}

bool output_part_failed(const struct output *output)
{
	return output->part_failed;
}

struct ctf_writer *output_writer(struct output *output, uid_t uid)
{
	return user_trace(output, uid)->writer;
}

/* The kinds of key in a trace's `stream_sets`. */
enum { KEY_SET_NAME, KEY_SPLIT_SET, KEY_NUMBERED_STEM };

/*
 * Reserves the name of a set of streams, or returns false if their files could clash with those of
 * another set. A set "c" that is split into files, c_CPU_N, clashes with a set "c_0".
 */
static bool claim_set(struct string_map *sets, const char *name, bool is_split)
{
	const char *last = strrchr(name, '_');
	bool is_numbered = last && last[1] && !last[1 + strspn(last + 1, "0123456789")];
	if (string_map_get(sets, tagged_key(name, KEY_SET_NAME)))
		return false;
	if (is_split || is_numbered) {
		struct string_key stem = { name, is_split ? strlen(name) : (size_t)(last - name),
					   is_split ? KEY_NUMBERED_STEM : KEY_SPLIT_SET };
		if (string_map_get(sets, stem))
			return false;
		stem.tag = is_split ? KEY_SPLIT_SET : KEY_NUMBERED_STEM;
		string_map_put(sets, stem, sets);
	}
	string_map_put(sets, tagged_key(name, KEY_SET_NAME), sets);
	return true;
}

char *output_name_streams(struct output *output, uid_t uid, const char *channel, bool per_cpu,
			  bool is_split)
{
	struct string_map *sets = &user_trace(output, uid)->stream_sets;
	claim_set(sets, LOSSES_SET, false);
	claim_set(sets, UNWRITTEN_SET, false);
	for (unsigned copy = !per_cpu;; copy++) {
		char *name = copy ? xasprintf("%s-%u", channel, copy) : xstrdup(channel);
		if (claim_set(sets, name, is_split))
			return name;
		free(name);
	}
}

void output_lose(struct output *output, uid_t uid, enum loss cause, uint64_t count, uint64_t since,
		 uint64_t until)
{
	struct user_trace *user = user_trace(output, uid);
	user->losses->time = MAX(user->losses->time, since);
	if (output->directory)
		ctf_stream_lose(user->losses, cause, count, until);
	else
		user->unplaced[cause] += count;
	ctf_stream_flush(user->losses);
}

const struct error *output_failure(struct output *output)
{
	return spool_state(output->spool).failure;
}

void output_mark_end(struct output *output)
{
	if (!output->marked_end)
		output->marked_end = trace_clock_read();
}

void output_mark_killing(struct output *output)
{
	uint64_t now = trace_clock_read();
	if (!output->killing || now - output->killing > KILLING_LENGTH_NS)
		output->killing = now;
}

/* Returns the time at which the open part ends, if it is closed at `time`. */
static uint64_t find_part_end(const struct output *output, uint64_t time)
{
	// The rings may still hold events of any time after this chunk's last.
	if (output->closes_for_size)
		time = 0;
	if (output->marked_end)
		time = MIN(time, output->marked_end);
	if (output->paused_at)
		time = MIN(time, output->paused_at);
	return MAX(MAX(time, output->totals.last_event), output->part_begin);
}

/* Writes all that a part needs to be whole, once its streams have reached the spool. */
static struct error *complete_part(struct output *output, uint64_t end, bool is_continued)
{
	struct totals totals = output_totals(output);
	struct error *err;
	// This frees the reserve, from which the rest takes its room.
	do
		err = output_write_losses(output, &totals, end, is_continued);
	while (output_frees_room_for(output, err));
	output_write_unwritten(output);
	spool_write_backlog(output->spool, false);
	return err;
}

/* Leaves a chunk or snapshot to the retention, which may delete it from now on. */
static void retire_part(struct output *output)
{
	struct totals totals = output_totals(output);
	if (output->losses_fd < 0)
		parts_abandon(&output->parts, output->directory);
	else
		parts_end(&output->parts, output->directory,
			  output_count_events_in_part(output, &totals));
}

static void close_part(struct output *output, uint64_t time, bool is_last)
{
	for (size_t i = 0; i < output->user_count; i++)
		ctf_writer_end_part(output->users[i].writer);
	output_flush_sides(output);
	spool_resume(output->spool);
	uint64_t end = output->part_end = find_part_end(output, time);
	if (output->losses_fd >= 0) {
		output->trimmed_events = output_trim_snapshot(output);
		output->own.deleted += output->trimmed_events;
		if (output->parts.prefix)
			parts_fit(&output->parts, output->directory);
		error_keep(&output->account_failure, complete_part(output, end, !is_last));
		output->own.exceeds_limit = output->parts.prefix ?
						    !parts_fit(&output->parts, output->directory) :
						    output->snapshot_limit &&
							    directory_measure(output->directory) >
								    output->snapshot_limit;
		// A snapshot reaches back as far as the rings do, while a chunk follows the
		// previous one.
		if (output->form != OUTPUT_SNAPSHOTS)
			output->part_begin = end;
	}
	spool_write_backlog(output->spool, true);
	output->part_failed = spool_state(output->spool).failed_writes !=
			      output->failed_jobs_before;
	if (output->parts.prefix)
		retire_part(output);
	else
		retention_keep_all(output->parts.retention);
	close_indirect(&(int){ take_fd(&output->losses_fd) });
	output->final = output_totals(output);
	output->finished = is_last;
	output->marked_end = output->closes_for_size ? output->marked_end : 0;
	output->closes_for_size = output->lacks_reserve = false;
	output->trimmed_events = 0;
	error_keep(&output->account_failure, directory_hand_over(&output->part));
	if (is_last || output->form != OUTPUT_ARCHIVED)
		error_keep(&output->account_failure, directory_hand_over(&output->top));
	output->directory = NULL;
}

void output_close_part(struct output *output, uint64_t time)
{
	close_part(output, time, false);
}

void output_settle(struct output *output, uint64_t time)
{
	output_retry_directories(output);
	for (size_t i = 0; i < output->user_count; i++)
		ctf_writer_flush_streams(output->users[i].writer, time);
	output_flush_sides(output);
	spool_wait(output->spool);
}

struct error *output_account(struct output *output, bool is_complete)
{
	if (output->losses_fd < 0)
		return NULL;
	if (is_complete)
		return complete_part(output, find_part_end(output, trace_clock_read()), false);
	if (ftruncate(output->losses_fd, 0) == 0)
		output_reserve_account(output);
	return NULL;
}

void output_set_epoch(struct output *output, int64_t epoch_offset)
{
	output->origin.epoch_offset = epoch_offset;
	for (size_t i = 0; i < output->user_count; i++)
		ctf_writer_rewrite_metadata(output->users[i].writer);
	spool_wait(output->spool);
}

struct error *output_finish(struct output *output, uint64_t time)
{
	output_retry_directories(output);
	close_part(output, time, true);
	return take_ptr(&output->account_failure);
}

uint64_t output_end_time(const struct output *output)
{
	return output->part_end;
}

void output_restore_pause(struct output *output, uint64_t begin, uint64_t end)
{
	if (end)
		pause_format(&output->pauses.lines, begin, end);
	else
		output->paused_at = output->pause_written = begin;
}

void output_discard(struct output *output)
{
	if (output->spool)
		spool_wait(output->spool);
	directory_remove(&output->part);
	directory_remove(&output->top);
}

void output_release(const struct output *output)
{
	directory_unlock(&output->top);
}
