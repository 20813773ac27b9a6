/* Where a session's events are cut into chunks and snapshots. */
#include "record/recorder_state.h"

#include <sys/param.h>

void session_copy_rings(struct session *session, uint64_t size)
{
	for (size_t i = 0; i < session->venue_count; i++)
		venue_scan(session->venues[i]);
	output_mark_end(session->recording.output);
	session_visit_inlets(session, inlet_copy_rings, &size);
	if (session->kernel)
		kernel_inlet_copy_rings(session->kernel, size);
	timebase_advance(&session->recording.timebase);
}

void session_write_copies(struct session *session)
{
	if (!session->is_stopped)
		session_visit_inlets(session, inlet_note_ended, NULL);
	namer_forget(&session->recording.namer);
	session_visit_inlets(session, inlet_write_copies, NULL);
	if (session->kernel)
		kernel_inlet_write_copies(session->kernel);
	namer_complete(&session->recording.namer);
}

/* Returns how much of each ring fits a snapshot. */
static uint64_t share_snapshot_room(struct session *session)
{
	uint64_t room = output_snapshot_room(session->recording.output);
	struct usage_of_rings usage = session_measure(session);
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

void session_take_snapshot(struct session *session)
{
	session_copy_rings(session, share_snapshot_room(session));
	output_open_part(session->recording.output);
	session_write_copies(session);
}

void session_flush(struct session *session)
{
	session_drain(session, true, true);
	session_visit_inlets(session, inlet_flush, NULL);
	if (!session->is_stopped)
		session_visit_inlets(session, inlet_note_ended, NULL);
	if (session->kernel && session->is_paused)
		kernel_inlet_flush(session->kernel);
	namer_complete(&session->recording.namer);
}

void session_forget(struct session *session)
{
	namer_forget(&session->recording.namer);
	session_visit_inlets(session, inlet_forget, NULL);
	if (session->kernel)
		kernel_inlet_forget(session->kernel);
}

char *session_cut(struct session *session)
{
	struct recording *recording = &session->recording;
	output_mark_end(recording->output);
	if (recording->is_kept)
		session_take_snapshot(session);
	else
		session_drain(session, true, true);
	recording_close_part(recording);
	char *path = output_part_failed(recording->output) ?
			     NULL :
			     xstrdup(output_part_path(recording->output));
	if (!recording->is_kept)
		recording_open_part(recording);
	session_tell_of_trouble(session);
	return path;
}
