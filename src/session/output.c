#include "session/output_state.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/units.h"
#include "ctf/feed.h"
#include "ctf/format.h"
#include "session/folder.h"
#include "session/parts.h"
#include "session/will.h"

#define LOSSES_SET CHANNEL_DEFAULT "-losses"
#define UNWRITTEN_SET CHANNEL_DEFAULT "-unwritten"

/* The file of losses holds this much until the end, to make room for the account of a full disk. */
#define RESERVE_SIZE (32 * KIB)
/* What one packet, and the names that are put off, may add to a part. */
#define PART_SLACK (384 * KIB)
/* For the list of the parts. */
#define TOP_SLACK (16 * KIB)

static void describe_origin(struct ctf_origin *origin, const char *path)
{
	const char *slash = strrchr(path, '/');
	origin->name = slash && slash[1] ? slash + 1 : path;
	gethostname(origin->hostname, sizeof(origin->hostname) - 1);
	memcpy(origin->created, date_format(DATE_WITH_ZONE).text, sizeof(origin->created));
	scoped_free char *boot = file_read_system("/proc/sys/kernel/random/boot_id");
	if (boot && strspn(boot, "0123456789abcdef-") == sizeof(origin->boot_id) - 1)
		memcpy(origin->boot_id, boot, sizeof(origin->boot_id) - 1);
}

static struct error *create_side_files(struct output *output)
{
	int fd;
	struct error *err = folder_descend(output->folder, TRACE_SIDE_FOLDER, &fd);
	if (err)
		return err;
	output->threads.file = (struct spool_file){ .dir_fd = fd, .name = TRACE_THREADS_FILE };
	output->symbols.file = (struct spool_file){ .dir_fd = fd, .name = TRACE_SYMBOLS_FILE };
	output->pauses.file = (struct spool_file){ .dir_fd = fd, .name = TRACE_PAUSES_FILE };
	output->losses_fd =
		openat(fd, TRACE_LOSSES_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (output->losses_fd < 0)
		return error_os(errno, "cannot write to '%s'", output->folder->path);
	// Without the reserve we can still record, so a failure is no error.
	fallocate(output->losses_fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_SIZE);
	return NULL;
}

static void enter_folder(struct output *output, struct user_trace *user)
{
	scoped_free char *path = user->uid == KERNEL_UID ?
					 xstrdup("kernel") :
					 xasprintf("ust/uid/%u/64-bit", user->uid);
	int fd = (int)(user - output->users);
	struct error *err = output->form == OUTPUT_FED ? NULL :
							 folder_descend(output->folder, path, &fd);
	if (err)
		spool_fail(output->spool, err);
	ctf_writer_enter(user->writer, fd, output->form == OUTPUT_SNAPSHOTS);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (user->unplaced[loss])
			ctf_stream_lose(user->losses, loss, user->unplaced[loss], 0);
	ctf_stream_flush(user->losses);
	memset(user->unplaced, 0, sizeof(user->unplaced));
}

static struct user_trace *user_trace(struct output *output, uid_t uid)
{
	for (size_t i = 0; i < output->user_count; i++)
		if (output->users[i].uid == uid)
			return &output->users[i];

