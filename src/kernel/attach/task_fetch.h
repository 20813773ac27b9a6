/*
 * Emits code that reads a task's ids from its task_struct, in any PID namespace. The
 * task_finish_*() functions serve as the `finish` of a fetch whose value so far is a task.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

/* The inode number of the initial PID namespace. */
#define INITIAL_PID_NS UINT32_C(0xEFFFFFFC)
/* LTTng's events show a priority as the kernel's value minus this. */
enum { PRIORITY_BASE = 100 };

/*
 * Replaces the pointer in R0 with the `size` bytes at `member`, a member of struct kernel_offsets.
 * A NULL pointer yields 0. Preserves R1 to R4.
 */
#define emit_load_member(gen, member, size) \
	emit_deref(gen, (struct deref){ (gen)->config->offsets->member, size, ACCESS_DIRECT }, 0)

/*
 * These replace the task in R0 with its thread id, process id or parent's process id, as seen in
 * the task's own PID namespace, or with the inode number of that namespace.
 */
void task_finish_vtid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_vpid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_vppid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_pid_ns(struct generator *gen, const struct fetch *fetch, label failed);
/* Puts in R0 the `writer` of a record for TASK. Overwrites FRAME_SPILL. */
void task_finish_writer(struct generator *gen, const struct fetch *fetch, label failed);

/*
 * Replaces the task in R0 with the address of its ids, one for each namespace from the initial one
 * to its own. Sets FRAME_LENGTH, for a STORE_SIZED_BYTES field.
 */
void task_finish_all_ids(struct generator *gen, const struct fetch *fetch, label failed);
/* Turns the bytes that task_finish_all_ids() led to into an array of 32-bit ids. */
void task_render_all_ids(struct text *out, const char *stored, size_t size);

/*
 * Takes a task in R0 and the depth of a PID namespace in R1. Copies the task's struct upid for that
 * depth to FRAME_TEMP, or zeros if the task's namespace is not so deep.
 */
void emit_upid_at(struct generator *gen);
/* Puts in R0 the id from the struct upid in FRAME_TEMP. */
void emit_upid_number(struct generator *gen);
/*
 * Puts in R0 the inode number of the namespace of the struct upid in FRAME_TEMP, which it
 * overwrites.
 */
void emit_upid_namespace(struct generator *gen);
