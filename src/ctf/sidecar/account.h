/*
 * The account of a part of a recording: how many events the part holds and lacks, and what time it
 * covers. A part is a chunk, a snapshot, or the whole of an undivided recording. The recorder
 * writes the account to the sidecar file "losses" as the part ends, so that file is empty if the
 * recorder was killed. The file has a line "KEY NUMBER" for each fact; see docs/trace-format.md.
 */
#pragma once

#include "base/text.h"
#include "event/loss.h"

/* Times are in nanoseconds by the trace's clock. output/totals.h explains the counts. */
struct part_account {
	uint64_t recorded; /* the events that the part holds */
	uint64_t deleted;  /* events that were written, and then deleted to make room */
	uint64_t truncated;
	uint64_t clamped; /* events that got a later time, to keep their stream in order */
	uint64_t unreadable;
	uint64_t lost_stacks;
	uint64_t unnamed_threads;
	uint64_t lost[LOSS_COUNT];
	uint64_t begin;
	uint64_t end;
	uint64_t killed_at; /* when the traced programs were killed, or 0 */
	bool is_continued;  /* whether the recording went on after this part */

	/* Only part_account_parse() sets the next two members. */
	bool is_written; /* whether the recorder lived to write the account */
	bool has_times;	 /* whether `begin` and `end` are known; trace format 1 lacks them */
};

/* Appends the text of an account's file. */
void part_account_format(struct text *out, const struct part_account *account);
/*
 * Parses the text of an account's file. Only `recorded`, `deleted`, the times and the flags are
 * read, since no reader needs the rest. What the text lacks is 0.
 */
struct part_account part_account_parse(const char *text);
