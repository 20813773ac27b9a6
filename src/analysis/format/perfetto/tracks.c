#include "analysis/format/perfetto/tracks.h"

#include <stdlib.h>

/* The ids that replace clashing ones begin here, above any that Linux gives out. */
enum { SPARE_IDS = 1 << 22 };

/* A track for the instances that do not nest on their thread's track. */
struct overflow_track {
	uint64_t track;
	int64_t free_from;
	struct overflow_track *next;
};

/* The overflow tracks of one pair in one process, in the order in which they became free. */
struct overflow_queue {
	struct overflow_track *first, *last;
};

int64_t tracks_id(struct tracks *tracks, const struct recording_state *recording, uint32_t pid_ns,
		  int64_t id)
{
	uint64_t key = ((uint64_t)pid_ns << 32 | (uint32_t)id) +
		       recording->info->boot * UINT64_C(0x9e3779b97f4a7c15);
	uintptr_t shown = id > 0 ? (uintptr_t)map_get(&tracks->ids, key) : 0;
	if (shown || id <= 0)
		return (int64_t)shown;
	shown = id >= SPARE_IDS || map_get(&tracks->taken_ids, id) ? SPARE_IDS + tracks->ids.count :
								     (uintptr_t)id;
	map_put(&tracks->taken_ids, shown, tracks);
	map_put(&tracks->ids, key, (void *)shown);
	return (int64_t)shown;
}

static uint64_t process_track(struct tracks *tracks, const struct thread *known, int64_t pid)
{
	uintptr_t track = (uintptr_t)map_get(&tracks->process_tracks, pid);
	if (track || !pid)
		return track;
	map_put(&tracks->process_tracks, pid, (void *)(track = tracks_new(tracks)));
	packets_process(tracks->packets, track, pid, thread_process_name(known));
	return track;
}

const struct thread_track *tracks_add_thread(struct tracks *tracks, struct thread *known)
{
	if (known->user_data)
		return known->user_data;
	struct thread_track *shown = known->user_data = xcalloc(1, sizeof(*shown));
	shown->tid = tracks_id(tracks, known->recording, known->pid_ns, known->tid);
	shown->pid = known->pid > 0 ?
			     tracks_id(tracks, known->recording, known->pid_ns, known->pid) :
			     shown->tid;
	// Another recording may have the same thread.
	const struct thread_track *same = shown->tid ? map_get(&tracks->thread_tracks, shown->tid) :
						       NULL;
	if (same && same->pid == shown->pid)
		return memcpy(shown, same, sizeof(*shown));
	map_put(&tracks->thread_tracks, shown->tid, shown);
	shown->process_track = process_track(tracks, known, shown->pid);
	shown->track = shown->tid ? tracks_new(tracks) :
		       shown->pid ? shown->process_track :
				    NO_THREAD_TRACK;
	if (shown->tid)
		packets_thread(tracks->packets, shown->track, shown->pid, shown->tid,
			       thread_latest_name(known));
	else if (!shown->pid && !tracks->has_no_thread_track)
		packets_track(tracks->packets, NO_THREAD_TRACK, 0, "Events of no known thread");
	tracks->has_no_thread_track |= shown->track == NO_THREAD_TRACK;
	return shown;
}

const struct thread_track *tracks_find_thread(struct tracks *tracks, struct thread *thread)
{
	struct thread *known = trace_state_counterpart(tracks->first_pass, thread);
	return tracks_add_thread(tracks, known ? known : thread);
}

uint64_t tracks_take_overflow(struct tracks *tracks, struct thread *thread,
			      const struct pair_type *type, int64_t begin, int64_t end)
{
	uint64_t parent = tracks_find_thread(tracks, thread)->process_track,
		 key = parent << 32 | type->index;
	struct overflow_queue *queue = map_get(&tracks->overflow_queues, key);
	if (!queue)
		map_put(&tracks->overflow_queues, key, queue = xcalloc(1, sizeof(*queue)));
	struct overflow_track *overflow = queue->first;
	if (overflow && overflow->free_from <= begin) {
		queue->first = overflow->next;
	} else {
		overflow = xcalloc(1, sizeof(*overflow));
		overflow->track = tracks_new(tracks);
		packets_track(tracks->packets, overflow->track, parent, type->name);
	}
	*overflow = (struct overflow_track){ overflow->track, .free_from = end };
	*(queue->first ? &queue->last->next : &queue->first) = overflow;
	queue->last = overflow;
	return overflow->track;
}

static void overflow_queue_destroy(void *queue)
{
	for (struct overflow_track *overflow = ((struct overflow_queue *)queue)->first, *next;
	     overflow; overflow = next) {
		next = overflow->next;
		free(overflow);
	}
	free(queue);
}

void tracks_destroy(struct tracks *tracks)
{
	map_destroy(&tracks->ids, NULL);
	map_destroy(&tracks->taken_ids, NULL);
	map_destroy(&tracks->process_tracks, NULL);
	map_destroy(&tracks->thread_tracks, NULL);
	map_destroy(&tracks->overflow_queues, overflow_queue_destroy);
}
