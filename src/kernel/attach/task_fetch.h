/* Fetches of what identifies a task, and of its contexts. */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

#define INITIAL_PID_NS UINT32_C(0xEFFFFFFC)
/* LTTng gives the kernel's priorities less this. */
enum { PRIORITY_BASE = 100 };

/* Emits a load of a member from the pointer in R0. */
#define emit_load_member(gen, member, size) \
	emit_deref(gen,                     \
		   (struct deref){ (gen)->environment->offsets->member, size, ACCESS_DIRECT }, 0)

/* These finish the fetch of a task. Its ids are those in its own PID namespace. */
void task_finish_vtid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_vpid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_vppid(struct generator *gen, const struct fetch *fetch, label failed);
void task_finish_pid_ns(struct generator *gen, const struct fetch *fetch, label failed);
/* As a writer in a record. The task is TASK. */
void task_finish_writer(struct generator *gen, const struct fetch *fetch, label failed);

/* Its id in each namespace from the initial one to its own, as a STORE_SIZED_BYTES. */
void task_finish_all_ids(struct generator *gen, const struct fetch *fetch, label failed);
void task_render_all_ids(struct text *out, const char *stored, size_t size);

/*
 * From a task in R0 and a level of namespace in R1, puts its struct upid there in FRAME_TEMP. That
 * is zeros if the task is not so deep.
 */
void emit_upid_at(struct generator *gen);
/* From that, into R0. */
void emit_upid_number(struct generator *gen);
void emit_upid_namespace(struct generator *gen);
