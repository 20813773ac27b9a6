/* What a killed recorder leaves: its will, a buffer and a stream. They are recovered, and read. */
#include <fcntl.h>
#include <inttypes.h>

#include "base/file.h"
#include "buffers.h"
#include "record/recovery.h"
#include "runtime/shm/rundir_files.h"

static void leave_files(struct cursor input)
{
	struct will will = { 0 };
	patch_memory(input, FILE_WILL, &will, sizeof(will));
	scoped_fd int folder_fd = own_folder_open(true);
	scoped_free char *name = xasprintf("will-%" PRIx64, will.session);
	scoped_fd int will_fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	require(file_write(will_fd, &will, sizeof(will), 0) == 0);
	scoped_fd int buffer_fd = openat(folder_fd,
					 rundir_buffer_name(will.session, BUFFER_RSEQ).text,
					 O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	fill_buffer(input, &will.geometry, BUFFER_RSEQ, buffer_fd);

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
	scoped_free char *path = xasprintf("%s/new", fuzz_folder());
	leave_files(cursor_over(data, size));
	scoped(wills_destroy) struct wills wills;
	wills_read(&wills);
	if (wills.count) {
		// Recovery cuts files short in the folder that a will names.
		if (*wills.items->path)
			snprintf(wills.items->path, PATH_MAX, "%s/old", fuzz_folder());
		struct recovered recovered = { 0 };
		if (succeeds(recover(wills.items, wills.count, path, error_destroy, &recovered)))
			read_back(path);
		free(recovered.path);
	}
	fuzz_remove("new");
	fuzz_remove(rundir_folder_name(geteuid()).text);
}
