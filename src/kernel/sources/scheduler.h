/*
 * Describes the scheduling, process and interrupt tracepoints, with the fields that LTTng gives
 * them. Their programs attach as raw tracepoints and read the tracepoint's own arguments, which is
 * faster than using the record that tracefs describes.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/* A tracepoint whose fields are read from its own arguments. */
struct raw_event {
	const char *system;
	const char *name;
	/*
	 * A bit for each argument that is a task. The event is in scope if any of those tasks is in
	 * scope. If no bit is set, the running task decides.
	 */
	uint8_t task_arguments;
	/* 1 if interrupts are enabled at the tracepoint, 0 if not, or FLAG_UNKNOWN. */
	int8_t interruptible;
	int8_t preemptible; /* 1 if preemption is enabled at the tracepoint, and otherwise 0 */
	const struct raw_field *fields;
};

/*
 * If the site is one of the tracepoints that this module knows, adds its fields, points its
 * `source_data` to the struct raw_event, and returns true. Returns false for any other tracepoint,
 * or if this kernel's version of it lacks what the fields need.
 */
bool raw_event_describe(const struct running_kernel *kernel, struct event_site *site);

// clang-format off
/* The selector that -k stands for. */
#define KERNEL_ESSENTIALS \
	"syscall:*,kernel:sched_switch,sched_waking,sched_wakeup,sched_wakeup_new," \
	"sched_migrate_task,sched_pi_setprio,sched_process_fork,sched_process_exec," \
	"sched_process_exit,sched_process_free,irq_handler_*,irq_softirq_*," \
	"kernel:irq_vectors:local_timer_*,reschedule_*,call_function_*"
// clang-format on
