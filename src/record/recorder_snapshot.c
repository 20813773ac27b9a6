/* Where a session's events are cut into chunks and snapshots. */
#include "record/recorder_state.h"

#include <sys/param.h>

void recorder_copy_rings(struct recorder *recorder, uint64_t size)
{
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_scan(recorder->rundirs[i]);
	output_mark_end(recorder->recording.output);
	recorder_visit_buffer_readers(recorder, buffer_reader_copy_rings, &size);
	if (recorder->kernel)
		kernel_reader_copy_rings(recorder->kernel, size);
	timebase_advance(&recorder->recording.timebase);
}

void recorder_write_copies(struct recorder *recorder)
{
	if (!recorder->is_stopped)
		state_store_record_ends(&recorder->recording.state);
	state_store_begin_part(&recorder->recording.state);
	recorder_visit_buffer_readers(recorder, buffer_reader_write_copies, NULL);
	if (recorder->kernel)
		kernel_reader_write_copies(recorder->kernel);
	state_store_complete_part(&recorder->recording.state);
}

/* Returns how much of each ring fits a snapshot. */
static uint64_t share_snapshot_room(struct recorder *recorder)
{
	uint64_t room = output_snapshot_room(recorder->recording.output);
	struct ring_usage usage = recorder_measure(recorder);
	if (usage.used <= room)
		return UINT64_MAX;
	// Rings are copied in whole packets, and the newest packet may have hardly any events.
	uint64_t packet = MIN(usage.ring_size / 4, PACKET_SIZE_MAX);
	uint64_t share = room / usage.ring_count;
	// Quiet rings leave the rest of their shares to the busy ones.
	if (usage.busy_count && usage.quiet_used < room)
		share = MAX(share, (room - usage.quiet_used) / usage.busy_count);
	return MAX(share, room > packet ? MIN(room, 2 * packet) : packet);
}

void recorder_take_snapshot(struct recorder *recorder)
{
	recorder_copy_rings(recorder, share_snapshot_room(recorder));
	output_open_part(recorder->recording.output);
	recorder_write_copies(recorder);
}

void recorder_flush(struct recorder *recorder)
{
	recorder_drain(recorder, true, true);
	recorder_visit_buffer_readers(recorder, buffer_reader_flush, NULL);
	if (!recorder->is_stopped)
		state_store_record_ends(&recorder->recording.state);
	if (recorder->kernel && recorder->is_paused)
		kernel_reader_flush(recorder->kernel);
	state_store_complete_part(&recorder->recording.state);
}

void recorder_forget(struct recorder *recorder)
{
	state_store_clear(&recorder->recording.state);
	recorder_visit_buffer_readers(recorder, buffer_reader_forget, NULL);
	if (recorder->kernel)
		kernel_reader_forget(recorder->kernel);
}

char *recorder_rotate_or_snapshot(struct recorder *recorder)
{
	struct recording *recording = &recorder->recording;
	output_mark_end(recording->output);
	if (recording->is_snapshot)
		recorder_take_snapshot(recorder);
	else
		recorder_drain(recorder, true, true);
	recording_close_part(recording);
	char *path = output_part_failed(recording->output) ?
			     NULL :
			     xstrdup(output_part_path(recording->output));
	if (!recording->is_snapshot)
		recording_open_part(recording);
	recorder_tell_of_trouble(recorder);
	return path;
}
