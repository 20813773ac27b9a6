/* Perfetto's packets, all of one sequence. Times are in nanoseconds, and any text is accepted. */
#pragma once

#include "analysis/stacks.h"

enum slice_part { SLICE_BEGIN = 1, SLICE_END = 2, SLICE_INSTANT = 3 };

/* Set out, and zero the rest. */
struct packets {
	struct text *out;
	struct map interned; /* ids, by a hash of their kind and contents */
	struct text scratch;
};

/* The first packet. */
void packets_begin(struct packets *packets, uint64_t time, int64_t wall_time);
void packets_destroy(struct packets *packets);

/* A track's uuid is not 0, and a parent of 0 is none. */
void packets_process(struct packets *packets, uint64_t uuid, int64_t pid, const char *name);
void packets_thread(struct packets *packets, uint64_t uuid, int64_t pid, int64_t tid,
		    const char *name);
void packets_track(struct packets *packets, uint64_t uuid, uint64_t parent, const char *name);

/* These add to the details of a slice. The name must stay as it is until the end. */
void packets_detail(struct packets *packets, struct text *details, const char *name,
		    const struct field *field, const struct value *value);
/* name is NULL for an end, and otherwise must stay too. */
void packets_slice(struct packets *packets, enum slice_part part, uint64_t track, uint64_t time,
		   const char *name, const char *details, size_t size);

struct scheduled {
	int64_t tid;
	int64_t prio;
	char comm[THREAD_NAME_SIZE + 1];
};

enum wake_kind { WAKE_DONE = 17, WAKE_BEGUN = 20 };

void packets_switch(struct packets *packets, int64_t cpu, uint64_t time,
		    const struct scheduled *leaving, int64_t state, const struct scheduled *coming);
void packets_wake(struct packets *packets, enum wake_kind kind, int64_t cpu, uint64_t time,
		  int64_t waker, const struct scheduled *woken, int64_t target_cpu);

void packets_sample(struct packets *packets, struct stack_reader *stacks, const struct event *event,
		    uint64_t time, int64_t pid, int64_t tid);
