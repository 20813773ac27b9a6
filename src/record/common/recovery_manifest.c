#include "record/common/recovery_manifest.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "runtime/shm/rundir_files.h"

#define PREFIX "will-"

enum { MANIFEST_VERSION = 3 };

struct held_manifest {
	uint64_t recorder_id;
	int fd;
};

/* The manifests of this process. The lock is needed because other threads destroy recorders. */
static struct {
	pthread_mutex_t lock;
	struct held_manifest *items;
	size_t count;
	struct manifest_progress progress;
} held = { .lock = PTHREAD_MUTEX_INITIALIZER };

/* Copies one member of `held.progress` to every manifest of this process. */
static void publish_progress(const void *member, size_t size)
{
	off_t offset = (off_t)offsetof(struct manifest, progress) +
		       ((const char *)member - (const char *)&held.progress);
	pthread_mutex_lock(&held.lock);
	for (size_t i = 0; i < held.count; i++)
		file_write(held.items[i].fd, member, size, offset);
	pthread_mutex_unlock(&held.lock);
}

void manifests_note_alive(uint64_t now)
{
	if (now < held.progress.alive_at + 10 * NS_PER_MS)
		return;
	held.progress.alive_at = now;
	publish_progress(&held.progress.alive_at, sizeof(now));
}

static void note_pause(uint64_t begin, uint64_t end)
{
	struct manifest_progress *progress = &held.progress;
	if (end) {
		struct pause *pause = &progress->pauses[progress->pause_count++ % MANIFEST_PAUSES];
		*pause = (struct pause){ (int64_t)begin, (int64_t)end };
		publish_progress(pause, sizeof(*pause));
	}
	progress->alive_at = end ? end : begin;
	progress->paused_at = end ? 0 : begin;
	publish_progress(progress, offsetof(struct manifest_progress, pauses));
}

int own_user_dir_open(bool create)
{
	scoped_fd int run_fd = rundir_open(rundir_path(getenv(RUNDIR_VARIABLE)), create);
	return run_fd < 0 ? run_fd : rundir_open_user_dir(run_fd, geteuid(), geteuid(), create);
}

static struct rundir_name manifest_name(uint64_t recorder_id)
{
	struct rundir_name name;
	snprintf(name.text, sizeof(name.text), PREFIX "%" PRIx64, recorder_id);
	return name;
}

int manifest_write(const struct recording *recording, const struct recorder_desc *desc,
		   const char *name)
{
	static uint64_t first;
	uint64_t now = clock_ns(CLOCK_REALTIME);
	first = first ? first : now;
	scoped_free struct manifest *manifest = xcalloc(1, sizeof(*manifest));
	*manifest = (struct manifest){ MANIFEST_VERSION,
				       getpid(),
				       first,
				       desc->recorder_id,
				       output_origin(recording->output)->recording_id,
				       recording->timebase.now,
				       output_origin(recording->output)->epoch_offset,
				       desc->clock,
				       desc->delivery,
				       recording->timebase.origin,
				       recording->contexts,
				       desc->geometry,
				       "",
				       "",
				       "",
				       false,
				       held.progress };
	manifest->progress.alive_at = recording->timebase.now;
	scoped_free char *path = realpath(output_path(recording->output), NULL);
	snprintf(manifest->name, sizeof(manifest->name), "%s",
		 name ? name :
		 path ? basename(path) :
			"");
	snprintf(manifest->channel, sizeof(manifest->channel), "%s", recording->channel);
	snprintf(manifest->path, sizeof(manifest->path), "%s",
		 path && !recording->is_snapshot ? path : "");

	scoped_fd int directory_fd = own_user_dir_open(false);
	scoped_fd int fd = openat(directory_fd, manifest_name(manifest->recorder_id).text,
				  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0 && file_lock(fd) && !file_write(fd, manifest, sizeof(*manifest), 0)) {
		pthread_mutex_lock(&held.lock);
		*array_push(held.items, held.count) =
			(struct held_manifest){ manifest->recorder_id, fd };
		pthread_mutex_unlock(&held.lock);
		return take_fd(&fd);
	}
	manifest_remove(manifest->recorder_id);
	return -1;
}

