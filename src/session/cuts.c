/* Where a session's events are cut into chunks and snapshots. */
#include "session/session_state.h"

void session_copy_rings(struct session *session, uint64_t size)
{
	for (size_t i = 0; i < session->venue_count; i++)
		venue_scan(session->venues[i]);
	session_visit_inlets(session, inlet_copy_rings, &size);
	if (session->kernel)
		kernel_inlet_copy_rings(session->kernel, size);
	timebase_advance(&session->recording.timebase);
}

void session_write_copies(struct session *session)
{
	namer_forget(&session->recording.namer);
	session_visit_inlets(session, inlet_write_copies, NULL);
	if (session->kernel)
		kernel_inlet_write_copies(session->kernel);
	namer_complete(&session->recording.namer);
}

void session_take_snapshot(struct session *session)
{
	session_copy_rings(session, UINT64_MAX);
	output_open_part(session->recording.output);
	session_write_copies(session);
}

void session_flush(struct session *session)
{
	session_drain(session, true, true);
	session_visit_inlets(session, inlet_flush, NULL);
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
	if (recording->is_kept)
		session_take_snapshot(session);
	else
		session_drain(session, true, true);
	// After a failure, the last part must have the account.
	if (!recording->is_kept && output_failure(recording->output))
		return NULL;
	recording_close_part(recording);
	char *path = output_failure(recording->output) ?
			     NULL :
			     xstrdup(output_part_path(recording->output));
	if (!recording->is_kept)
		recording_open_part(recording);
	session_tell_of_trouble(session);
	return path;
}
