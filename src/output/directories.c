/* Creates the directories of an output's open part. */
#include "output/output_state.h"

#include <errno.h>
#include <fcntl.h>

#include "base/file.h"

bool output_frees_room_for(struct output *output, struct error *err)
{
	if (!err || !is_disk_full(err->code) ||
	    !retention_free_disk(output->parts.retention, output->parts.top->fd, 0))
		return false;
	error_destroy(err);
	return true;
}

static struct error *make_directory(struct output *output, const char *path, int *ret)
{
	struct error *err;
	do
		err = directory_descend(output->directory, path, ret);
	while (output_frees_room_for(output, err));
	return err;
}

static struct error *begin_part(struct output *output)
{
	struct error *err;
	while (output_frees_room_for(output, err = parts_begin(&output->parts, &output->part))) {
		parts_abandon(&output->parts, &output->part);
		directory_destroy(&output->part);
	}
	return err;
}

static struct error *create_side_files(struct output *output)
{
	int fd;
	struct error *err = make_directory(output, TRACE_SIDE_DIRECTORY, &fd);
	if (err)
		return err;
	spool_wait(output->spool);
	output->threads.file.dir_fd = output->symbols.file.dir_fd = output->pauses.file.dir_fd = fd;
	do {
		output->losses_fd = openat(fd, TRACE_LOSSES_FILE,
					   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		err = output->losses_fd < 0 ?
			      error_os(errno, "cannot write to '%s'", output->directory->path) :
			      NULL;
	} while (output_frees_room_for(output, err));
	if (!err)
		output_reserve_account(output);
	return err;
}

static struct error *make_user_directory(struct output *output, struct user_trace *user, int *ret)
{
	scoped_free char *path = user->uid == KERNEL_UID ?
					 xstrdup("kernel") :
					 xasprintf("ust/uid/%u/64-bit", user->uid);
	struct error *err = make_directory(output, path, ret);
	user->lacks_directory = err != NULL;
	return err;
}

/* A chunk or snapshot that lacks a directory is given up, since another part will follow it. */
static bool awaits_directories(const struct output *output)
{
	return output->form == OUTPUT_WHOLE || output->form == OUTPUT_ARCHIVED;
}

void output_retry_directories(struct output *output)
{
	if (!output->directory || !awaits_directories(output))
		return;
	// The first failure has been reported already.
	if (output->losses_fd < 0)
		error_destroy(create_side_files(output));
	for (size_t i = 0; i < output->user_count; i++) {
		struct user_trace *user = &output->users[i];
		if (!user->lacks_directory)
			continue;
		int fd;
		error_destroy(make_user_directory(output, user, &fd));
		if (!user->lacks_directory)
			ctf_writer_set_directory(user->writer, fd);
	}
}

void output_enter_directory(struct output *output, struct user_trace *user)
{
	int fd = (int)(user - output->users);
	struct error *err =
		output->form == OUTPUT_IN_MEMORY ? NULL : make_user_directory(output, user, &fd);
	if (err)
		spool_fail(output->spool, err, !awaits_directories(output));
	ctf_writer_begin_part(user->writer, fd, output->form == OUTPUT_SNAPSHOTS);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (user->unplaced[loss])
			ctf_stream_lose(user->losses, loss, user->unplaced[loss], 0);
	ctf_stream_flush(user->losses);
	memset(user->unplaced, 0, sizeof(user->unplaced));
}

void output_create_directories(struct output *output, const char *path)
{
	output->directory = output->parts.prefix || path ? &output->part : &output->top;
	directory_destroy(&output->part);
	output->part = (struct directory){ .fd = -1 };
	output->threads.file = (struct spool_file){ .dir_fd = -1, .name = TRACE_THREADS_FILE };
	output->symbols.file = (struct spool_file){ .dir_fd = -1, .name = TRACE_SYMBOLS_FILE };
	output->pauses.file = (struct spool_file){ .dir_fd = -1, .name = TRACE_PAUSES_FILE };
	struct error *err = path		 ? directory_create(&output->part, path) :
			    output->parts.prefix ? begin_part(output) :
						   NULL;
	if (!err && output->form != OUTPUT_IN_MEMORY)
		err = create_side_files(output);
	if (err)
		spool_fail(output->spool, err, !awaits_directories(output));
	else if (output->parts.prefix)
		parts_fit(&output->parts, output->directory);
	for (size_t i = 0; i < output->user_count; i++)
		output_enter_directory(output, &output->users[i]);
}
