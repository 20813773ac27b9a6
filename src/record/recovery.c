#include "record/recovery.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "ctf/common/packets.h"
#include "record/common/cpus.h"
#include "record/user/buffer_reader.h"
#include "record/user/rundir.h"
#include "runtime/shm/rundir_files.h"

/* A session that posts nothing, and so only adopts what is there. */
struct heir {
	struct recording recording;
	struct venue *venue;
};

/* What the killed recorder had written. */
struct estate {
	struct map written; /* the last trailer of each ring */
	uint64_t last_time; /* of any packet */
	bool is_found;
};

static const struct rules no_rules;

static void mend_stream(struct estate *estate, int fd)
{
	struct map *written = &estate->written;
	struct ctf_packet packet;
	struct ctf_trailer trailer;
	off_t end = 0;
	for (; packet_read(fd, end, &packet, &trailer); end += (off_t)(packet.packet_size / 8)) {
		struct ctf_trailer *last = map_get(written, trailer.ring);
		if (!last)
			map_put(written, trailer.ring, last = xcalloc(1, sizeof(*last)));
		last->position = MAX(last->position, trailer.position);
		last->lost = MAX(last->lost, trailer.lost);
		estate->last_time = MAX(estate->last_time, packet.timestamp_end);
	}
	// By now the path may lead anywhere, so only what begins as a packet does is cut off.
	uint32_t magic = CTF_PACKET_MAGIC, found = magic;
	ssize_t size = pread(fd, &found, sizeof(found), end);
	struct stat info;
	if (size > 0 && found == magic && fstat(fd, &info) == 0 &&
	    info.st_size - end <= SPOOL_BLOCK_SIZE)
		(void)!ftruncate(fd, end);
}

static void mend_trace(void *argument, const char *path)
{
	struct estate *estate = argument;
	estate->is_found = true;
	scoped_dir DIR *listing = folder_open(AT_FDCWD, path);
	for (const char *name; (name = folder_next(listing));) {
		size_t size;
		scoped_fd int fd = rundir_open_file(dirfd(listing), name, O_RDWR, geteuid(), &size);
		// A chunk that was handed over is whole.
		if (fd == -EPERM)
			fd = openat(dirfd(listing), name,
				    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (fd >= 0 && strcmp(name, CTF_METADATA_FILE) != 0)
			mend_stream(estate, fd);
	}
}

static struct error *enter_run_folder(struct heir *heir)
{
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	int run_fd = rundir_open(path, false);
	heir->recording.doorbell_fd = -1;
	heir->recording.rules = &no_rules;
	return run_fd < 0 ?
		       error_os(-run_fd, "cannot open the run folder '%s'", path) :
		       venue_create(&heir->recording, run_fd, &(struct id_map){ 0 }, &heir->venue);
}

static struct error *inherit(struct heir *heir, const struct will *will, struct output *output,
			     warning_handler *warn)
{
	struct recording *recording = &heir->recording;
	// A will does not say whether applications wait for room, and a needless wake-up is
	// harmless.
	recording->config =
		(struct recorder_config){ .id = will->session,
					  .overwrites = will->delivery == POSTED_OVERWRITE,
					  .blocks = true };
	recording->posting.session = will->session;
	recording->posting.geometry = will->geometry;
	recording->posting.delivery = will->delivery;
	recording->output = output;
	recording->is_kept = true;
	recording->channel = will->channel;
	recording->contexts = will->contexts;
	recording->warn = warn;
	struct error *err = timebase_init(&recording->timebase, will->clock == POSTED_COUNTER);
	recording->timebase.origin = will->origin;
	recording->namer =
		(struct namer){ output, .atlas.clock_offset = recording->timebase.offset };
	return err ? err : enter_run_folder(heir);
}

static struct error *recover_one(const struct will *will, struct output *output,
				 struct map *written, warning_handler *warn)
{
	scoped_free struct heir *heir = xcalloc(1, sizeof(*heir));
	struct error *err = inherit(heir, will, output, warn);
	if (err)
		return err;
	venue_close(heir->venue);
	geometry_visit_cpus(&will->geometry);
	venue_visit_inlets(heir->venue, inlet_recover, written);
	namer_complete(&heir->recording.namer);
	output_settle(output, 0);
	const struct error *failure = output_failure(output);
	if (failure) {
		// So that it finds no buffers of its own to remove.
		heir->recording.config.id = heir->recording.posting.session = 0;
		err = error_new("in '%s': %s; the buffers are still there", output_path(output),
				failure->message);
	} else {
		venue_finish(heir->venue, true);
		will_remove(will->session);
	}
	venue_destroy(heir->venue);
	namer_destroy(&heir->recording.namer);
	return err;
}

static void restore_pauses(struct output *output, const struct will_progress *progress)
{
	for (size_t i = 0; i < MIN(progress->pause_count, WILL_PAUSES); i++)
		output_restore_pause(output, progress->pauses[i].begin, progress->pauses[i].end);
	if (progress->paused_at)
		output_restore_pause(output, progress->paused_at, 0);
}

struct error *recover(const struct will *wills, size_t count, const char *path,
		      warning_handler *warn, struct recovered *ret)
{
	// First, since the new trace may be where that one was.
	struct estate estate = { 0 };
	if (*wills->path && !wills->is_path_reused)
		traces_visit(wills->path, mend_trace, &estate);
	struct output *output = NULL;
	struct error *err = output_create(
		&(struct output_options){ .path = path,
					  .recording_id = wills->recording_id,
					  .continues_at = estate.last_time },
		geteuid(), &wills->contexts, wills->start, wills->epoch_offset, &output);
	if (!err)
		restore_pauses(output, &wills->progress);
	for (size_t i = 0; i < count && !err; i++)
		err = recover_one(&wills[i], output, &estate.written, warn);
	map_destroy(&estate.written, free);
	if (!output)
		return err;
	if (*wills->path && !estate.is_found)
		warn(error_new("its trace is no longer in '%s', so that is not mended, and the new "
			       "one may repeat some of its events",
			       wills->path));
	error_keep(&err, output_finish(output, wills->progress.alive_at));
	*ret = (struct recovered){ xstrdup(output_path(output)), output_totals(output),
				   estate.is_found,
				   (int64_t)output_end_time(output) + wills->epoch_offset };
	output_destroy(output);
	return err;
}

struct error *recovery_discard(const struct will *wills, size_t count)
{
	scoped_free struct heir *heir = xcalloc(1, sizeof(*heir));
	heir->recording.warn = error_destroy;
	struct error *err = enter_run_folder(heir);
	if (err)
		return err;
	venue_close(heir->venue);
	for (size_t i = 0; i < count; i++) {
		venue_remove_buffers(heir->venue, wills[i].session);
		will_remove(wills[i].session);
	}
	venue_destroy(heir->venue);
	return NULL;
}
