#include "record/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "ctf/common/packets.h"
#include "record/common/cpus.h"
#include "record/common/probe_table_file.h"
#include "record/user/buffer_reader.h"
#include "record/user/rundir.h"
#include "runtime/shm/rundir_files.h"

/* Stands in for a killed recorder. It publishes nothing, and only reads the buffers that exist. */
struct recovery {
	struct recording recording;
	struct buffer_geometry geometry;
	struct rundir *rundir;
};

/* What the killed recorder had written. */
struct old_trace {
	struct map written; /* the last trailer of each ring */
	uint64_t last_time; /* the latest end time of any packet */
	bool is_found;
};

static const struct rules no_rules;

/* Notes how far a stream file goes, and truncates a partly written packet at its end. */
static void repair_stream(struct old_trace *old_trace, int fd)
{
	struct map *written = &old_trace->written;
	struct ctf_packet packet;
	struct ctf_trailer trailer;
	off_t end = 0;
	for (; packet_read(fd, end, &packet, &trailer); end += (off_t)(packet.packet_size / 8)) {
		struct ctf_trailer *last = map_get(written, trailer.ring);
		if (!last)
			map_put(written, trailer.ring, last = xcalloc(1, sizeof(*last)));
		last->position = MAX(last->position, trailer.position);
		last->lost = MAX(last->lost, trailer.lost);
		old_trace->last_time = MAX(old_trace->last_time, packet.timestamp_end);
	}
	// By now the path may lead to any file, so only what begins like a packet is truncated.
	uint32_t magic = CTF_PACKET_MAGIC, found = magic;
	ssize_t size = pread(fd, &found, sizeof(found), end);
	struct stat info;
	if (size > 0 && found == magic && fstat(fd, &info) == 0 &&
	    info.st_size - end <= SINK_BLOCK_SIZE + PACKET_PADDING_MAX)
		(void)!ftruncate(fd, end);
}

static void repair_trace(void *argument, const char *path)
{
	struct old_trace *old_trace = argument;
	old_trace->is_found = true;
	scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
	for (const char *name; (name = dir_next(listing));) {
		size_t size;
		scoped_fd int fd = rundir_open_file(dirfd(listing), name, O_RDWR, geteuid(), &size);
		// A chunk that has been handed over to another user is complete, and only needs
		// reading.
		if (fd == -EPERM)
			fd = openat(dirfd(listing), name,
				    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (fd >= 0 && strcmp(name, CTF_METADATA_FILE) != 0)
			repair_stream(old_trace, fd);
	}
}

static struct error *enter_run_directory(struct recovery *recovery)
{
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	int run_fd = rundir_open(path, false);
	recovery->recording.doorbell_fd = -1;
	recovery->recording.rules = &no_rules;
	return run_fd < 0 ? error_os(-run_fd, "cannot open the run directory '%s'", path) :
			    rundir_create(&recovery->recording, &recovery->geometry, run_fd,
					  &(struct id_map){ 0 }, &recovery->rundir);
}

static struct error *restore_recording(struct recovery *recovery, const struct manifest *manifest,
				       struct output *output, warning_handler *warn)
{
	struct recording *recording = &recovery->recording;
	// A manifest does not say whether applications wait for room, and a needless wake-up is
	// harmless.
	recording->config =
		(struct recorder_config){ .id = manifest->recorder_id,
					  .overwrites = manifest->delivery == DELIVERY_OVERWRITE,
					  .blocks = true };
	recovery->geometry = manifest->geometry;
	recording->output = output;
	recording->is_snapshot = true;
	recording->channel = manifest->channel;
	recording->contexts = manifest->contexts;
	recording->warn = warn;
	struct error *err =
		timebase_init(&recording->timebase, manifest->clock == RECORD_CLOCK_CYCLES);
	recording->timebase.origin = manifest->origin;
	state_store_init(&recording->state, output, recording->timebase.offset, true);
	return err ? err : enter_run_directory(recovery);
}

static struct error *recover_one(const struct manifest *manifest, struct output *output,
				 struct map *written, warning_handler *warn)
{
	scoped_free struct recovery *recovery = xcalloc(1, sizeof(*recovery));
	struct error *err = restore_recording(recovery, manifest, output, warn);
	if (err)
		return err;
	scoped_text struct text table = { 0 };
	if (probe_table_file_read(manifest->recorder_id, &table))
		recovery->recording.probe_table = (const struct probe_table *)table.data;
	rundir_close(recovery->rundir);
	await_restartable_sequences(&manifest->geometry);
	for (struct buffer_iterator each = { &recovery->rundir, .rundir_count = 1 };
	     buffer_iterator_next(&each);)
		buffer_reader_recover(each.reader, written);
	state_store_complete_part(&recovery->recording.state);
	output_flush(output, 0);
	const struct error *failure = output_failure(output);
	if (failure) {
		// Without an id, rundir_destroy() finds no buffers to remove.
		recovery->recording.config.id = 0;
		err = error_new("in '%s': %s; the buffers are still there", output_path(output),
				failure->message);
	} else {
		rundir_finish(recovery->rundir, true);
		manifest_remove(manifest->recorder_id);
	}
	rundir_destroy(recovery->rundir);
	state_store_destroy(&recovery->recording.state);
	return err;
}

static void restore_pauses(struct output *output, const struct manifest_progress *progress)
{
	for (size_t i = 0; i < MIN(progress->pause_count, MANIFEST_PAUSES); i++)
		output_restore_pause(output, progress->pauses[i].begin, progress->pauses[i].end);
	if (progress->paused_at)
		output_restore_pause(output, progress->paused_at, 0);
}

struct error *recover_buffers(const struct manifest *manifests, size_t count, const char *path,
			      warning_handler *warn, struct recovery_result *ret)
{
	// The old trace is read first, since the new trace may take its path.
	struct old_trace old_trace = { 0 };
	if (*manifests->path && !manifests->is_path_reused)
		trace_directories_visit(manifests->path, repair_trace, &old_trace);
	struct output *output = NULL;
	struct error *err =
		output_create(&(struct output_options){ .path = path,
							.recording_id = manifests->recording_id,
							.continues_at = old_trace.last_time,
							.observer = &manifest_observer },
			      geteuid(), &manifests->contexts, manifests->start,
			      manifests->epoch_offset, &output);
	if (!err)
		restore_pauses(output, &manifests->progress);
	for (size_t i = 0; i < count && !err; i++)
		err = recover_one(&manifests[i], output, &old_trace.written, warn);
	map_destroy(&old_trace.written, free);
	if (!output)
		return err;
	if (*manifests->path && !old_trace.is_found)
		warn(error_new("its trace is no longer in '%s', so that trace is not repaired, and "
			       "the new one may repeat some of its events",
			       manifests->path));
	error_keep_first(&err, output_finish(output, manifests->progress.alive_at));
	*ret = (struct recovery_result){ xstrdup(output_path(output)), output_totals(output),
					 old_trace.is_found,
					 (int64_t)output_last_part(output).end +
						 manifests->epoch_offset };
	output_destroy(output);
	return err;
}

struct error *recovery_discard(const struct manifest *manifests, size_t count)
{
	scoped_free struct recovery *recovery = xcalloc(1, sizeof(*recovery));
	recovery->recording.warn = error_destroy;
	struct error *err = enter_run_directory(recovery);
	if (err)
		return err;
	rundir_close(recovery->rundir);
	for (size_t i = 0; i < count; i++) {
		rundir_remove_buffers(recovery->rundir, manifests[i].recorder_id);
		manifest_remove(manifests[i].recorder_id);
	}
	rundir_destroy(recovery->rundir);
	return NULL;
}
