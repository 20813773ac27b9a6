#include "cli/common/interruption.h"

#include <signal.h>

#include "base/memory.h"
#include "base/units.h"

#define LONG_WORK NS_PER_S
#define REPEAT_DELAY_MAX (250 * NS_PER_MS)

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };

static void discard_stop_signals(void)
{
	sigset_t stops;
	sigemptyset(&stops);
	for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
		sigaddset(&stops, stop_signals[i]);
	while (sigtimedwait(&stops, NULL, &(struct timespec){ 0 }) > 0)
		continue;
}

static bool poll_signals(struct cancellation *cancellation)
{
	struct interruption *interruption = (struct interruption *)cancellation;
	uint64_t elapsed = clock_ns(CLOCK_MONOTONIC) - interruption->began;
	if (interruption->has_stopped && elapsed < REPEAT_DELAY_MAX)
		discard_stop_signals();
	sigset_t pending;
	if (elapsed < LONG_WORK || sigpending(&pending) < 0)
		return false;
	for (size_t i = 0; i < COUNT_OF(stop_signals); i++)
		if (sigismember(&pending, stop_signals[i]))
			interruption->signal = stop_signals[i];
	return interruption->signal;
}

void interruption_begin(struct interruption *interruption, bool has_stopped)
{
	interruption->cancellation.poll = poll_signals;
	interruption->began = clock_ns(CLOCK_MONOTONIC);
	interruption->has_stopped = has_stopped;
	if (has_stopped)
		discard_stop_signals();
}
