#include "output/output.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/random.h"
#include "base/units.h"
#include "output/part_tracker.h"
#include "output/sidecar_writer.h"
#include "output/trace_clock.h"
#include "sink/file_sink.h"

/* After a failure, the least time between two attempts to make up for it. */
#define RETRY_PERIOD (100 * NS_PER_MS)

struct output {
	struct trace_sink *sink;
	struct file_sink *files; /* the same sink if it writes to a directory, and otherwise NULL */
	enum part_scheme scheme;
	const struct output_observer *observer;
	char *session_name;
	struct trace_writers writers;
	struct sidecar_writer sidecars;
	struct part_tracker part;
	struct output_counters counters;

	uint64_t trimmed_events; /* the events trimmed from all the snapshots */
	uint64_t next_retry;
	/* The writers' count of bytes and the sink's count of failures when the open part began. */
	uint64_t packet_bytes_before;
	uint64_t failed_writes_before;

	struct closed_part last_part;
	struct error *close_failure; /* the first error in closing a part that no caller has had */
	bool is_finished;
	struct totals final_totals;
};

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

static enum part_scheme choose_scheme(const struct output_options *options)
{
	switch (options->form) {
	case OUTPUT_CHUNKS:
		return PARTS_CHUNKS;
	case OUTPUT_ARCHIVED:
		return PARTS_SESSION_CHUNKS;
	case OUTPUT_SNAPSHOTS:
		return options->name ? PARTS_SESSION_SNAPSHOTS : PARTS_SNAPSHOTS;
	default:
		return PARTS_NONE;
	}
}

static struct delivery_status get_status(const struct output *output)
{
	return delivery_status(&output->sink->delivery);
}

static void flush_sink(struct output *output)
{
	sink_flush(output->sink);
}

static void retry_directories(struct output *output)
{
	if (output->files)
		file_sink_retry_directories(output->files);
}

/* Returns NULL unless old parts are deleted to keep to a size. */
static struct size_limit *get_size_limit(const struct output *output)
{
	return output->files ? output->files->size_limit : NULL;
}

static bool takes_snapshots(const struct output *output)
{
	return output->scheme == PARTS_SNAPSHOTS || output->scheme == PARTS_SESSION_SNAPSHOTS;
}

static void limit_snapshots(struct output *output, uint64_t max_size)
{
	if (output->files)
		output->files->max_part_size = max_size;
	output->writers.origin.trim_step = max_size ? MAX(max_size / 64, KIB) : 0;
}

struct error *output_create(const struct output_options *options, uid_t uid,
			    const struct contexts *contexts, uint64_t start, int64_t epoch_offset,
			    struct output **ret)
{
	enum part_scheme scheme = choose_scheme(options);
	struct sink_options sink_options = { scheme, options->path, options->max_size,
					     options->reader,
					     options->observer ? options->observer->on_new_trace :
								 NULL };
	struct trace_sink *sink;
	struct error *err = sink_create(&sink_options, &sink);
	if (err)
		return err;

	struct output *output = xcalloc(1, sizeof(*output));
	*output = (struct output){
		.sink = sink,
		.files = sink_as_files(sink),
		.scheme = scheme,
		.observer = options->observer,
		.session_name = string_copy(options->name),
		.writers = { sink, .origin = { .epoch_offset = epoch_offset,
					       .start = start,
					       .recording_id = options->recording_id,
					       .contexts = *contexts,
					       .is_live = options->is_live } },
		.sidecars = { sink, .repeats_pauses = scheme != PARTS_NONE },
		.part = { .deletes_whole_parts = scheme == PARTS_CHUNKS ||
						 scheme == PARTS_SNAPSHOTS,
			  .begin = MAX(start, options->continues_at) },
	};
	struct ctf_origin *origin = &output->writers.origin;
	if (!origin->recording_id)
		random_fill(&origin->recording_id, sizeof(origin->recording_id));
	describe_origin(origin, output->session_name ? output->session_name : output_path(output));
	output->writers.rewinds = takes_snapshots(output);
	trace_writers_get(&output->writers, uid);
	if (takes_snapshots(output))
		limit_snapshots(output, options->max_size);
	else
		output_open_part(output);

