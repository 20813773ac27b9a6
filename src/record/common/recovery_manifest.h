/*
 * A recovery manifest is the file that a recorder leaves in the run directory, so that its buffers
 * can be read if it is killed. The recorder holds a lock on the file for as long as it lives, and
 * removes the file when it ends normally. An unlocked manifest therefore marks a killed recorder.
 */
#pragma once

#include <limits.h>

#include "ctf/sidecar/pauses.h"
#include "record/common/recording.h"

/*
 * The buffers of this many killed recording processes are kept. A new recorder removes any older
 * ones.
 */
enum { MANIFESTS_KEPT = 4 };

/* How many of the latest pauses a manifest remembers. */
enum { MANIFEST_PAUSES = 1024 };

/* The part of a manifest that its recorder keeps up to date. Times are by the trace's clock. */
struct manifest_progress {
	uint64_t alive_at;    /* when the recorder last worked, which is at least twice a second */
	uint64_t paused_at;   /* when the pause in progress began, or 0 */
	uint64_t pause_count; /* how many pauses have ended */
	struct pause pauses[MANIFEST_PAUSES]; /* the latest ended pauses, as a circular array */
};

/* The contents of a manifest's file. A process with several recorders writes one for each. */
struct manifest {
	uint32_t version;
	uint32_t pid;
	/* When the process wrote its first manifest, in nanoseconds since 1970. */
	uint64_t began_at;
	uint64_t recorder_id;
	uint64_t recording_id;
	uint64_t start;	      /* when the recorder began, by the trace's clock */
	int64_t epoch_offset; /* what to add to a trace's time to get nanoseconds since 1970 */
	uint32_t clock;	      /* the clock of the timestamps, as an enum record_clock */
	uint32_t delivery;    /* what a full ring does, as an enum delivery_mode */
	/* The recorder's first reading of the cycle counter together with the trace's clock. */
	struct anchor origin;
	struct contexts contexts;
	struct buffer_geometry geometry;
	char name[NAME_MAX + 1]; /* the name of the session, or else of the trace's directory */
	char channel[NAME_MAX + 1];
	char path[PATH_MAX];	 /* the path of the trace, or empty for a flight recorder */
	uint32_t is_path_reused; /* another trace has since taken the place of the one at `path` */
	struct manifest_progress progress;
};

/*
 * Opens the calling user's directory in the run directory, after creating it if `create` is set.
 * Returns an O_PATH descriptor, or a negative errno.
 */
int own_user_dir_open(bool create);

/*
 * Writes and locks the manifest of a recorder. `name` is its session's name, or NULL. Returns a
 * descriptor that must stay open until after manifest_remove(), or -1 on failure.
 */
int manifest_write(const struct recording *recording, const struct recorder_desc *desc,
		   const char *name);
/* Deletes the manifest of the recorder `recorder_id`, if the calling user has one. */
void manifest_remove(uint64_t recorder_id);
/* Returns whether the user's directory at `directory_fd` has a manifest for that recorder. */
bool manifest_exists(int directory_fd, uint64_t recorder_id);

/*
 * Notes in all this process's manifests that the process was alive at `now`. It does nothing if it
 * did so less than 10 ms ago.
 */
void manifests_note_alive(uint64_t now);
/*
 * The callbacks by which an output keeps manifests up to date. One notes each pause in this
 * process's manifests. The other updates a killed recorder's manifest when a new trace takes the
 * path of that recorder's trace, and so moves or replaces it.
 */
extern const struct output_observer manifest_observer;

/* The manifests of killed recorders, grouped by process, with the latest process first. */
struct manifests {
	struct manifest *items;
	size_t count;
};

/* Reads the valid manifests that the calling user's killed recorders have left. */
void manifests_read(struct manifests *ret);
void manifests_destroy(struct manifests *manifests);

/* Returns whether one process wrote both manifests, as a session does for its channels. */
static inline bool manifests_share_process(const struct manifest *a, const struct manifest *b)
{
	return a->began_at == b->began_at && a->pid == b->pid;
}
