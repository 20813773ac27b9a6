#include "sink/retention.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/memory.h"
#include "base/units.h"

/* How many levels of directories a piece has at most, as in CHUNK/ust/uid/UID/64-bit. */
enum { DEPTH_MAX = 5 };

#define FIRST_TRIAL_PERIOD (10 * NS_PER_S)

struct piece {
	int dir_fd;
	char *name;
	uint64_t bytes;
	uint64_t events;
};

struct retention {
	pthread_mutex_t lock;
	uint64_t max_size;
	struct piece *pieces; /* the oldest first */
	size_t count;
	uint64_t piece_bytes;
	uint64_t piece_events;
	uint64_t open_bytes;
	uint64_t open_events;
	uint64_t deleted_events;
	uint64_t bytes_when_full;
	uint64_t room_when_full;
	uint64_t failures;
	uint64_t peak_when_full;  /* the most that the recording has held on a full disk */
	uint64_t bytes_to_regain; /* the size that shows that the latest deletion was of use */
	uint64_t deleted_at;
	uint64_t trial_period; /* the nanoseconds between deletions that seem to be of no use */
};

struct retention *retention_create(uint64_t max_size)
{
	struct retention *retention = xcalloc(1, sizeof(*retention));
	pthread_mutex_init(&retention->lock, NULL);
	retention->max_size = max_size;
	retention->trial_period = FIRST_TRIAL_PERIOD;
	return retention;
}

void retention_destroy(struct retention *retention)
{
	retention_keep_all(retention);
	free(retention->pieces);
	free(retention);
}

bool retention_has_limit(const struct retention *retention)
{
	return retention->max_size;
}

static uint64_t total_bytes(const struct retention *retention)
{
	return retention->piece_bytes + retention->open_bytes;
}

struct retention_state retention_state(struct retention *retention)
{
	pthread_mutex_lock(&retention->lock);
	struct retention_state state = { total_bytes(retention),     retention->open_bytes,
					 retention->open_events,     retention->deleted_events,
					 retention->bytes_when_full, retention->room_when_full,
					 retention->failures };
	pthread_mutex_unlock(&retention->lock);
	return state;
}

void retention_note_write(struct retention *retention, int64_t bytes, uint64_t events)
{
	pthread_mutex_lock(&retention->lock);
	retention->open_bytes = MAX((int64_t)retention->open_bytes + bytes, 0);
	retention->open_events += events;
	pthread_mutex_unlock(&retention->lock);
}

void retention_set_open_bytes(struct retention *retention, uint64_t bytes)
{
	pthread_mutex_lock(&retention->lock);
	retention->open_bytes = bytes;
	pthread_mutex_unlock(&retention->lock);
}

void retention_add(struct retention *retention, int dir_fd, const char *name, uint64_t bytes,
		   uint64_t events)
{
	pthread_mutex_lock(&retention->lock);
	*array_push(retention->pieces, retention->count) =
		(struct piece){ dir_fd, xstrdup(name), bytes, events };
	retention->piece_bytes += bytes;
	retention->piece_events += events;
	retention->open_bytes -= MIN(bytes, retention->open_bytes);
	retention->open_events = 0;
	pthread_mutex_unlock(&retention->lock);
}

static void remove_tree(int parent_fd, const char *name, int depth)
{
	scoped_fd int fd =
		depth ? openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) :
			-1;
	scoped_dir DIR *listing = fd < 0 ? NULL : dir_open(fd, ".");
	for (const char *inner; (inner = dir_next(listing));)
		remove_tree(fd, inner, depth - 1);
	unlinkat(parent_fd, name, fd < 0 ? 0 : AT_REMOVEDIR);
}

void remove_trace_tree(int parent_fd, const char *name)
{
	remove_tree(parent_fd, name, DEPTH_MAX);
}

static void delete_piece(struct retention *retention, size_t index)
{
	struct piece *piece = &retention->pieces[index];
	remove_trace_tree(piece->dir_fd, piece->name);
	retention->piece_bytes -= piece->bytes;
	retention->piece_events -= piece->events;
	retention->deleted_events += piece->events;
	free(piece->name);
	memmove(piece, piece + 1, (--retention->count - index) * sizeof(*piece));
}