	flush_sink(output);
	const struct error *failure = output_failure(output);
	if (!failure) {
		*ret = output;
		return NULL;
	}
	err = error_new("cannot write to '%s': %s", output_path(output), failure->message);
	output_discard(output);
	output_destroy(output);
	return err;
}

void output_destroy(struct output *output)
{
	if (!output)
		return;
	flush_sink(output);
	trace_writers_destroy(&output->writers);
	sidecar_writer_destroy(&output->sidecars);
	sink_destroy(output->sink);
	error_destroy(output->close_failure);
	free(output->session_name);
	free(output);
}

const char *output_path(const struct output *output)
{
	return output->sink->path ? output->sink->path : "";
}

const struct ctf_origin *output_origin(const struct output *output)
{
	return &output->writers.origin;
}

struct ctf_writer *output_writer(struct output *output, uid_t uid)
{
	return trace_writers_get(&output->writers, uid);
}

char *output_name_streams(struct output *output, uid_t uid, const char *channel, bool per_cpu,
			  bool is_split)
{
	return trace_writers_name_streams(&output->writers, uid, channel, per_cpu, is_split);
}

void output_record_loss(struct output *output, uid_t uid, enum loss cause, uint64_t count,
			uint64_t since, uint64_t until)
{
	trace_writers_record_loss(&output->writers, uid, cause, count, since, until);
}

struct output_counters *output_counters(struct output *output)
{
	return &output->counters;
}

void output_add_borrower(struct output *output, struct stream_borrower *borrower)
{
	borrower->next = output->sink->borrowers;
	output->sink->borrowers = borrower;
}

void output_remove_borrower(struct output *output, struct stream_borrower *borrower)
{
	struct stream_borrower **link = &output->sink->borrowers;
	while (*link != borrower)
		link = &(*link)->next;
	*link = borrower->next;
}

void output_add_thread_name(struct output *output, const struct thread_name *name)
{
	sidecar_writer_add_thread(&output->sidecars, name);
}

void output_add_code_name(struct output *output, const struct code_name *name)
{
	sidecar_writer_add_code(&output->sidecars, name);
}

void output_pause(struct output *output, bool pauses)
{
	uint64_t paused_at = output->sidecars.paused_at;
	// Pauses are noted for later readers and for recovery, and a private sink has neither.
	if (output->sink->ops->is_private || pauses == (paused_at != 0))
		return;
	uint64_t now = trace_clock_read();
	if (pauses) {
		output->observer->on_pause(now, 0);
		sidecar_writer_begin_pause(&output->sidecars, now);
	} else {
		output->observer->on_pause(paused_at, now);
		sidecar_writer_end_pause(&output->sidecars, now);
	}
}

void output_restore_pause(struct output *output, uint64_t begin, uint64_t end)
{
	if (end)
		sidecar_writer_add_pause(&output->sidecars, begin, end);
	else
		sidecar_writer_begin_pause(&output->sidecars, begin);
}

void output_flush_sidecars(struct output *output)
{
	sidecar_writer_flush(&output->sidecars, output->writers.totals.last_event);
}

void output_flush(struct output *output, uint64_t time)
{
	retry_directories(output);
	trace_writers_flush(&output->writers, time);
	output_flush_sidecars(output);
	flush_sink(output);
}

