#include "analysis/state/recording_state.h"

#include <stdlib.h>

#include "base/units.h"
#include "ctf/common/format.h"

static void thread_destroy(void *thread)
{
	free(((struct thread *)thread)->nesting);
	free(((struct thread *)thread)->user_data);
	free(thread);
}

void recording_state_init(struct recording_state *recording, struct type_infos *infos,
			  const struct recording_info *recording_info)
{
	*recording = (struct recording_state){ infos->reader, recording_info,
					       .is_scoped = recording_info->is_from_weft,
					       .period.until = INT64_MIN };
	size_t count;
	const struct event_type *const *types = reader_types(infos->reader, &count);
	// Weft declares an event only when it occurs, and perhaps no device has interrupted. So its
	// traces need not declare the handlers' events.
	bool has_timers = false, has_softirqs = false, has_handlers = recording_info->is_from_weft;
	for (size_t i = 0; i < count; i++) {
		if (infos->recordings.of_type[i] != recording_info->index)
			continue;
		struct type_info *info = &infos->of_type[i];
		info->recording = recording;
		recording->has_switches |= info->kind == EVENT_KIND_SWITCH;
		recording->has_wakeups |= info->kind == EVENT_KIND_WAKING ||
					  info->kind == EVENT_KIND_WAKEUP;
		recording->has_wakeup_targets |= info->kind == EVENT_KIND_WAKEUP;
		recording->shows_deaths |= info->kind == EVENT_KIND_SWITCH ||
					   info->kind == EVENT_KIND_EXIT;
		if (info->kind != EVENT_KIND_INTERRUPT_ENTRY)
			continue;
		has_timers |= info->interrupt == WAKE_TIMER &&
			      !text_has_prefix(types[i]->name, "timer_expire");
		has_softirqs |= info->sched_fields[SCHED_FIELD_VECTOR] >= 0;
		has_handlers |= info->sched_fields[SCHED_FIELD_COMM] >= 0;
	}
	recording->has_interrupts = has_timers && has_softirqs && has_handlers;
}

void recording_state_destroy(struct recording_state *recording)
{
	map_destroy(&recording->ended_processes, free);
	map_destroy(&recording->absent_cpus, NULL);
	map_destroy(&recording->threads, thread_destroy);
	map_destroy(&recording->tasks, free);
	map_destroy(&recording->cpus, free);
}

static struct covered_time *find_covered_time(const struct recording_state *recording, int64_t tid)
{
	uint64_t key = (uint64_t)recording->info->boot << 32 | (uint32_t)tid;
	struct covered_time *covered = map_get(recording->covered_times, key);
	if (!covered)
		map_put(recording->covered_times, key, covered = xcalloc(1, sizeof(*covered)));
	return covered;
}

struct task *recording_state_add_task(struct recording_state *recording, int64_t tid)
{
	struct task *task = xcalloc(1, sizeof(*task));
	*task = (struct task){ .tid = tid,
			       .pid = -1,
			       .since = recording->start,
			       .ran_on_absent_cpu_until = INT64_MIN };
	task->covered = recording->covered_times && tid ? find_covered_time(recording, tid) : NULL;
	map_put(&recording->tasks, tid, task);
	return task;
}

struct cpu_state *recording_state_add_cpu(struct recording_state *recording, int64_t number)
{
	struct cpu_state *cpu = xcalloc(1, sizeof(*cpu));
	cpu->since = recording->start;
	map_put(&recording->cpus, number, cpu);
	return cpu;
}

bool recording_state_was_killed_at(const struct recording_state *recording, int64_t time)
{
	// A terminal's signal or a crash reaches the program before the recorder learns of it.
	const uint64_t lead = 500 * NS_PER_MS;
	int64_t killed_at = recording->info->killed_at;
	return killed_at != INT64_MAX &&
	       (time < killed_at ? (uint64_t)killed_at - time < lead :
				   (uint64_t)time - killed_at < KILL_WINDOW_NS);
}

int64_t recording_state_last_recorded(const struct recording_state *recording)
{
	struct pause_period last =
		pauses_period_at(&recording->info->gaps, MAX(recording->end, INT64_MIN + 1) - 1);
	return last.is_paused ? last.since : recording->end;
}
