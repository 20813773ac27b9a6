#include "analysis/state/wakers.h"

#include <stdlib.h>

#include "base/escape.h"

static const struct {
	const char *name;
	const char *words;
} sources[WAKE_SOURCE_COUNT] = {
	[WAKE_TASK] = { "task", NULL },
	[WAKE_TIMER] = { "timer", "a timer" },
	[WAKE_DISK] = { "disk", "the disk" },
	[WAKE_NETWORK] = { "network", "the network" },
	[WAKE_INTERRUPT] = { "interrupt", "an interrupt" },
};

const char *wake_source_name(enum wake_source source)
{
	return sources[source].name;
}

struct waker waker_find(const struct event *event, const struct type_info *info,
			const struct thread *writer, const struct cpu_state *cpu)
{
	const struct interrupt *innermost = cpu->interrupts &&
							    cpu->interrupts <= INTERRUPT_DEPTH_MAX ?
						    &cpu->nested[cpu->interrupts - 1] :
						    NULL;
	const char *name = innermost ? innermost->name : "";
	int64_t recorded = sched_field_number(info, event, SCHED_FIELD_WAKE_SOURCE, WAKE_UNKNOWN);
	if (recorded > WAKE_UNKNOWN && recorded < WAKE_SOURCE_COUNT)
		return (struct waker){ recorded, recorded == WAKE_TASK ? writer : NULL, name };

	// The kernel may finish a wake-up from another CPU on the woken thread's own CPU, in an
	// interrupt or not. Such a sched_wakeup does not show the real waker.
	enum wake_source source = innermost ? innermost->source : WAKE_INTERRUPT;
	if (info->kind == EVENT_KIND_WAKEUP && source == WAKE_INTERRUPT && !*name &&
	    sched_field_number(info, event, SCHED_FIELD_TARGET_CPU, event->cpu) == event->cpu)
		return (struct waker){ WAKE_UNKNOWN,
				       cpu->interrupts || !writer->tid ? NULL : writer, "" };
	if (cpu->interrupts || !writer->tid)
		return (struct waker){ source, NULL, name };

	// Interrupts are in a trace only where they stop a task that is in its scope.
	bool is_certain = writer->recording->has_interrupts && thread_has_states(writer);
	return (struct waker){ is_certain && writer->tid > 0 ? WAKE_TASK : WAKE_UNKNOWN, writer,
			       "" };
}

char *waker_describe_interrupt(const struct waker *waker)
{
	if (waker->source != WAKE_INTERRUPT || !*waker->interrupt)
		return xstrdup(sources[waker->source].words);
	scoped_free char *name = escape_terminal_copy(waker->interrupt);
	return xasprintf("%s (%s)", sources[waker->source].words, name);
}
