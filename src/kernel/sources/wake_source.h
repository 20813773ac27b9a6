/*
 * Finds out what wakes a thread: a task, or an interrupt that has stopped that task.
 *
 * eBPF cannot portably read the kernel's preemption count, which would not tell a timer from a disk
 * either. So small programs on the entries and exits of interrupts keep, for each CPU, what the CPU
 * is handling. They run whatever task is interrupted, in scope or not, and record no event.
 */
#pragma once

#include "kernel/attach/hooks.h"

/* Adds the field of event/wake_source.h to a wake-up whose first argument is the woken task. */
void wake_source_add_field(struct kernel_event *event);

/* If the event has that field, queues the programs that the field needs. Call it before the event's
 * own program is generated. */
struct error *wake_source_attach(struct hooks *hooks, struct kernel_event *event);
