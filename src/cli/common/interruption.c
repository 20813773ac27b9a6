#include "cli/common/interruption.h"

#include "base/stop_signals.h"

#define LONG_WORK NS_PER_S

static bool poll_signals(struct cancellation *cancellation)
{
	struct interruption *interruption = (struct interruption *)cancellation;
	uint64_t elapsed = clock_ns(CLOCK_MONOTONIC) - interruption->began;
	if (interruption->has_stopped && elapsed < STOP_REPEAT_DELAY_MAX)
		stop_signals_discard_pending();
	if (elapsed >= LONG_WORK)
		interruption->signal = stop_signals_find_pending();
	return interruption->signal;
}

void interruption_begin(struct interruption *interruption, bool has_stopped)
{
	interruption->cancellation.poll = poll_signals;
	interruption->began = clock_ns(CLOCK_MONOTONIC);
	interruption->has_stopped = has_stopped;
	if (has_stopped)
		stop_signals_discard_pending();
}
