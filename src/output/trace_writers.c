#include "output/trace_writers.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/string_map.h"

#define LOSSES_SET CHANNEL_DEFAULT "-losses"
#define UNWRITTEN_SET CHANNEL_DEFAULT "-unwritten"

struct user_trace {
	uid_t uid;
	struct ctf_writer *writer;
	struct ctf_stream *losses;
	struct string_map stream_sets;
	uint64_t waiting_losses[LOSS_COUNT];
};

void trace_writers_destroy(struct trace_writers *writers)
{
	for (size_t i = 0; i < writers->user_count; i++) {
		ctf_writer_destroy(writers->users[i].writer);
		string_map_destroy(&writers->users[i].stream_sets, NULL);
	}
	free(writers->users);
}

static void begin_trace(const struct trace_writers *writers, struct user_trace *user)
{
	ctf_writer_begin_part(user->writer, writers->rewinds);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (user->waiting_losses[loss])
			ctf_stream_record_loss(user->losses, loss, user->waiting_losses[loss], 0);
	ctf_stream_flush(user->losses);
	memset(user->waiting_losses, 0, sizeof(user->waiting_losses));
}

static struct user_trace *get_user(struct trace_writers *writers, uid_t uid)
{
	for (size_t i = 0; i < writers->user_count; i++)
		if (writers->users[i].uid == uid)
			return &writers->users[i];

	struct user_trace *user = array_push(writers->users, writers->user_count);
	user->uid = uid;
	user->writer = ctf_writer_create(&writers->origin, uid, writers->sink, &writers->totals);
	user->losses = ctf_writer_add_loss_stream(user->writer, LOSSES_SET "_0");
	if (writers->is_in_part)
		begin_trace(writers, user);
	return user;
}

struct ctf_writer *trace_writers_get(struct trace_writers *writers, uid_t uid)
{
	return get_user(writers, uid)->writer;
}

void trace_writers_begin_part(struct trace_writers *writers)
{
	writers->is_in_part = true;
	for (size_t i = 0; i < writers->user_count; i++)
		begin_trace(writers, &writers->users[i]);
}

void trace_writers_end_part(struct trace_writers *writers)
{
	for (size_t i = 0; i < writers->user_count; i++)
		ctf_writer_end_part(writers->users[i].writer);
	writers->is_in_part = false;
}

void trace_writers_flush(struct trace_writers *writers, uint64_t time)
{
	for (size_t i = 0; i < writers->user_count; i++)
		ctf_writer_flush_streams(writers->users[i].writer, time);
}

void trace_writers_set_epoch(struct trace_writers *writers, int64_t epoch_offset)
{
	writers->origin.epoch_offset = epoch_offset;
	for (size_t i = 0; i < writers->user_count; i++)
		ctf_writer_rewrite_metadata(writers->users[i].writer);
}

/* The kinds of key in a trace's `stream_sets`. */
enum { KEY_SET_NAME, KEY_SPLIT_SET, KEY_NUMBERED_STEM };

/*
 * Reserves the name of a set of streams, or returns false if their files could clash with those of
 * another set. A set "c" that is split into files, c_CPU_N, clashes with a set "c_0".
 */
static bool claim_set(struct string_map *sets, const char *name, bool is_split)
{
	const char *last = strrchr(name, '_');
	bool is_numbered = last && last[1] && !last[1 + strspn(last + 1, "0123456789")];
	if (string_map_get(sets, tagged_key(name, KEY_SET_NAME)))
		return false;
	if (is_split || is_numbered) {
		struct string_key stem = { name, is_split ? strlen(name) : (size_t)(last - name),
					   is_split ? KEY_NUMBERED_STEM : KEY_SPLIT_SET };
		if (string_map_get(sets, stem))
			return false;
		stem.tag = is_split ? KEY_SPLIT_SET : KEY_NUMBERED_STEM;
		string_map_put(sets, stem, sets);
	}
	string_map_put(sets, tagged_key(name, KEY_SET_NAME), sets);
	return true;
}

char *trace_writers_name_streams(struct trace_writers *writers, uid_t uid, const char *channel,
				 bool per_cpu, bool is_split)
{
	struct string_map *sets = &get_user(writers, uid)->stream_sets;
	claim_set(sets, LOSSES_SET, false);
	claim_set(sets, UNWRITTEN_SET, false);
	for (unsigned copy = !per_cpu;; copy++) {
		char *name = copy ? xasprintf("%s-%u", channel, copy) : xstrdup(channel);
		if (claim_set(sets, name, is_split))
			return name;
		free(name);
	}
}

void trace_writers_record_loss(struct trace_writers *writers, uid_t uid, enum loss cause,
			       uint64_t count, uint64_t since, uint64_t until)
{
	struct user_trace *user = get_user(writers, uid);
	user->losses->time = MAX(user->losses->time, since);
	if (writers->is_in_part)
		ctf_stream_record_loss(user->losses, cause, count, until);
	else
		user->waiting_losses[cause] += count;
	ctf_stream_flush(user->losses);
}

uint64_t trace_writers_count_waiting(const struct trace_writers *writers, enum loss cause)
{
	uint64_t count = 0;
	for (size_t i = 0; i < writers->user_count; i++)
		count += writers->users[i].waiting_losses[cause];
	return count;
}

void trace_writers_report_unwritten(struct trace_writers *writers, const struct sink_losses *losses)
{
	ctf_writer_report_unwritten(writers->users[0].writer, UNWRITTEN_SET "_0", losses);
}
