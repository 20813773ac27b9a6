/* Counts what an output has recorded and lost, and writes that to each part's file of losses. */
#include "output/output_state.h"

#include <errno.h>

#include <unistd.h>

#include "base/file.h"
#include "ctf/sidecar/account.h"

static uint64_t count_unplaced(const struct output *output, enum loss cause)
{
	uint64_t count = 0;
	for (size_t i = 0; i < output->user_count; i++)
		count += output->users[i].unplaced[cause];
	return count;
}

void output_begin_totals(struct output *output)
{
	output->before = output_totals(output);
	// These go into this part.
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		output->before.lost[loss] -= count_unplaced(output, loss);
}

void output_count_truncated(struct output *output, uint64_t count)
{
	output->own.truncated += count;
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
	now.truncated -= before->truncated;
	now.unreadable -= before->unreadable;
	now.stacks -= before->stacks;
	now.unnamed -= before->unnamed;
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
	uint64_t unwritten = state.unwritten_events;
	struct totals totals = output->own;
	totals.events = output->totals.events - unwritten;
	totals.bytes = state.bytes;
	struct retention_state retained = retention_state(output->parts.retention);
	totals.deleted += retained.deleted_events;
	totals.deleted_for_disk = retained.bytes_when_full != 0;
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

uint64_t output_count_events_in_part(const struct output *output, const struct totals *now)
{
	struct totals part = totals_since(*now, &output->before);
	// Where parts are deleted whole, only trimming takes events out of the open one.
	return part.events - (output->parts.prefix ? output->trimmed_events : part.deleted);
}

struct error *output_write_losses(struct output *output, const struct totals *now, uint64_t end,
				  bool is_continued)
{
	struct totals part = totals_since(*now, &output->before);
	struct part_account account = { output_count_events_in_part(output, now),
					output->parts.prefix ? now->deleted : part.deleted,
					part.truncated,
					part.clamped,
					part.unreadable,
					part.stacks,
					part.unnamed,
					.begin = output->part_begin,
					.end = end,
					.killed_at = output->killing,
					.is_continued = is_continued };
	memcpy(account.lost, part.lost, sizeof(account.lost));
	scoped_text struct text text = { 0 };
	part_account_format(&text, &account);
	int code = file_write(output->losses_fd, text.data, text.length, 0);
	if (!code && ftruncate(output->losses_fd, (off_t)text.length) < 0)
		code = errno;
	return code ? error_os(code, "cannot write '" TRACE_LOSSES_FILE "'") : NULL;
}