	struct user_trace *user = array_push(output->users, output->user_count);
	user->uid = uid;
	user->writer = ctf_writer_create(&output->origin, uid, output->spool, &output->totals);
	user->losses = ctf_writer_add_stream(user->writer, LOSSES_SET "_0", 0, 0,
					     (struct file_limits){ 0 });
	if (output->folder)
		enter_folder(output, user);
	return user;
}

static uint64_t count_unplaced(const struct output *output, enum loss cause)
{
	uint64_t count = 0;
	for (size_t i = 0; i < output->user_count; i++)
		count += output->users[i].unplaced[cause];
	return count;
}

void output_open_part_at(struct output *output, const char *path)
{
	output->deleted_before = output->totals.deleted;
	output->before = output_totals(output);
	// These go into this part.
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		output->before.lost[loss] -= count_unplaced(output, loss);
	output->given_before = spool_given(output->spool);
	output->folder = output->parts.prefix || path ? &output->part : &output->top;
	folder_destroy(&output->part);
	output->part = (struct folder){ .fd = -1 };
	output->threads.file = (struct spool_file){ .name = TRACE_THREADS_FILE };
	output->symbols.file = (struct spool_file){ .name = TRACE_SYMBOLS_FILE };
	output->pauses.file = (struct spool_file){ .name = TRACE_PAUSES_FILE };
	struct error *err = path		 ? folder_create(&output->part, path) :
			    output->parts.prefix ? parts_begin(&output->parts, &output->part) :
						   NULL;
	if (!err && output->form != OUTPUT_FED)
		err = create_side_files(output);
	if (err)
		spool_fail(output->spool, err);
	for (size_t i = 0; i < output->user_count; i++)
		enter_folder(output, &output->users[i]);
	output_repeat_sides(output);
}

void output_open_part(struct output *output)
{
	output_open_part_at(output, NULL);
}

void output_forgive(struct output *output)
{
	spool_forgive(output->spool);
}

static struct error *create_top(struct output *output, const struct output_options *options)
{
	if (options->form == OUTPUT_FED || (options->form == OUTPUT_SNAPSHOTS && options->name))
		return NULL;
	struct error *err =
		options->form == OUTPUT_ARCHIVED ?
			folder_reuse(&output->top, options->path, &output->moved_aside) :
			folder_create(&output->top, options->path);
	if (!err)
		wills_vacate(output->top.path, output->moved_aside);
	return err;
}

struct error *output_create(const struct output_options *options, uid_t uid,
			    const struct contexts *contexts, uint64_t start, int64_t epoch_offset,
			    struct output **ret)
{
	static const char *const prefixes[OUTPUT_FED + 1] = {
		[OUTPUT_CHUNKS] = TRACE_CHUNK_PREFIX, [OUTPUT_SNAPSHOTS] = TRACE_SNAPSHOT_PREFIX
	};
	struct output *output = xcalloc(1, sizeof(*output));
	*output = (struct output){
		options->form,
		.top.fd = -1,
		.name = options->name ? xstrdup(options->name) : NULL,
		.parts = { &output->top, options->name ? NULL : prefixes[options->form],
			   .max_size = options->max_size },
		.part.fd = -1,
		.origin = { "", .epoch_offset = epoch_offset, .start = start, .contexts = *contexts,
			    .is_live = options->is_live, .is_fed = options->form == OUTPUT_FED },
		.losses_fd = -1
	};
	bool is_fed = options->form == OUTPUT_FED;
	struct error *err = create_top(output, options);
	if (!err)
		err = spool_create(is_fed ? reader_feed : NULL, options->reader, &output->spool);
	if (!err) {
		describe_origin(&output->origin, output->name ? output->name : output_path(output));
		user_trace(output, uid);
		if (options->form != OUTPUT_SNAPSHOTS)
			output_open_part(output);
		spool_wait(output->spool);
		const struct error *failure = output_failure(output);
		if (failure)
			err = error_new("cannot write to '%s': %s", output_path(output),
					failure->message);
	}
	if (err) {
		output_discard(output);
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
	for (size_t i = 0; i < output->user_count; i++) {
		ctf_writer_destroy(output->users[i].writer);
		map_destroy(&output->users[i].stream_sets, NULL);
	}
	free(output->name);
	free(output->moved_aside);
	free(output->users);
	text_destroy(&output->threads.lines);
	text_destroy(&output->symbols.lines);
	for (size_t i = 0; i < COUNT_OF(output->thread_lines); i++)
		text_destroy(&output->thread_lines[i]);
	text_destroy(&output->pauses.lines);
	for (size_t i = 0; i < COUNT_OF(output->pause_lines); i++)
		text_destroy(&output->pause_lines[i]);
	close_indirect(&output->losses_fd);
	error_destroy(output->account_failure);
	parts_destroy(&output->parts);
	folder_destroy(&output->part);
	folder_destroy(&output->top);
	free(output);
}

const char *output_path(const struct output *output)
{
	return output->top.path ? output->top.path : "";
}

const char *output_part_path(const struct output *output)
{
	return output->part.path;
}

bool output_make_room(struct output *output)
{
	if (!output->parts.max_size)
		return false;
	uint64_t bytes = spool_given(output->spool) - output->given_before;
	parts_make_room(&output->parts, bytes + PART_SLACK);
	return output->form == OUTPUT_CHUNKS && bytes >= output->parts.max_size / 8 &&
	       !output_failure(output);
}

struct ctf_writer *output_writer(struct output *output, uid_t uid)
{
	return user_trace(output, uid)->writer;
}

static uint64_t hash_marked(const char *name, size_t length, char mark)
{
	scoped_free char *marked = xasprintf("%.*s/%c", (int)length, name, mark);
	return text_hash(marked);
}

/* The files of a set "c" that is split, c_CPU_N, have the names of those of a set "c_0". */
static bool claim_set(struct map *sets, const char *name, bool is_split)
{
	const char *last = strrchr(name, '_');
	bool is_numbered = last && last[1] && !last[1 + strspn(last + 1, "0123456789")];
	if (map_get(sets, text_hash(name)))
		return false;
	if (is_split || is_numbered) {
		size_t stem = is_split ? strlen(name) : (size_t)(last - name);
		if (map_get(sets, hash_marked(name, stem, is_split ? 'n' : 's')))
			return false;
		map_put(sets, hash_marked(name, stem, is_split ? 's' : 'n'), sets);
	}
	map_put(sets, text_hash(name), sets);
	return true;
}

char *output_name_streams(struct output *output, uid_t uid, const char *channel, bool per_cpu,
			  bool is_split)
{
	struct map *sets = &user_trace(output, uid)->stream_sets;
	claim_set(sets, LOSSES_SET, false);
	claim_set(sets, UNWRITTEN_SET, false);
	for (unsigned copy = !per_cpu;; copy++) {
		char *name = copy ? xasprintf("%s-%u", channel, copy) : xstrdup(channel);
		if (claim_set(sets, name, is_split))
			return name;
		free(name);
	}
}

void output_lose(struct output *output, uid_t uid, enum loss cause, uint64_t count, uint64_t since,
		 uint64_t until)
{
	struct user_trace *user = user_trace(output, uid);
	user->losses->time = MAX(user->losses->time, since);
	if (output->folder)
		ctf_stream_lose(user->losses, cause, count, until);
	else
		user->unplaced[cause] += count;
	ctf_stream_flush(user->losses);
}

void output_count_cut(struct output *output, uint64_t count)
{
	output->own.cut += count;
}

void output_count_unreadable(struct output *output, uint64_t count)
{
	output->own.unreadable += count;
}

void output_count_unbinned(struct output *output, uint64_t count)
{
	output->own.unbinned += count;
}

void output_count_state(struct output *output, uint64_t count)
{
	output->own.of_state += count;
}

struct totals totals_since(struct totals now, const struct totals *before)
{
	now.events -= before->events;
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		now.lost[loss] -= before->lost[loss];
	now.all_lost -= before->all_lost;
	now.cut -= before->cut;
	now.unreadable -= before->unreadable;
	now.of_state -= before->of_state;
	now.clamped -= before->clamped;
	now.unbinned -= before->unbinned;
	now.deleted -= before->deleted;
	return now;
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
	totals.deleted = output->parts.deleted_events + output->totals.deleted;
	totals.parts = output->parts.made;
	totals.clamped = output->totals.clamped;
	memcpy(totals.lost, output->totals.lost, sizeof(totals.lost));
	totals.lost[LOSS_WRITE_FAILED] = unwritten;
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		totals.lost[loss] += count_unplaced(output, loss);
		totals.all_lost += totals.lost[loss];
	}
	return totals;
}

const struct error *output_failure(struct output *output)
{
	return spool_state(output->spool).failure;
}

/* Of the part that is ending. */
static struct error *write_losses(struct output *output, const struct totals *now)
{
	struct totals part = totals_since(*now, &output->before);
	scoped_text struct text text = { 0 };
	text_printf(&text, "recorded %" PRIu64 "\n",
		    part.events - (output->totals.deleted - output->deleted_before));
	text_printf(&text, "cut %" PRIu64 "\nclamped %" PRIu64 "\nunreadable %" PRIu64 "\n",
		    part.cut, part.clamped, part.unreadable);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		text_printf(&text, "lost.%s %" PRIu64 "\n", loss_cause(loss)->name,
			    part.lost[loss]);
	int code = file_write(output->losses_fd, text.data, text.length, 0);
	if (!code && ftruncate(output->losses_fd, (off_t)text.length) < 0)
		code = errno;
	return code ? error_os(code, "cannot write '" TRACE_LOSSES_FILE "'") : NULL;
}

/* In a stream of its own, since the others lack packets. */
void output_write_unwritten(struct output *output, uint64_t time)
{
	struct spool_state state = spool_state(output->spool);
	spool_resume(output->spool);
	if (!output->unwritten)
		output->unwritten = ctf_writer_add_stream(output->users[0].writer,
							  UNWRITTEN_SET "_0", 0, 0,
							  (struct file_limits){ 0 });
	struct ctf_stream *stream = output->unwritten;
	struct ctf_totals totals = output->totals;
	stream->time = state.unwritten_since ? state.unwritten_since : time;
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (state.unwritten[loss] > output->unwritten_told[loss])
			ctf_stream_lose(stream, loss,
					state.unwritten[loss] - output->unwritten_told[loss], time);
	memcpy(output->unwritten_told, state.unwritten, sizeof(state.unwritten));
	ctf_stream_flush(stream);
	// They have been counted already.
	output->totals = totals;
	spool_wait(output->spool);
}

static void close_part(struct output *output, uint64_t time, bool is_last)
{
	for (size_t i = 0; i < output->user_count; i++)
		ctf_writer_leave(output->users[i].writer);
	output_flush_sides(output);
	spool_wait(output->spool);
	output->final = output_totals(output);
	output->finished = is_last;
	if (output->losses_fd >= 0)
		error_keep(&output->account_failure, write_losses(output, &output->final));
	close_indirect(&(int){ take_fd(&output->losses_fd) });
	if (is_last && output_failure(output))
		output_write_unwritten(output, time);
	if (output->parts.prefix) {
		uint64_t size = output->parts.max_size ? folder_measure(output->folder) : 0;
		parts_make_room(&output->parts, size + TOP_SLACK);
		parts_end(&output->parts, output->folder, size,
			  output->final.events - output->before.events);
		output->final.deleted = output->parts.deleted_events;
	}
	error_keep(&output->account_failure, folder_hand_over(&output->part));
	if (is_last || output->form != OUTPUT_ARCHIVED)
		error_keep(&output->account_failure, folder_hand_over(&output->top));
	output->folder = NULL;
}

void output_close_part(struct output *output, uint64_t time)
{
	close_part(output, time, false);
}

void output_settle(struct output *output, uint64_t time)
{
	bool stirs = output->origin.is_live && output->totals.streams != output->streams_settled;
	output->streams_settled = output->totals.streams;
	for (size_t i = 0; i < output->user_count; i++) {
		ctf_writer_settle(output->users[i].writer, time);
		if (stirs)
			ctf_writer_stir(output->users[i].writer);
	}
	output_flush_sides(output);
	spool_wait(output->spool);
}

struct error *output_account(struct output *output, bool is_complete)
{
	struct totals totals = output_totals(output);
	if (output->losses_fd < 0)
		return NULL;
	if (is_complete)
		return write_losses(output, &totals);
	if (ftruncate(output->losses_fd, 0) == 0)
		fallocate(output->losses_fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_SIZE);
	return NULL;
}

void output_set_epoch(struct output *output, int64_t epoch_offset)
{
	output->origin.epoch_offset = epoch_offset;
	for (size_t i = 0; i < output->user_count; i++)
		ctf_writer_rewrite(output->users[i].writer);
	spool_wait(output->spool);
}

struct error *output_finish(struct output *output, uint64_t time)
{
	close_part(output, time, true);
	return take_ptr(&output->account_failure);
}

void output_discard(struct output *output)
{
	if (output->spool)
		spool_wait(output->spool);
	folder_remove(&output->part);
	folder_remove(&output->top);
}

void output_release(const struct output *output)
{
	folder_unlock(&output->top);
}
