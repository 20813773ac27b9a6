#include "base/stop_signals.h"

#include "base/memory.h"

static const int numbers[] = { SIGINT, SIGTERM, SIGHUP };

sigset_t stop_signals(void)
{
	sigset_t set;
	sigemptyset(&set);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		sigaddset(&set, numbers[i]);
	return set;
}

int stop_signals_find_pending(void)
{
	sigset_t pending;
	sigpending(&pending);
	for (size_t i = 0; i < COUNT_OF(numbers); i++)
		if (sigismember(&pending, numbers[i]))
			return numbers[i];
	return 0;
}

void stop_signals_discard_pending(void)
{
	sigset_t set = stop_signals();
	while (sigtimedwait(&set, NULL, &(struct timespec){ 0 }) > 0)
		continue;
}