struct totals output_totals(struct output *output)
{
	struct delivery_status status = get_status(output);
	if (output->is_finished) {
		output->final_totals.bytes = status.bytes;
		return output->final_totals;
	}
	const struct ctf_totals *written = &output->writers.totals;
	const struct output_counters *counters = &output->counters;
	struct totals totals = {
		.events = written->events - status.unwritten_events,
		.bytes = status.bytes,
		.truncated = counters->truncated,
		.unreadable = counters->unreadable,
		.stacks = counters->lost_stacks,
		.unnamed = counters->unnamed_threads,
		.state_dump_events = counters->state_dump_events,
		.clamped = written->clamped,
		.unbinned = counters->unbinned,
	};
	if (output->files) {
		struct retention_state retained = retention_state(output->files->retention);
		totals.deleted = output->trimmed_events + retained.deleted_events;
		totals.deleted_for_disk = retained.bytes_when_full != 0;
		totals.parts = output->files->numbered_parts;
		totals.exceeds_limit = output->files->exceeds_limit;
	}
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		totals.lost[loss] = written->lost[loss];
	totals.lost[LOSS_WRITE_FAILED] = status.unwritten_events;
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		totals.lost[loss] += trace_writers_count_waiting(&output->writers, loss);
		totals.all_lost += totals.lost[loss];
	}
	return totals;
}

const struct error *output_failure(struct output *output)
{
	return get_status(output).failure;
}

/* Opening and closing parts */

static void open_part_at(struct output *output, const char *path)
{
	output->part.before = output_totals(output);
	// The losses that have waited for a part count as this one's.
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		output->part.before.lost[loss] -=
			trace_writers_count_waiting(&output->writers, loss);
	output->packet_bytes_before = output->writers.totals.bytes;
	output->failed_writes_before = get_status(output).failed_writes;
	output->sink->ops->begin_part(output->sink, path);
	trace_writers_begin_part(&output->writers);
	sidecar_writer_begin_part(&output->sidecars);
}

void output_open_part(struct output *output)
{
	open_part_at(output, NULL);
}

void output_mark_end(struct output *output)
{
	part_tracker_mark_end(&output->part);
}

void output_mark_kill(struct output *output)
{
	part_tracker_mark_kill(&output->part);
}

static uint64_t find_part_end(const struct output *output, uint64_t time)
{
	return part_tracker_find_end(&output->part, time, output->sidecars.paused_at,
				     output->writers.totals.last_event);
}

/* Has the open part report the blocks that the sink has dropped. */
static void report_unwritten(struct output *output)
{
	flush_sink(output);
	// Readers would not find a report in a trace without metadata, so then the losses wait.
	if (!get_status(output).has_losses ||
	    (output->files && !file_sink_has_metadata(output->files)))
		return;
	struct sink_losses losses = delivery_take_losses(&output->sink->delivery);
	trace_writers_report_unwritten(&output->writers, &losses);
	flush_sink(output);
}

/* Returns false if the open part's file of losses could not be made. */
static bool takes_account(const struct output *output)
{
	return !output->files || output->files->account_fd >= 0;
}

/* Writes all that a part needs to be whole, once its streams have reached the sink. */
static struct error *complete_part(struct output *output, uint64_t end, bool is_continued)
{
	struct totals totals = output_totals(output);
	scoped_text struct text account = { 0 };
	part_tracker_format_account(&output->part, &totals, end, is_continued, &account);
	// The account goes first, since it frees the reserve from which the rest takes its room.
	struct error *err = output->sink->ops->write_account(output->sink, &account);
	report_unwritten(output);
	if (output->files)
		spool_write_backlog(output->files->spool, false);
	return err;
}

