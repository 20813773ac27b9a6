/* Keeps an output within its size limit, and accounts for what a full disk kept out of it. */
#include "output/output_state.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/units.h"
#include "ctf/write/trim.h"

/* The file of losses holds this much until the end, to make room for the account of a full disk. */
#define RESERVE_SIZE (32 * KIB)
/* What the file of losses and the stream of unwritten events take in the end. */
#define ACCOUNT_SIZE (8 * KIB)
/* How often an output that has failed tries what it owes, at most. */
#define RETRY_PERIOD (100 * NS_PER_MS)

void output_reserve_account(struct output *output)
{
	int code;
	do
		code = fallocate(output->losses_fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_SIZE) ? errno :
											    0;
	while (is_disk_full(code) &&
	       retention_free_disk(output->parts.retention, output->losses_fd, 0));
	// Without the reserve we can still record, so a failure is no error.
	output->lacks_reserve = is_disk_full(code);
}

void output_write_unwritten(struct output *output)
{
	spool_wait(output->spool);
	if (!spool_state(output->spool).has_losses || !output->directory)
		return;
	// Readers would not find an account that has no metadata, so it waits for a later part.
	struct ctf_writer *writer = output->users[0].writer;
	if (!ctf_writer_has_metadata(writer))
		spool_write_backlog(output->spool, false);
	if (!ctf_writer_has_metadata(writer))
		return;
	if (!output->unwritten)
		output->unwritten =
			ctf_writer_add_loss_stream(writer, UNWRITTEN_SET "_0", STREAM_UNWRITTEN);
	struct ctf_stream *stream = output->unwritten;
	struct spool_losses losses = spool_take_losses(output->spool);
	// The stream's first packet may be later than the loss only if nobody has seen that packet.
	stream->time = stream->has_packet ? MAX(stream->time, losses.since) : losses.since;
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		enum loss cause = (LOSS_WRITE_FAILED + loss) % LOSS_COUNT;
		if (losses.counts[cause])
			ctf_stream_lose(stream, cause, losses.counts[cause], losses.until);
	}
	ctf_stream_flush(stream);
	spool_wait(output->spool);
}

static bool is_time_to_retry(struct output *output)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (now < output->next_retry)
		return false;
	output->next_retry = now + RETRY_PERIOD;
	return true;
}

static bool should_end_chunk(struct output *output, const struct spool_state *state,
			     uint64_t owed_bytes)
{
	// New files can cure such failures as a file that is too large, or one that was removed.
	bool needs_new_files = state->is_failing && !state->is_disk_full;
	if (!needs_new_files &&
	    !parts_chunk_is_full(&output->parts, output->totals.bytes - output->bytes_before,
				 owed_bytes))
		return false;
	spool_wait(output->spool);
	struct retention *retention = output->parts.retention;
	// Names can fill a chunk before its events have filled one block.
	if (!state->is_failing && !retention_state(retention).open_events)
		output_settle(output, 0);
	if (!retention_state(retention).open_events)
		return false;
	// On a full disk, a new chunk helps only if that lets this one be deleted.
	struct spool_state latest = spool_state(output->spool);
	return !latest.is_failing || !latest.is_disk_full || retention_needs_piece(retention);
}

/* Returns the spool's state from before the retries. */
static struct spool_state retry_owed(struct output *output)
{
	output_retry_directories(output);
	struct spool_state state = spool_state(output->spool);
	if (!state.is_failing && (state.has_losses || output->lacks_reserve) && output->directory &&
	    is_time_to_retry(output)) {
		output_write_unwritten(output);
		if (output->lacks_reserve)
			output_reserve_account(output);
	}
	return state;
}

void output_retry(struct output *output)
{
	retry_owed(output);
}

bool output_make_room(struct output *output, uint64_t owed_bytes)
{
	struct spool_state state = retry_owed(output);
	if (output->form != OUTPUT_CHUNKS)
		return false;
	// The spool is halted if a directory could not be made, which a new chunk tries again.
	output->closes_for_size = state.is_halted ?
					  is_time_to_retry(output) :
					  output->parts.max_size &&
						  should_end_chunk(output, &state, owed_bytes);
	return output->closes_for_size;
}

uint64_t output_flush_chunk(struct output *output)
{
	output_settle(output, 0);
	struct spool_state state = spool_state(output->spool);
	return state.is_failing || state.is_halted ? 0 : output->totals.last_event;
}

bool output_extend_chunk(struct output *output, uint64_t owed_bytes)
{
	uint64_t packet_bytes = output->totals.bytes - output->bytes_before;
	output->closes_for_size = !output_deletes_chunks(output) ||
				  !parts_extend_chunk(&output->parts, packet_bytes, owed_bytes);
	return !output->closes_for_size;
}

bool output_deletes_chunks(const struct output *output)
{
	return output->form == OUTPUT_CHUNKS && output->parts.max_size;
}

uint64_t output_catch_up_room(const struct output *output)
{
	return output_deletes_chunks(output) ? parts_capacity(&output->parts) / 4 : UINT64_MAX;
}

uint64_t output_snapshot_room(struct output *output)
{
	uint64_t capacity = parts_measure_capacity(&output->parts);
	// A snapshot can be trimmed to the limit afterwards, but it must fit the disk as it is
	// written.
	return capacity < output->parts.max_size ? capacity / 4 * 3 : capacity;
}

void output_limit_snapshots(struct output *output, uint64_t max_size)
{
	output->snapshot_limit = max_size;
	output->origin.trim_step = max_size ? MAX(max_size / 64, KIB) : 0;
}

uint64_t output_trim_snapshot(struct output *output)
{
	uint64_t limit = output->snapshot_limit;
	if (!limit || output->losses_fd < 0 || ftruncate(output->losses_fd, 0) < 0)
		return 0;
	scoped_free struct ctf_stream **streams = NULL;
	size_t count = 0;
	uint64_t event_bytes = 0;
	for (size_t i = 0; i < output->user_count; i++) {
		size_t own_count;
		struct ctf_stream *const *own =
			ctf_writer_streams(output->users[i].writer, &own_count);
		for (size_t j = 0; j < own_count; j++) {
			*array_push(streams, count) = own[j];
			event_bytes += own[j]->listed_count ? own[j]->file.size : 0;
		}
	}
	uint64_t extra = ACCOUNT_SIZE + (output->parts.prefix ? parts_overhead(&output->parts) : 0);
	uint64_t size = directory_measure(output->directory) + extra, events = 0;
	// If metadata and names alone exceed the limit, removing all the events would help nobody.
	if (size > limit && size - limit >= event_bytes)
		return event_bytes > limit / 2 ?
			       streams_trim(streams, count, event_bytes - limit / 2) :
			       0;
	for (uint64_t removed;
	     size > limit && (removed = streams_trim(streams, count, size - limit));) {
		events += removed;
		size = directory_measure(output->directory) + extra;
	}
	return events;
}
