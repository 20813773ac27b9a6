#include "analysis/format/tree_gaps.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

struct tree_gap {
	struct tree_position begin;
	int64_t end;
	int64_t latest_end; /* the latest `end` of this gap and those before it */
	int64_t clock_offset;
	const struct recording_state *recording;
	uint64_t lost; /* 0 if the trace does not count the missing events */
	uint64_t cause;
	bool is_placed;
};

void tree_gaps_note(struct call_tree *tree, const struct event *event, int64_t order)
{
	int64_t end = event->type ? event->wall_time : loss_end(event);
	int64_t before = tree->gap_count ? tree->gaps[tree->gap_count - 1].latest_end : INT64_MIN;
	*array_push(tree->gaps, tree->gap_count) = (struct tree_gap){
		.begin = { event->wall_time, order },
		.end = end,
		.latest_end = MAX(before, end),
		.clock_offset = (int64_t)((uint64_t)event->wall_time - event->time),
		.recording = trace_state_recording(&tree->state, event),
		.lost = event->type ? 0 : event->lost,
		.cause = event->loss_cause,
	};
}

static void add_loss(struct call_tree *tree, uint32_t thread, struct tree_gap *gap)
{
	scoped_text struct text text = { 0 };
	const char *cause = loss_cause(gap->cause)->name;
	if (tree->printer.json) {
		struct document document = { &text, .format = DOCUMENT_JSON };
		document_open_object(&document, NULL);
		document_unsigned(&document, "count", gap->lost);
		document_text(&document, "cause", cause);
		document_close(&document);
		text.length--;
	} else {
		text_printf(&text, " count=%" PRIu64 " cause=%s", gap->lost, cause);
	}
	struct tree_node node = { gap->begin,	       .name = LOSS_EVENT,
				  .thread = thread,    .lengths[PART_FIELDS] = text.length,
				  .kind = NODE_LOSS,   .is_shown = gap->lost,
				  .is_in_kernel = true };
	tree_sort_add(tree->nodes, &node, text.data);
	gap->is_placed = true;
}

static void add_losses(struct call_tree *tree, const struct tree_thread *thread)
{
	size_t at = 0;
	for (size_t high = tree->gap_count; at < high;) {
		size_t middle = at + (high - at) / 2;
		if (tree->gaps[middle].latest_end < thread->first)
			at = middle + 1;
		else
			high = middle;
	}
	for (; at < tree->gap_count && tree->gaps[at].begin.time <= thread->last; at++)
		if (tree->gaps[at].end >= thread->first &&
		    tree->gaps[at].recording == thread->thread->recording)
			add_loss(tree, thread->number, &tree->gaps[at]);
}

/* The gaps of a recording also have the times between chunks, which get no line. */
static void add_pauses(struct call_tree *tree, const struct tree_thread *thread)
{
	const struct pauses *gaps = &thread->thread->recording->info->gaps;
	const struct pauses *pauses = reader_pauses(tree->printer.reader);
	for (struct pause gap = pauses_find_next(gaps, MAX(thread->first, tree->begin));
	     gap.begin < MIN(thread->last, tree->end); gap = pauses_find_next(gaps, gap.end)) {
		struct pause pause;
		bool is_pause = pauses_find_overlap(pauses, gap.begin, gap.end, &pause);
		pause = is_pause ? pause : gap;
		struct tree_node node = { { pause.begin, INT64_MAX - 1 },
					  .duration = (uint64_t)pause.end - pause.begin,
					  .name = "weft:paused",
					  .thread = thread->number,
					  .kind = NODE_PAUSE,
					  .is_shown = is_pause,
					  .has_duration = true,
					  .is_in_kernel = true };
		tree_sort_add(tree->nodes, &node, NULL);
	}
}

void tree_gaps_add_nodes(struct call_tree *tree)
{
	for (size_t i = 0; i < tree->thread_count; i++) {
		if (tree->threads[i]->first > tree->threads[i]->last)
			continue;
		add_losses(tree, tree->threads[i]);
		add_pauses(tree, tree->threads[i]);
	}
	for (size_t i = 0; i < tree->gap_count; i++) {
		if (tree->gaps[i].is_placed || !tree->gaps[i].lost)
			continue;
		tree->clock_offset = tree->gaps[i].clock_offset;
		add_loss(tree, tree->thread_count, &tree->gaps[i]);
	}
}
