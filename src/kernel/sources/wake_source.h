/*
 * Finds out what wakes a thread: the running task, or an interrupt that has stopped that task.
 *
 * eBPF cannot portably read the kernel's preemption count, which would not tell a timer from a disk
 * either. So small programs on the entries and exits of interrupts keep track of what each CPU is
 * handling. They run whichever task is interrupted, in scope or not, and record no event.
 */
#pragma once

#include "kernel/attach/hooks.h"

/*
 * Adds the field woken_by to a wake-up event whose first argument is the woken task. No field may
 * be added after it.
 */
void wake_source_add_field(struct kernel_event *event);

/*
 * If `event` has the field woken_by, queues the programs that track interrupts for it. Call this
 * before generating the event's own program.
 */
struct error *wake_source_attach(struct hooks *hooks, struct kernel_event *event);
