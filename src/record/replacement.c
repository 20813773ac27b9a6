#include "record/replacement.h"

#include <unistd.h>

struct error *replaceable_open(struct replaceable_recorder *instance,
			       struct recorder_options *options,
			       const struct replaceable_recorder *predecessor,
			       warning_handler *warn)
{
	options->starts_paused = true;
	recorder_options_set_predecessor(options, predecessor ? predecessor->recorder : NULL);
	return recorder_create(options, geteuid(), warn, &instance->recorder);
}

void replaceable_set_running(struct replaceable_recorder *instance, bool runs)
{
	if (!instance->recorder || runs == instance->is_running)
		return;
	instance->is_running = runs;
	recorder_pause(instance->recorder, !runs);
}

void replaceable_take_over(struct replaceable_recorder *instance,
			   struct replaceable_recorder *predecessor, bool runs)
{
	if (runs && instance->recorder && predecessor && predecessor->recorder &&
	    predecessor->is_running) {
		recorder_take_over(instance->recorder, predecessor->recorder);
		instance->is_running = true;
	}
	replaceable_set_running(instance, runs);
	if (!predecessor)
		return;
	if (predecessor->recorder)
		recorder_retire(predecessor->recorder);
	predecessor->is_running = false;
	predecessor->retired_at = clock_ns(CLOCK_MONOTONIC);
}

uint64_t replaceable_expiry(const struct replaceable_recorder *instance,
			    struct retirement_limits limits, size_t later_retired)
{
	if (!instance->retired_at)
		return UINT64_MAX;
	if (!instance->recorder || later_retired >= limits.count)
		return 0;
	return limits.duration == UINT64_MAX ? UINT64_MAX : instance->retired_at + limits.duration;
}

void replaceable_finish(struct replaceable_recorder *instance)
{
	if (!instance->recorder)
		return;
	recorder_stop(instance->recorder);
	error_destroy(recorder_finish(instance->recorder, true));
}