void retention_delete(struct retention *retention, int dir_fd, const char *name)
{
	pthread_mutex_lock(&retention->lock);
	for (size_t i = 0; i < retention->count; i++) {
		const struct piece *piece = &retention->pieces[i];
		if (piece->dir_fd == dir_fd && strcmp(piece->name, name) == 0) {
			delete_piece(retention, i);
			break;
		}
	}
	pthread_mutex_unlock(&retention->lock);
}

void retention_keep_all(struct retention *retention)
{
	pthread_mutex_lock(&retention->lock);
	while (retention->count)
		free(retention->pieces[--retention->count].name);
	retention->piece_bytes = retention->piece_events = retention->open_bytes = 0;
	retention->bytes_when_full = retention->peak_when_full = 0;
	pthread_mutex_unlock(&retention->lock);
}

/* Returns the index of the oldest piece that may be deleted, or the count of pieces. */
static size_t find_deletable_piece(const struct retention *retention, bool has_newer_events)
{
	if (!retention->count || has_newer_events || retention->open_events)
		return 0;
	uint64_t events = retention->pieces[0].events;
	// If the oldest piece has all the events, the later ones are empty.
	return events && events == retention->piece_events ? 1 : 0;
}

bool retention_make_room(struct retention *retention, uint64_t bytes, bool has_events)
{
	if (!retention->max_size)
		return true;
	pthread_mutex_lock(&retention->lock);
	bool fits;
	for (size_t index;
	     !(fits = total_bytes(retention) + bytes <= retention->max_size) &&
	     (index = find_deletable_piece(retention, has_events)) < retention->count;)
		delete_piece(retention, index);
	pthread_mutex_unlock(&retention->lock);
	return fits;
}

static uint64_t free_space(int fd)
{
	struct statvfs disk;
	return fstatvfs(fd, &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0;
}

/* Returns the free space that is left beside a write of this size that has failed. */
static uint64_t spare_room(int dir_fd, uint64_t failed_bytes)
{
	uint64_t room = free_space(dir_fd);
	// If the write would have fitted, it met a quota, of which the free space says nothing.
	return room <= roundup(failed_bytes, 4 * KIB) ? room : 0;
}

/* Returns whether deleting a piece is likely to let the recording go on. */
static bool is_worth_deleting(struct retention *retention, const struct piece *piece,
			      uint64_t event_bytes)
{
	uint64_t total = total_bytes(retention), peak = retention->peak_when_full;
	if (total - piece->bytes >= peak / 4)
		return true;
	uint64_t spare = spare_room(piece->dir_fd, event_bytes);
	if (!event_bytes || event_bytes > piece->bytes + spare)
		return false;
	// One piece can be most of a recording, as a snapshot often is.
	if (total + spare >= peak / 4 * 3)
		return true;
	// Another program has been taking the room that was freed. Find out if it has stopped.
	if (piece->events == retention->piece_events)
		return false;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (total + spare >= retention->bytes_to_regain)
		retention->trial_period = FIRST_TRIAL_PERIOD;
	else if (now - retention->deleted_at >= retention->trial_period)
		retention->trial_period *= 4;
	else
		return false;
	return true;
}

bool retention_free_disk(struct retention *retention, int fd, uint64_t event_bytes)
{
	pthread_mutex_lock(&retention->lock);
	uint64_t total = total_bytes(retention);
	retention->bytes_when_full = total + event_bytes;
	retention->room_when_full = total + free_space(fd);
	retention->failures++;
	retention->peak_when_full = MAX(retention->peak_when_full, total);
	size_t index = find_deletable_piece(retention, event_bytes != 0);
	bool deletes = index < retention->count &&
		       is_worth_deleting(retention, &retention->pieces[index], event_bytes);
	if (deletes) {
		retention->bytes_to_regain = total - retention->pieces[index].bytes / 4;
		retention->deleted_at = clock_ns(CLOCK_MONOTONIC);
		delete_piece(retention, index);
	}
	pthread_mutex_unlock(&retention->lock);
	return deletes;
}

bool retention_needs_piece(struct retention *retention)
{
	pthread_mutex_lock(&retention->lock);
	bool needs = !retention->count &&
		     retention->bytes_when_full > retention->peak_when_full / 4 * 3;
	pthread_mutex_unlock(&retention->lock);
	return needs;
}
