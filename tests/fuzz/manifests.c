/*
 * Recovers what a killed recorder leaves (a manifest, a buffer and a stream), and reads the result.
 */
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "buffers.h"
#include "record/recovery.h"
#include "runtime/shm/rundir_files.h"

static void leave_files(struct cursor input)
{
	struct manifest manifest = { 0 };
	patch_memory(input, FILE_MANIFEST, &manifest, sizeof(manifest));
	scoped_fd int directory_fd = own_user_dir_open(true);
	scoped_free char *name = xasprintf("will-%" PRIx64, manifest.recorder_id);
	scoped_fd int manifest_fd =
		openat(directory_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	require(file_write(manifest_fd, &manifest, sizeof(manifest), 0) == 0);
	scoped_fd int buffer_fd = openat(directory_fd,
					 rundir_buffer_name(manifest.recorder_id, BUFFER_RSEQ).text,
					 O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	fill_buffer(input, &manifest.geometry, BUFFER_RSEQ, buffer_fd);

	struct cursor stream = cursor_over("", 0);
	next_patch(&input, FILE_STREAM, UINT16_MAX, &(size_t){ 0 }, &stream);
	fuzz_file("old/metadata", cursor_over("", 0));
	fuzz_file("old/channel0_0", stream);
}

static void read_back(const char *path)
{
	struct reader *reader = reader_create(NULL, NULL);
	require(succeeds(reader_add(reader, path)));
	for (const struct event *event; (event = reader_next(reader));)
		if (event->type)
			fuzz_used();
	reader_destroy(reader);
}

void fuzz(const char *data, size_t size)
{
	scoped_free char *path = xasprintf("%s/new", fuzz_directory());
	leave_files(cursor_over(data, size));
	scoped(manifests_destroy) struct manifests manifests;
	manifests_read(&manifests);
	if (manifests.count) {
		// Recovery truncates files in the directory that a manifest names.
		if (*manifests.items->path)
			snprintf(manifests.items->path, PATH_MAX, "%s/old", fuzz_directory());
		struct recovery_result recovered = { 0 };
		if (succeeds(recover_buffers(manifests.items, manifests.count, path, error_destroy,
					     &recovered)))
			read_back(path);
		free(recovered.path);
	}
	fuzz_remove("new");
	fuzz_remove(rundir_user_dir_name(geteuid()).text);
}
