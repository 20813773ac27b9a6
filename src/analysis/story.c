#include "analysis/story.h"

#include <sys/param.h>

#include "event/loss.h"

struct error *story_init(struct story *story, const struct reader *reader,
			 const struct chosen_pairs *chosen, bool keeps_mangling)
{
	*story = (struct story){ .tasks = { reader, .meanings = &story->meanings,
					    .is_scoped = reader_has_wefts(reader) },
				 .opens_at = INT64_MAX,
				 .phase.until = INT64_MIN };
	struct error *err = meanings_init(&story->meanings, reader, chosen, keeps_mangling);
	pairs_init(&story->pairs, &story->meanings);
	return err;
}

void story_destroy(struct story *story)
{
	pairs_destroy(&story->pairs);
	tasks_destroy(&story->tasks);
	meanings_destroy(&story->meanings);
}

bool loss_leaves_gap(const struct event *loss)
{
	// These are upper bounds, or take both halves of a pair.
	return loss->loss_cause != LOSS_SKIPPED && loss->loss_cause != LOSS_UNREADABLE &&
	       loss->loss_cause != LOSS_NO_STATE && loss->loss_cause != LOSS_MISSED_RETURN;
}

/* States are known up to a pause, and after it only by later events. */
static void pass_phase(struct story *story, int64_t time)
{
	if (!story->phase.is_paused)
		tasks_settle(&story->tasks, MIN(story->phase.until, time));
	story->phase = pauses_phase(reader_kernel_pauses(story->tasks.reader), time);
	tasks_forget(&story->tasks, story->phase.since);
}

void story_take_break(struct story *story, const struct event *event)
{
	if (!event->type) {
		if (loss_leaves_gap(event))
			pairs_lose(&story->pairs, event, loss_end(event));
		return;
	}
	if (!story->has_begun) {
		story->has_begun = true;
		story->first = story->tasks.start = MIN(story->opens_at, event->wall_time);
		story->clock_offset = (int64_t)((uint64_t)event->wall_time - event->time);
		story->phase =
			pauses_phase(reader_kernel_pauses(story->tasks.reader), story->first);
	}
	if (event->wall_time >= story->phase.until)
		pass_phase(story, event->wall_time);
	if (event->gap)
		pairs_lose(&story->pairs, event, event->wall_time);
	if (event->gap && event->is_kernel)
		tasks_forget(&story->tasks, event->wall_time);
}

void story_finish(struct story *story)
{
	pairs_finish(&story->pairs);
	if (story->has_begun && (story->phase.is_paused || story->phase.until < story->last))
		pass_phase(story, story->last);
	tasks_finish(&story->tasks, story->last);
}
