/*
 * Emits code that reads a task's ids from its task_struct, in any PID namespace. The
 * task_finish_*() functions serve as the `finish`, or last step, of a struct fetch. The names that
 * begin with FRAME_ are slots of the program's stack frame, as bpf/generator.h describes.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

/* The inode number of the initial PID namespace. */
#define INITIAL_PID_NS UINT32_C(0xEFFFFFFC)
/* LTTng's events show a priority as the kernel's value minus this. */
enum { PRIORITY_BASE = 100 };

/*
 * Replaces the pointer in R0 with the `size` bytes that it points to at the offset `member`, which
 * names a member of struct kernel_offsets. A NULL pointer yields 0. Preserves R1 to R4.
 */
#define emit_load_member(gen, member, size) \
	emit_deref(gen, (struct deref){ (gen)->config->offsets->member, size, ACCESS_DIRECT }, 0)

/*
 * The next four functions replace the task in R0 with, respectively, its thread id, its process id
 * and its parent's process id, all as seen in the task's own PID namespace, and the inode number of
 * that namespace.
 */
void task_finish_vtid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_vpid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_vppid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_pid_ns(struct generator *gen, const struct fetch *fetch, label failed);
/*
 * Puts in R0 the process id, thread id and PID namespace of the task in the register TASK, packed
 * into one word as a record's `writer`. Overwrites FRAME_SPILL.
 */
void task_finish_writer(struct generator *gen, const struct fetch *fetch, label failed);

/*
 * Replaces the task in R0 with the address of its thread ids: a struct upid for each PID namespace
 * from the initial one to its own. Stores their size in bytes in FRAME_LENGTH, which tells a field
 * of the kind STORE_SIZED_BYTES how much to copy.
 */
void task_finish_all_ids(struct generator *gen, const struct fetch *fetch, label failed);
/*
 * Appends to `out` the 32-bit id from each struct upid in `stored`, which a record copied from the
 * address that task_finish_all_ids() gave.
 */
void task_render_all_ids(struct text *out, const char *stored, size_t size);

/*
 * Takes a task in R0 and the depth of a PID namespace in R1. Copies to FRAME_TEMP the task's struct
 * upid for that depth, which holds a thread id and its namespace, or zeros if the task's namespace
 * is not so deep.
 */
void emit_upid_at(struct generator *gen);
/* Puts in R0 the id from the struct upid in FRAME_TEMP. */
void emit_upid_number(struct generator *gen);
/*
 * Puts in R0 the inode number of the namespace that the struct upid in FRAME_TEMP belongs to.
 * Overwrites FRAME_TEMP.
 */
void emit_upid_namespace(struct generator *gen);
