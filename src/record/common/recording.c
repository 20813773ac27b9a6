#include "record/common/recording.h"

uint32_t recording_class(const struct recording *recording, uid_t uid)
{
	return ctf_writer_class(output_writer(recording->output, uid), &recording->contexts);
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
		output_lose(recording->output, uid, cause, count, recording->counted_at,
			    recording->timebase.now);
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

void ring_usage_add(struct ring_usage *usage, uint64_t used, uint64_t size, uint64_t packet_size,
		    uint64_t discarded)
{
	double share = used > size - packet_size ? 1 : (double)used / (double)size;
	usage->fullest = share > usage->fullest ? share : usage->fullest;
	usage->used += used < size ? used : size;
	usage->discarded += discarded;
	usage->ring_count++;
	usage->busy_count += used > packet_size;
	usage->quiet_used += used > packet_size ? 0 : used;
}
