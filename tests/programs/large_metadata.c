/* Makes a trace's metadata large with the labels of an enum, and then emits 100,000 ticks. */
#include <sched.h>

#include "common.h"

#define LABEL(n) WEFT_LABEL("a label that is long enough to take up room in the metadata", n)
#define LABELS_4(n) LABEL(n), LABEL(n + 1), LABEL(n + 2), LABEL(n + 3)
#define LABELS_16(n) LABELS_4(n), LABELS_4(n + 4), LABELS_4(n + 8), LABELS_4(n + 12)
WEFT_ENUM_TYPE(wordy, LABELS_16(0), LABELS_16(16), LABELS_16(32), LABELS_16(48));

#define TYPES_4(each, name) each(name##a) each(name##b) each(name##c) each(name##d)
#define TYPES_16(each, name) \
	TYPES_4(each, name##a) TYPES_4(each, name##b) TYPES_4(each, name##c) TYPES_4(each, name##d)
#define TYPES(each) TYPES_16(each, a) TYPES_16(each, b) TYPES_16(each, c) TYPES_16(each, d)
#define DECLARE(name) WEFT_EVENT(wordy, name, WEFT_ENUM(wordy, value));
#define EMIT(name) weft_trace(wordy, name, 0);

TYPES(DECLARE)
WEFT_EVENT(test, tick, WEFT_U64(n));

int main(void)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	check(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
	TYPES(EMIT)
	for (uint64_t n = 0; n < 100000; n++)
		weft_trace(test, tick, n);
}
