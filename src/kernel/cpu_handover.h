/*
 * Hands CPUs over from one tracer to the next, where the recorder itself may not run.
 *
 * An event runs the old program and the new one in turn. If the switch between the tracers falls
 * between those two, the event is recorded twice or not at all. So a timer interrupts each CPU
 * until it finds the CPU idle or in user space, where no event is half done, and throws the switch
 * there.
 */
#pragma once

#include "kernel/tracer.h"

/* Hands over each CPU of the new tracer that is not yet switched on. Returns whether all now are.
 */
bool handover_by_timers(struct tracer *tracer, struct tracer *old);
