/*
 * What a recorder leaves in its run directory, so that its buffers can be read if it is killed. It
 * holds a lock on the file for as long as it lives.
 */
#pragma once

#include <limits.h>

#include "ctf/sidecar/pauses.h"
#include "record/common/recording.h"

/* Of so many killed recorders, the buffers are kept. */
enum { MANIFESTS_KEPT = 4 };

enum { MANIFEST_PAUSES = 1024 };

/* The part of a will that its recorder keeps up to date. Its times are by the trace's clock. */
struct manifest_progress {
	uint64_t alive_at;    /* when the recorder last worked, which is at least twice a second */
	uint64_t paused_at;   /* when the pause in progress began, or 0 */
	uint64_t pause_count; /* of the pauses that have ended */
	struct pause pauses[MANIFEST_PAUSES]; /* the latest of those, as a ring */
};

struct manifest {
	uint32_t version;
	uint32_t pid;
	uint64_t began_at; /* when that wrote its first will */
	uint64_t recorder_id;
	uint64_t recording_id;
	uint64_t start;
	int64_t epoch_offset;
	uint32_t clock;
	uint32_t delivery;
	struct anchor origin;
	struct contexts contexts;
	struct geometry geometry;
	char name[NAME_MAX + 1];
	char channel[NAME_MAX + 1];
	char path[PATH_MAX];	 /* of its trace, or empty */
	uint32_t is_path_reused; /* for another trace, so its own is not there */
	struct manifest_progress progress;
};

/* This user's own directory in the run directory, as an O_PATH descriptor, or a negative errno. */
int own_directory_open(bool create);

/* name may be NULL. Returns the descriptor to keep open until after manifest_remove(), or -1. */
int manifest_write(const struct recording *recording, const struct recorder_desc *desc,
		   const char *name);
void manifest_remove(uint64_t recorder_id);
bool manifest_exists(int directory_fd, uint64_t recorder_id);

/* Updates every manifest that this process holds. */
void manifests_note_alive(uint64_t now);
/* Notes pauses in this process's manifests, and moved traces in those of killed recorders. */
extern const struct output_observer manifest_observer;

/* Those of killed recorders, with each one's together and the latest first. */
struct manifests {
	struct manifest *items;
	size_t count;
};

void manifests_read(struct manifests *ret);
void manifests_destroy(struct manifests *manifests);

static inline bool manifests_share_recorder(const struct manifest *a, const struct manifest *b)
{
	return a->began_at == b->began_at && a->pid == b->pid;
}
