/*
 * Hands CPUs over from an old tracer to its replacement, for the CPUs that the recorder is not
 * allowed to run on.
 *
 * An event runs the old program and the new one in turn. If the tracers are switched between those
 * two runs, the event is recorded twice or not at all. So a timer interrupts each CPU until it
 * finds the CPU idle or in user space, where no event is half done, and switches the tracers there.
 */
#pragma once

#include "kernel/tracer.h"

/*
 * Switches from `old` to `tracer` on each of `tracer`'s CPUs where it is not yet tracing, and waits
 * about half a second at most. Returns whether `tracer` is then tracing on all its CPUs.
 */
bool cpu_handover_by_timers(struct tracer *tracer, struct tracer *old);
