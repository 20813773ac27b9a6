#include "session/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "ctf/format.h"
#include "session/folder.h"

#define CHANNEL "channel0"

/* The file of losses holds this much until the end, to make room for the account of a full disk. */
#define RESERVE_SIZE (32 * KIB)

struct user_trace {
	uid_t uid;
	struct ctf_writer *writer;
	struct ctf_stream *losses;
	bool has_cpu_streams;
	unsigned other_stream_sets;
};

struct side_file {
	struct spool_file file;
	struct text lines; /* not yet in the spool */
};

struct output {
	struct folder folder;
	struct spool *spool;
	struct ctf_origin origin;
	struct ctf_totals totals;
	struct totals own; /* those that no stream counts */
	struct user_trace *users;
	size_t user_count;
	struct side_file threads;
	struct side_file symbols;
	int losses_fd;
	bool finished;
	struct totals final;
};

static void describe_origin(struct ctf_origin *origin, const char *path)
{
	const char *slash = strrchr(path, '/');
	origin->name = slash && slash[1] ? slash + 1 : path;
	gethostname(origin->hostname, sizeof(origin->hostname) - 1);
	struct tm local;
	strftime(origin->created, sizeof(origin->created), "%Y%m%dT%H%M%S%z",
		 localtime_r(&(time_t){ time(NULL) }, &local));
	scoped_free char *boot = file_read_system("/proc/sys/kernel/random/boot_id");
	if (boot && strspn(boot, "0123456789abcdef-") == sizeof(origin->boot_id) - 1)
		memcpy(origin->boot_id, boot, sizeof(origin->boot_id) - 1);
}

static struct error *create_side_files(struct output *output)
{
	int fd;
	struct error *err = folder_descend(&output->folder, TRACE_SIDE_FOLDER, &fd);
	if (err)
		return err;
	output->threads.file = (struct spool_file){ .dir_fd = fd, .name = TRACE_THREADS_FILE };
	output->symbols.file = (struct spool_file){ .dir_fd = fd, .name = TRACE_SYMBOLS_FILE };
	output->losses_fd =
		openat(fd, TRACE_LOSSES_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (output->losses_fd < 0)
		return error_os(errno, "cannot write to '%s'", output->folder.path);
	// Without the reserve we can still record, so a failure is no error.
	fallocate(output->losses_fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_SIZE);
	return NULL;
}

static struct user_trace *user_trace(struct output *output, uid_t uid)
{
	for (size_t i = 0; i < output->user_count; i++)
		if (output->users[i].uid == uid)
			return &output->users[i];

