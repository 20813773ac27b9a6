#include "record/common/recovery_manifest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "runtime/shm/rundir_files.h"

#define PREFIX "will-"

enum { WILL_VERSION = 3 };

struct held_will {
	uint64_t session;
	int fd;
};

/* The wills of this process. The lock is needed because other threads destroy sessions. */
static struct {
	pthread_mutex_t lock;
	struct held_will *items;
	size_t count;
	struct will_progress progress;
} held = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* Copies one member of held.progress to every held will. */
static void publish_progress(const void *member, size_t size)
{
	off_t offset = (off_t)offsetof(struct will, progress) +
		       ((const char *)member - (const char *)&held.progress);
	pthread_mutex_lock(&held.lock);
	for (size_t i = 0; i < held.count; i++)
		file_write(held.items[i].fd, member, size, offset);
	pthread_mutex_unlock(&held.lock);
}

void wills_note_alive(uint64_t now)
{
	if (now < held.progress.alive_at + 10 * NS_PER_MS)
		return;
	held.progress.alive_at = now;
	publish_progress(&held.progress.alive_at, sizeof(now));
}

void wills_note_pause(uint64_t begin, uint64_t end)
{
	struct will_progress *progress = &held.progress;
	if (end) {
		struct pause *pause = &progress->pauses[progress->pause_count++ % WILL_PAUSES];
		*pause = (struct pause){ (int64_t)begin, (int64_t)end };
		publish_progress(pause, sizeof(*pause));
	}
	progress->alive_at = end ? end : begin;
	progress->paused_at = end ? 0 : begin;
	publish_progress(progress, offsetof(struct will_progress, pauses));
}

int own_folder_open(bool create)
{
	scoped_fd int run_fd = rundir_open(rundir_path(getenv(RUNDIR_VARIABLE)), create);
	return run_fd < 0 ? run_fd : rundir_open_folder(run_fd, geteuid(), geteuid(), create);
}

static struct rundir_name will_name(uint64_t session)
{
	struct rundir_name name;
	snprintf(name.text, sizeof(name.text), PREFIX "%" PRIx64, session);
	return name;
}

int will_write(const struct recording *recording, const char *name)
{
	static uint64_t first;
	const struct posting *posting = &recording->posting;
	uint64_t now = clock_ns(CLOCK_REALTIME);
	first = first ? first : now;
	scoped_free struct will *will = xcalloc(1, sizeof(*will));
	*will = (struct will){ WILL_VERSION,
			       getpid(),
			       first,
			       posting->session,
			       output_origin(recording->output)->recording_id,
			       recording->timebase.now,
			       output_origin(recording->output)->epoch_offset,
			       posting->clock,
			       posting->delivery,
			       recording->timebase.origin,
			       recording->contexts,
			       posting->geometry,
			       "",
			       "",
			       "",
			       false,
			       held.progress };
	will->progress.alive_at = recording->timebase.now;
	scoped_free char *path = realpath(output_path(recording->output), NULL);
	snprintf(will->name, sizeof(will->name), "%s", name ? name : path ? basename(path) : "");
	snprintf(will->channel, sizeof(will->channel), "%s", recording->channel);
	snprintf(will->path, sizeof(will->path), "%s", path && !recording->is_kept ? path : "");

	scoped_fd int folder_fd = own_folder_open(false);
	scoped_fd int fd = openat(folder_fd, will_name(will->session).text,
				  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0 && file_lock(fd) && !file_write(fd, will, sizeof(*will), 0)) {
		pthread_mutex_lock(&held.lock);
		*array_push(held.items, held.count) = (struct held_will){ will->session, fd };
		pthread_mutex_unlock(&held.lock);
		return take_fd(&fd);
	}
	will_remove(will->session);
	return -1;
}

void will_remove(uint64_t session)
{
	pthread_mutex_lock(&held.lock);
	for (size_t i = held.count; i-- > 0;)
		if (held.items[i].session == session)
			held.items[i] = held.items[--held.count];
	pthread_mutex_unlock(&held.lock);
	scoped_fd int folder_fd = own_folder_open(false);
	unlinkat(folder_fd, will_name(session).text, 0);
}

bool will_exists(int folder_fd, uint64_t session)
{
	struct stat info;
	return fstatat(folder_fd, will_name(session).text, &info, 0) == 0 && info.st_size;
}

static bool is_sound(struct will *will)
{
	will->name[NAME_MAX] = will->channel[NAME_MAX] = will->path[PATH_MAX - 1] = '\0';
	bool sound = will->version == WILL_VERSION && !strchr(will->channel, '/') &&
		     buffer_measure(&(struct buffer){ 0 }, &will->geometry, BUFFER_RSEQ);
	for (struct later_contexts *later = will->contexts.later;
	     later < will->contexts.later + DOMAINS; later++) {
		sound &= later->counter_count <= CONTEXT_COUNTERS_MAX;
		for (int i = 0; i < CONTEXT_COUNTERS_MAX; i++)
			later->counters[i].name[sizeof(later->counters[i].name) - 1] = '\0';
	}
	return sound;
}

static int compare_wills(const void *a, const void *b)
{
	const struct will *x = a, *y = b;
	return x->recorder != y->recorder ? (x->recorder > y->recorder ? -1 : 1) :
					    (x->start > y->start) - (x->start < y->start);
}

void wills_read(struct wills *ret)
{
	*ret = (struct wills){ 0 };
	scoped_fd int folder_fd = own_folder_open(false);
	scoped_dir DIR *listing = folder_fd < 0 ? NULL : folder_open(folder_fd, ".");
	for (const char *name; (name = folder_next(listing));) {
		size_t size;
		scoped_fd int fd =
			text_has_prefix(name, PREFIX) ?
				rundir_open_file(folder_fd, name, O_RDONLY, geteuid(), &size) :
				-1;
		if (fd < 0 || size != sizeof(struct will) || file_is_locked(fd))
			continue;
		struct will *will = array_push(ret->items, ret->count);
		// A recorder that ends in order removes the file, and then lets go of it.
		ret->count -= read(fd, will, size) != (ssize_t)size || !is_sound(will) ||
			      !will_exists(folder_fd, will->session);
	}
	if (ret->count)
		qsort(ret->items, ret->count, sizeof(*ret->items), compare_wills);
}

void wills_vacate(const char *path, const char *moved)
{
	scoped(wills_destroy) struct wills wills;
	wills_read(&wills);
	scoped_free char *real = wills.count ? realpath(path, NULL) : NULL;
	for (struct will *will = wills.items; real && will < wills.items + wills.count; will++) {
		if (will->is_path_reused || strcmp(will->path, real) != 0)
			continue;
		will->is_path_reused = !moved;
		snprintf(will->path, sizeof(will->path), "%s", moved ? moved : real);
		size_t size;
		scoped_fd int folder_fd = own_folder_open(false);
		scoped_fd int fd = rundir_open_file(folder_fd, will_name(will->session).text,
						    O_RDWR, geteuid(), &size);
		if (fd >= 0)
			file_write(fd, will, sizeof(*will), 0);
	}
}

void wills_destroy(struct wills *wills)
{
	free(wills->items);
}
