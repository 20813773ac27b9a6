/*
 * The scheduling, process and interrupt events, which have LTTng's fields. Their programs take the
 * tracepoint's own arguments, which is faster than the record that tracefs describes.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

struct raw_event {
	const char *system;
	const char *name;
	uint8_t task_arguments; /* a bit for each argument that puts it in scope; with none, the
			  current task does */
	int8_t interruptible;	/* where the kernel has it, or UNKNOWN */
	int8_t preemptible;
	const struct raw_field *fields;
};

/* Sets the point's fields, and its detail to the typed event. False if it is none, on this kernel.
 */
bool raw_event_describe(const struct running_kernel *kernel, struct event_site *site);

/* What -k selects. */
// clang-format off
#define KERNEL_ESSENTIALS \
	"syscall:*,kernel:sched_switch,sched_waking,sched_wakeup,sched_wakeup_new," \
	"sched_migrate_task,sched_pi_setprio,sched_process_fork,sched_process_exec," \
	"sched_process_exit,sched_process_free,irq_handler_*,irq_softirq_*," \
	"kernel:irq_vectors:local_timer_*,reschedule_*,call_function_*"
// clang-format on