static void close_part(struct output *output, uint64_t time, bool is_last)
{
	struct trace_sink *sink = output->sink;
	struct part_tracker *part = &output->part;
	trace_writers_end_part(&output->writers);
	sidecar_writer_end_part(&output->sidecars, output->writers.totals.last_event);
	flush_sink(output);
	delivery_resume(&sink->delivery);
	part->trimmed_events = output->files ? file_sink_fit_part(output->files) : 0;
	output->trimmed_events += part->trimmed_events;
	uint64_t end = find_part_end(output, time);
	if (takes_account(output)) {
		error_keep_first(&output->close_failure, complete_part(output, end, !is_last));
		// A chunk follows the previous one. A snapshot goes back as far as the rings do.
		if (!takes_snapshots(output))
			part->begin = end;
	}
	struct totals totals = output_totals(output);
	error_keep_first(&output->close_failure,
			 sink->ops->end_part(sink, part_tracker_count_events(part, &totals),
					     is_last));
	part_tracker_close(part);
	output->last_part.end = end;
	output->last_part.has_failed = get_status(output).failed_writes !=
				       output->failed_writes_before;
	output->final_totals = output_totals(output);
	output->is_finished = is_last;
}

void output_close_part(struct output *output, uint64_t time)
{
	close_part(output, time, false);
}

struct closed_part output_last_part(const struct output *output)
{
	struct closed_part part = output->last_part;
	part.path = output->files ? output->files->part.path : output_path(output);
	return part;
}

struct error *output_finish(struct output *output, uint64_t time)
{
	retry_directories(output);
	close_part(output, time, true);
	return take_ptr(&output->close_failure);
}

void output_discard(struct output *output)
{
	if (output->files)
		file_sink_discard(output->files);
}

/* Failures and size limits */

static bool is_time_to_retry(struct output *output)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (now < output->next_retry)
		return false;
	output->next_retry = now + RETRY_PERIOD;
	return true;
}

/* Returns the sink's status from before anything was written again. */
static struct delivery_status retry_writes(struct output *output)
{
	retry_directories(output);
	struct delivery_status status = get_status(output);
	bool lacks_reserve = output->files && output->files->lacks_reserve;
	if (!status.is_failing && (status.has_losses || lacks_reserve) &&
	    output->writers.is_in_part && is_time_to_retry(output)) {
		report_unwritten(output);
		if (lacks_reserve)
			file_sink_reserve_account(output->files);
	}
	return status;
}

void output_retry(struct output *output)
{
	retry_writes(output);
}

static uint64_t count_packet_bytes(const struct output *output)
{
	return output->writers.totals.bytes - output->packet_bytes_before;
}

static bool should_end_chunk(struct output *output, const struct delivery_status *status,
			     uint64_t owed_bytes)
{
	const struct size_limit *limit = get_size_limit(output);
	// New files can cure such failures as a file that is too large, or one that was removed.
	bool needs_new_files = status->is_failing && !status->is_disk_full;
	if (!needs_new_files &&
	    !size_limit_chunk_is_full(limit, count_packet_bytes(output), owed_bytes))
		return false;
	flush_sink(output);
	// Names can fill a chunk before its events have filled one block.
	if (!status->is_failing && !size_limit_chunk_has_events(limit))
		output_flush(output, 0);
	if (!size_limit_chunk_has_events(limit))
		return false;
	// On a full disk, a new chunk helps only if that lets this one be deleted.
	struct delivery_status latest = get_status(output);
	return !latest.is_failing || !latest.is_disk_full || size_limit_needs_old_chunk(limit);
}

bool output_should_rotate(struct output *output, uint64_t owed_bytes)
{
	struct delivery_status status = retry_writes(output);
	if (output->scheme != PARTS_CHUNKS)
		return false;
	// The sink is halted if the chunk could not be set up, which a new chunk tries again.
	if (status.is_halted)
		output->part.ends_for_size = is_time_to_retry(output);
	else
		output->part.ends_for_size = output_deletes_chunks(output) &&
					     should_end_chunk(output, &status, owed_bytes);
	return output->part.ends_for_size;
}

bool output_needs_main_thread(const struct output *output)
{
	struct delivery_status status = get_status(output);
	return status.is_failing || status.is_halted || status.has_losses ||
	       (output_deletes_chunks(output) &&
		size_limit_chunk_is_full(get_size_limit(output), count_packet_bytes(output), 0));
}