	scoped_free char *path = uid == KERNEL_UID ? xstrdup("kernel") :
						     xasprintf("ust/uid/%u/64-bit", uid);
	int fd;
	struct error *err = folder_descend(&output->folder, path, &fd);
	if (err)
		spool_fail(output->spool, err);
	struct user_trace *user = array_push(output->users, output->user_count);
	user->uid = uid;
	user->writer = ctf_writer_create(fd, &output->origin, uid, output->spool, &output->totals);
	user->losses = ctf_writer_add_stream(user->writer, CHANNEL "-losses_0");
	return user;
}

struct error *output_create(const char *path, uid_t uid, const struct contexts *contexts,
			    uint64_t start, int64_t epoch_offset, struct output **ret)
{
	struct output *output = xcalloc(1, sizeof(*output));
	output->losses_fd = -1;
	output->origin = (struct ctf_origin){ .epoch_offset = epoch_offset,
					      .start = start,
					      .contexts = *contexts };
	struct error *err = folder_create(&output->folder, path);
	if (!err)
		err = create_side_files(output);
	if (!err)
		err = spool_create(&output->spool);
	if (!err) {
		describe_origin(&output->origin, output->folder.path);
		user_trace(output, uid);
		spool_wait(output->spool);
		const struct error *failure = output_failure(output);
		if (failure)
			err = error_new("cannot write to '%s': %s", output->folder.path,
					failure->message);
	}
	if (err) {
		folder_remove(&output->folder);
		output_destroy(output);
		return err;
	}
	*ret = output;
	return NULL;
}

void output_destroy(struct output *output)
{
	if (!output)
		return;
	spool_destroy(output->spool);
	for (size_t i = 0; i < output->user_count; i++)
		ctf_writer_destroy(output->users[i].writer);
	free(output->users);
	text_destroy(&output->threads.lines);
	text_destroy(&output->symbols.lines);
	close_indirect(&output->losses_fd);
	folder_destroy(&output->folder);
	free(output);
}

const char *output_path(const struct output *output)
{
	return output->folder.path;
}

struct ctf_writer *output_writer(struct output *output, uid_t uid)
{
	return user_trace(output, uid)->writer;
}

char *output_name_streams(struct output *output, uid_t uid, bool per_cpu)
{
	struct user_trace *user = user_trace(output, uid);
	if (!per_cpu || user->has_cpu_streams)
		return xasprintf(CHANNEL "-%u", ++user->other_stream_sets);
	user->has_cpu_streams = true;
	return xstrdup(CHANNEL);
}

void output_lose(struct output *output, uid_t uid, enum loss cause, uint64_t count, uint64_t time)
{
	struct ctf_stream *stream = user_trace(output, uid)->losses;
	ctf_stream_lose(stream, cause, count, time);
	ctf_stream_flush(stream);
}

void output_count_cut(struct output *output, uint64_t count)
{
	output->own.cut += count;
}

void output_count_unreadable(struct output *output, uint64_t count)
{
	output->own.unreadable += count;
}

void output_count_state(struct output *output, uint64_t count)
{
	output->own.of_state += count;
}

static void flush_side_file(struct output *output, struct side_file *side)
{
	if (!side->lines.length)
		return;
	struct spool_block *block = spool_take(output->spool);
	memcpy(block->data, side->lines.data, block->size = side->lines.length);
	spool_append(output->spool, &side->file, block);
	side->lines.length = 0;
}

/* No line takes half a block. */
static struct text *side_file_room(struct output *output, struct side_file *side)
{
	if (side->lines.length > SPOOL_BLOCK_SIZE / 2)
		flush_side_file(output, side);
	return &side->lines;
}

void output_add_name(struct output *output, const struct thread_name *name)
{
	thread_name_format(side_file_room(output, &output->threads), name);
}

void output_add_code_name(struct output *output, const struct code_name *name)
{
	code_name_format(side_file_room(output, &output->symbols), name);
}

void output_flush_names(struct output *output)
{
	flush_side_file(output, &output->threads);
	flush_side_file(output, &output->symbols);
}

struct totals output_totals(struct output *output)
{
	struct spool_state state = spool_state(output->spool);
	if (output->finished) {
		output->final.bytes = state.bytes;
		return output->final;
	}
	uint64_t unwritten = state.unwritten[LOSS_WRITE_FAILED];
	struct totals totals = output->own;
	totals.events = output->totals.events - unwritten;
	totals.bytes = state.bytes;
	totals.clamped = output->totals.clamped;
	memcpy(totals.lost, output->totals.lost, sizeof(totals.lost));
	totals.lost[LOSS_WRITE_FAILED] = unwritten;
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		totals.all_lost += totals.lost[loss];
	return totals;
}

const struct error *output_failure(struct output *output)
{
	return spool_state(output->spool).failure;
}

static struct error *write_losses(struct output *output)
{
	const struct totals *totals = &output->final;
	scoped_text struct text text = { 0 };
	text_printf(&text, "recorded %" PRIu64 "\ncut %" PRIu64 "\nclamped %" PRIu64 "\n",
		    totals->events, totals->cut, totals->clamped);
	text_printf(&text, "unreadable %" PRIu64 "\n", totals->unreadable);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		text_printf(&text, "lost.%s %" PRIu64 "\n", loss_cause(loss)->name,
			    totals->lost[loss]);
	int code = file_write(output->losses_fd, text.data, text.length, 0);
	if (!code && ftruncate(output->losses_fd, (off_t)text.length) < 0)
		code = errno;
	return code ? error_os(code, "cannot write '" TRACE_LOSSES_FILE "'") : NULL;
}

/* In a stream of its own, since the others lack packets. */
static void write_unwritten(struct output *output, uint64_t time)
{
	struct spool_state state = spool_state(output->spool);
	struct ctf_stream *stream = ctf_writer_add_stream(output->users[0].writer, CHANNEL "-unwrit"
											   "ten_0");
	spool_resume(output->spool);
	stream->time = state.unwritten_since ? state.unwritten_since : time;
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (state.unwritten[loss])
			ctf_stream_lose(stream, loss, state.unwritten[loss], time);
	ctf_stream_flush(stream);
	spool_wait(output->spool);
}

struct error *output_finish(struct output *output, uint64_t time)
{
	output_flush_names(output);
	spool_wait(output->spool);
	output->final = output_totals(output);
	output->finished = true;
	struct error *err = write_losses(output);
	if (output_failure(output))
		write_unwritten(output, time);
	error_keep(&err, folder_hand_over(&output->folder));
	return err;
}

void output_discard(struct output *output)
{
	spool_wait(output->spool);
	folder_remove(&output->folder);
}
