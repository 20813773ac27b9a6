/*
 * What a recorder leaves in its run folder, so that its buffers can be read if it is killed. It
 * holds a lock on the file for as long as it lives.
 */
#pragma once

#include <limits.h>

#include "ctf/sidecar/pauses.h"
#include "record/common/recording.h"

/* Of so many killed recorders, the buffers are kept. */
enum { WILLS_KEPT = 4 };

enum { WILL_PAUSES = 1024 };

/* The part of a will that its recorder keeps up to date. Its times are by the trace's clock. */
struct will_progress {
	uint64_t alive_at;    /* when the recorder last worked, which is at least twice a second */
	uint64_t paused_at;   /* when the pause in progress began, or 0 */
	uint64_t pause_count; /* of the pauses that have ended */
	struct pause pauses[WILL_PAUSES]; /* the latest of those, as a ring */
};

struct will {
	uint32_t version;
	uint32_t pid;
	uint64_t recorder; /* when that wrote its first will */
	uint64_t session;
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
	struct will_progress progress;
};

/* This user's own folder in the run folder, as an O_PATH descriptor, or a negative errno. */
int own_folder_open(bool create);

/* name may be NULL. Returns the descriptor to keep open until after will_remove(), or -1. */
int will_write(const struct recording *recording, const char *name);
void will_remove(uint64_t session);
bool will_exists(int folder_fd, uint64_t session);

/* These two update every will that this process holds. A pause in progress has an `end` of 0. */
void wills_note_alive(uint64_t now);
void wills_note_pause(uint64_t begin, uint64_t end);

/* Those of killed recorders, with each one's together and the latest first. */
struct wills {
	struct will *items;
	size_t count;
};

void wills_read(struct wills *ret);
void wills_destroy(struct wills *wills);
/* A new trace begins at a path. Notes where theirs that was there has moved, which may be NULL. */
void wills_vacate(const char *path, const char *moved);

static inline bool wills_share_recorder(const struct will *a, const struct will *b)
{
	return a->recorder == b->recorder && a->pid == b->pid;
}