uint64_t output_flush_chunk(struct output *output)
{
	output_flush(output, 0);
	struct delivery_status status = get_status(output);
	return status.is_failing || status.is_halted ? 0 : output->writers.totals.last_event;
}

bool output_extend_chunk(struct output *output, uint64_t owed_bytes)
{
	bool extends = output_deletes_chunks(output) &&
		       size_limit_extend_chunk(get_size_limit(output), count_packet_bytes(output),
					       owed_bytes);
	output->part.ends_for_size = !extends;
	return extends;
}

bool output_deletes_chunks(const struct output *output)
{
	return output->scheme == PARTS_CHUNKS && get_size_limit(output);
}

uint64_t output_catch_up_room(const struct output *output)
{
	return output_deletes_chunks(output) ? size_limit_capacity(get_size_limit(output)) / 4 :
					       UINT64_MAX;
}

uint64_t output_snapshot_room(struct output *output)
{
	struct size_limit *limit = get_size_limit(output);
	return limit ? size_limit_snapshot_room(limit) : UINT64_MAX;
}

/* Background sessions */

void output_open_snapshot(struct output *output, const char *path, uint64_t max_size)
{
	limit_snapshots(output, max_size);
	open_part_at(output, path);
}

void output_clear_failure(struct output *output)
{
	flush_sink(output);
	delivery_take_losses(&output->sink->delivery);
	delivery_clear_failure(&output->sink->delivery);
}

struct error *output_set_complete(struct output *output, bool is_complete)
{
	if (!takes_account(output))
		return NULL;
	return is_complete ?
		       complete_part(output, find_part_end(output, trace_clock_read()), false) :
		       output->sink->ops->write_account(output->sink, NULL);
}

void output_set_epoch(struct output *output, int64_t epoch_offset)
{
	trace_writers_set_epoch(&output->writers, epoch_offset);
	flush_sink(output);
}

struct error *output_prepare_archive(struct output *output, const char *name)
{
	return output->files ? file_sink_prepare_archive(output->files, name) : NULL;
}

static struct error *move_to_archive(struct output *output)
{
	return output->files ? file_sink_archive(output->files) : NULL;
}

struct error *output_archive_chunk(struct output *output, uint64_t time)
{
	if (output->is_finished)
		return move_to_archive(output);
	output_close_part(output, time);
	// The losses that the chunk had no room to report are kept, and go into the next chunk.
	delivery_clear_failure(&output->sink->delivery);
	struct error *err = move_to_archive(output);
	// The next chunk must not be written over what could not be moved.
	if (err)
		delivery_note_failure(&output->sink->delivery, error_new("%s", err->message), true);
	output_open_part(output);
	error_keep_first(&err, take_ptr(&output->close_failure));
	return err;
}

struct error *output_clear_chunk(struct output *output, uint64_t time)
{
	if (!output->files)
		return error_new("cannot delete what was sent to '%s'", output_path(output));
	output_close_part(output, time);
	output_clear_failure(output);
	directory_empty(&output->files->top);
	output_open_part(output);
	return take_ptr(&output->close_failure);
}

bool output_is_intact(const struct output *output)
{
	return output->scheme != PARTS_SESSION_CHUNKS || !output->files ||
	       directory_is_intact(&output->files->top);
}

struct error *output_renew(struct output *output, uint64_t time)
{
	struct error *err = file_sink_prepare_renewal(output->files);
	if (err)
		return err;
	output_close_part(output, time);
	// What went wrong with the trace that is gone does not concern the new one.
	error_destroy(take_ptr(&output->close_failure));
	output_clear_failure(output);
	file_sink_renew(output->files);
	output_open_part(output);
	return NULL;
}

const char *output_moved_aside(const struct output *output)
{
	return output->files ? output->files->moved_aside : NULL;
}

void output_unlock(const struct output *output)
{
	if (output->files)
		directory_unlock(&output->files->top);
}