void manifest_remove(uint64_t recorder_id)
{
	pthread_mutex_lock(&held.lock);
	for (size_t i = held.count; i-- > 0;)
		if (held.items[i].recorder_id == recorder_id)
			held.items[i] = held.items[--held.count];
	pthread_mutex_unlock(&held.lock);
	scoped_fd int directory_fd = own_user_dir_open(false);
	unlinkat(directory_fd, manifest_name(recorder_id).text, 0);
}

bool manifest_exists(int directory_fd, uint64_t recorder_id)
{
	struct stat info;
	return fstatat(directory_fd, manifest_name(recorder_id).text, &info, 0) == 0 &&
	       info.st_size;
}

/* Terminates the strings of a manifest that has been read, and returns whether it is valid. */
static bool check_manifest(struct manifest *manifest)
{
	manifest->name[NAME_MAX] = manifest->channel[NAME_MAX] = manifest->path[PATH_MAX - 1] =
		'\0';
	bool sound = manifest->version == MANIFEST_VERSION && !strchr(manifest->channel, '/') &&
		     buffer_measure(&(struct buffer){ 0 }, &manifest->geometry, BUFFER_RSEQ);
	for (struct extra_contexts *later = manifest->contexts.extra;
	     later < manifest->contexts.extra + DOMAIN_COUNT; later++) {
		sound &= later->counter_count <= CONTEXT_COUNTERS_MAX;
		for (int i = 0; i < CONTEXT_COUNTERS_MAX; i++)
			later->counters[i].name[sizeof(later->counters[i].name) - 1] = '\0';
	}
	return sound;
}

static int compare_manifests(const void *a, const void *b)
{
	const struct manifest *x = a, *y = b;
	return x->began_at != y->began_at ? (x->began_at > y->began_at ? -1 : 1) :
					    (x->start > y->start) - (x->start < y->start);
}

void manifests_read(struct manifests *ret)
{
	*ret = (struct manifests){ 0 };
	scoped_fd int directory_fd = own_user_dir_open(false);
	scoped_dir DIR *listing = directory_fd < 0 ? NULL : dir_open(directory_fd, ".");
	for (const char *name; (name = dir_next(listing));) {
		size_t size;
		scoped_fd int fd =
			text_has_prefix(name, PREFIX) ?
				rundir_open_file(directory_fd, name, O_RDONLY, geteuid(), &size) :
				-1;
		if (fd < 0 || size != sizeof(struct manifest) || file_is_locked(fd))
			continue;
		struct manifest *manifest = array_push(ret->items, ret->count);
		// A recorder that ends normally removes the file, and only then unlocks it.
		ret->count -= read(fd, manifest, size) != (ssize_t)size ||
			      !check_manifest(manifest) ||
			      !manifest_exists(directory_fd, manifest->recorder_id);
	}
	if (ret->count)
		qsort(ret->items, ret->count, sizeof(*ret->items), compare_manifests);
}

static void note_new_trace(const char *path, const char *moved)
{
	scoped(manifests_destroy) struct manifests manifests;
	manifests_read(&manifests);
	scoped_free char *real = manifests.count ? realpath(path, NULL) : NULL;
	for (struct manifest *manifest = manifests.items;
	     real && manifest < manifests.items + manifests.count; manifest++) {
		if (manifest->is_path_reused || strcmp(manifest->path, real) != 0)
			continue;
		manifest->is_path_reused = !moved;
		snprintf(manifest->path, sizeof(manifest->path), "%s", moved ? moved : real);
		size_t size;
		scoped_fd int directory_fd = own_user_dir_open(false);
		scoped_fd int fd = rundir_open_file(directory_fd,
						    manifest_name(manifest->recorder_id).text,
						    O_RDWR, geteuid(), &size);
		if (fd >= 0)
			file_write(fd, manifest, sizeof(*manifest), 0);
	}
}

void manifests_destroy(struct manifests *manifests)
{
	free(manifests->items);
}

const struct output_observer manifest_observer = { note_new_trace, note_pause };
