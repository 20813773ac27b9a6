#include "record/common/recording.h"

#include <errno.h>
#include <sys/epoll.h>

struct error *recording_watch(const struct recording *recording, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };
	if (fd < 0 || recording->poll_fd < 0 ||
	    epoll_ctl(recording->poll_fd, EPOLL_CTL_ADD, fd, &event) < 0)
		return error_os(errno, "cannot wait for events");
	return NULL;
}

uint64_t recording_ring_room(const struct recording *recording)
{
	// Rings of the default size take at most a third of the room that they are given.
	return recording->snapshot_share ? 3 * recording->snapshot_share : UINT64_MAX;
}

struct error *recording_check_rings_fit(const struct recording *recording,
					const struct buffer_geometry *geometry)
{
	if (recording->snapshot_share && geometry_total_size(geometry) > recording->snapshot_share)
		return error_usage("a snapshot of these buffers could exceed --max-size; raise "
				   "that, or lower --buffer-size");
	return NULL;
}

uint32_t recording_class(const struct recording *recording, uid_t uid)
{
	return ctf_writer_stream_class(output_writer(recording->output, uid), &recording->contexts);
}

char *recording_name_streams(const struct recording *recording, uid_t uid, bool per_cpu)
{
	return output_name_streams(recording->output, uid, recording->channel, per_cpu,
				   recording->file_limits.size);
}

struct ctf_stream *recording_add_stream(const struct recording *recording, uid_t uid,
					const char *set, uint32_t number, uint32_t cpu)
{
	scoped_free char *name = xasprintf("%s_%u", set, number);
	return ctf_writer_add_stream(output_writer(recording->output, uid), name,
				     recording_class(recording, uid), cpu, recording->file_limits);
}

void recording_lose(const struct recording *recording, uid_t uid, enum loss cause, uint64_t count)
{
	if (count)
		output_record_loss(recording->output, uid, cause, count, recording->counted_at,
				   recording->timebase.now);
}

void recording_report_gap(struct recording *recording, bool *has_warned, struct error *warning)
{
	recording->has_gaps = true;
	if (has_warned && *has_warned)
		error_destroy(warning);
	else
		recording->warn(warning);
	if (has_warned)
		*has_warned = true;
}

void recording_open_part(struct recording *recording)
{
	output_open_part(recording->output);
	state_store_begin_part(&recording->state);
}

void recording_close_part(struct recording *recording)
{
	state_store_complete_part(&recording->state);
	output_close_part(recording->output, recording->timebase.now);
}
