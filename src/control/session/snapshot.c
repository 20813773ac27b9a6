#include "control/session/snapshot.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "control/api/error_code.h"
#include "record/common/timebase.h"

/* The part of a snapshot's size limit that is set aside for its metadata and sidecar files. */
#define SNAPSHOT_OVERHEAD (32 * KIB)

static bool has_rings(const struct channel *channel)
{
	return channel->instance.recorder && !channel->is_map;
}

/* Works out how many bytes of each ring fit in a snapshot of `max_size` bytes. */
static struct error *divide_size_limit(const struct channel_set *channels, uint64_t max_size,
				       uint64_t *ret)
{
	uint64_t rings = 0, packet = 0;
	for (size_t i = 0; i < channels->count; i++) {
		struct ring_usage usage =
			has_rings(channels->items[i]) ?
				recorder_ring_usage(channels->items[i]->instance.recorder) :
				(struct ring_usage){ 0 };
		rings += usage.ring_count;
		packet = MAX(packet, MIN(usage.ring_size / 4, PACKET_SIZE_MAX));
	}
	uint64_t overhead = MIN(SNAPSHOT_OVERHEAD, max_size / 4);
	*ret = UINT64_MAX;
	if (!max_size || !rings)
		return NULL;
	uint64_t share = (max_size - overhead) / rings;
	if (share < packet)
		return error_new("a snapshot of this session needs a --max-size of %s, or smaller "
				 "sub-buffers",
				 size_format(rings * packet + SNAPSHOT_OVERHEAD).text);
	// Rings are copied in whole packets. The output trims what turns out to be too much.
	*ret = share + packet;
	return NULL;
}

struct error *snapshot_record(struct channel_set *channels, const struct snapshot_output *output,
			      unsigned *next_number, char **ret)
{
	if (channels->config->path)
		return control_error(CONTROL_WRONG_MODE,
				     "session '%s' writes all that it records, so it takes no "
				     "snapshots; create one with --snapshot",
				     channels->config->name);
	if (!output->path)
		return control_error(CONTROL_NO_SNAPSHOT_OUTPUT,
				     "session '%s' has no output for snapshots; give a directory, "
				     "or use 'weft snapshot add-output'",
				     channels->config->name);
	if (!channels->output)
		return control_error(CONTROL_NEVER_STARTED, "session '%s' has never been started",
				     channels->config->name);
	uint64_t size;
	struct error *err = divide_size_limit(channels, output->max_size, &size);
	if (err)
		return err;
	scoped_free char *path = NULL;
	do {
		free(path);
		path = xasprintf("%s/%s-%s-%u", output->path,
				 output->name ? output->name : "snapshot",
				 date_format(DATE_IN_NAMES).text, (*next_number)++);
	} while (lstat(path, &(struct stat){ 0 }) == 0);

	for (size_t i = 0; i < channels->count; i++)
		if (has_rings(channels->items[i]))
			recorder_copy_rings(channels->items[i]->instance.recorder, size);
	output_open_snapshot(channels->output, path, output->max_size);
	for (size_t i = 0; i < channels->count; i++)
		if (has_rings(channels->items[i]))
			recorder_write_copies(channels->items[i]->instance.recorder);
	output_close_part(channels->output, trace_clock_read());
	if (output_totals(channels->output).exceeds_limit)
		channels->warn(error_new("the snapshot is larger than --max-size, because its "
					 "metadata and names leave no room for events"));
	if (output_failure(channels->output))
		err = error_new("cannot write the snapshot: %s",
				output_failure(channels->output)->message);
	else
		*ret = take_ptr(&path);
	output_clear_failure(channels->output);
	return err;
}
