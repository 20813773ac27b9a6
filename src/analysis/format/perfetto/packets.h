/* Perfetto's packets, all of one sequence. Times are in nanoseconds, and any text is accepted. */
#pragma once

#include "analysis/profile/named_stacks.h"

enum slice_part { SLICE_BEGIN = 1, SLICE_END = 2, SLICE_INSTANT = 3 };

/* Set out, and zero the rest. */
struct packets {
	struct text *out;
	struct map interned; /* ids, by a hash of their kind and contents */
	struct text scratch;
};

/* The first packets. The kernel's release must be 4.14 or later. */
void packets_begin(struct packets *packets, uint64_t time, int64_t wall_time, const char *release);
void packets_destroy(struct packets *packets);

/* A track's uuid is not 0, and a parent of 0 is none. */
void packets_process(struct packets *packets, uint64_t uuid, int64_t pid, const char *name);
void packets_thread(struct packets *packets, uint64_t uuid, int64_t pid, int64_t tid,
		    const char *name);
void packets_track(struct packets *packets, uint64_t uuid, uint64_t parent, const char *name);

/* These add to the details of a slice. The name must stay as it is until the end. */
void packets_annotation(struct packets *packets, struct text *annotations, const char *name,
			const struct field *field, const struct value *value);
void packets_text_annotation(struct packets *packets, struct text *annotations, const char *name,
			     const char *text);
/* name is NULL for an end, and otherwise must stay too. */
void packets_slice(struct packets *packets, enum slice_part part, uint64_t track, uint64_t time,
		   const char *name, const char *annotations, size_t size);

struct ftrace_task {
	int64_t tid;
	int64_t prio;
	char comm[THREAD_NAME_SIZE + 1];
};

enum ftrace_wake_kind { FTRACE_WAKEUP = 17, FTRACE_WAKING = 20 };

/*
 * A state is as Linux has reported it since 4.14. Perfetto has no unknown state, so the state of an
 * idle kernel thread stands for that. No program's thread has it, and Perfetto draws it blank.
 */
enum { STATE_UNKNOWN = 0x80 };

void packets_switch(struct packets *packets, int64_t cpu, uint64_t time,
		    const struct ftrace_task *leaving, int64_t state,
		    const struct ftrace_task *coming);

struct ftrace_wake {
	enum ftrace_wake_kind kind;
	struct ftrace_task woken;
	int64_t target_cpu;
	int64_t waker; /* or 0 */
};

void packets_wake(struct packets *packets, int64_t cpu, uint64_t time,
		  const struct ftrace_wake *wake);

void packets_sample(struct packets *packets, struct stack_reader *stacks, const struct event *event,
		    uint64_t time, int64_t pid, int64_t tid);
