/*
 * Encodes Perfetto's TracePacket messages, all in one packet sequence. Times are nanoseconds by the
 * trace's clock, unless they are called wall times. Names may be any text, and are escaped.
 */
#pragma once

#include "analysis/profile/named_stacks.h"

/* The values are those of Perfetto's TrackEvent.Type. */
enum slice_part { SLICE_BEGIN = 1, SLICE_END = 2, SLICE_INSTANT = 3 };

/* The encoder, which appends packets to `out`. Set `out`, and zero the rest. */
struct packets {
	struct text *out;
	/*
	 * Perfetto lets packets refer to a name, frame or stack by an id. This holds the ids of
	 * those that have been written, by a hash of their contents.
	 */
	struct map interned;
	struct text scratch;
};

/*
 * Writes the first packets, which say that `time` and `wall_time` are the same moment, and name the
 * kernel's release. `release` must be 4.14 or later, since Perfetto interprets task states by it.
 */
void packets_begin(struct packets *packets, uint64_t time, int64_t wall_time, const char *release);
void packets_destroy(struct packets *packets);

/* Declares the track of a process. `uuid` must not be 0. */
void packets_process(struct packets *packets, uint64_t uuid, int64_t pid, const char *name);
/* Declares the track of a thread. `uuid` must not be 0. */
void packets_thread(struct packets *packets, uint64_t uuid, int64_t pid, int64_t tid,
		    const char *name);
/*
 * Declares a named track whose `uuid` is not 0. It goes below the track `parent`, or at the top
 * level if `parent` is 0.
 */
void packets_track(struct packets *packets, uint64_t uuid, uint64_t parent, const char *name);

/*
 * Encodes a name and a value, which Perfetto shows as a slice's argument, and appends them to
 * `annotations`. `name` is cached by its address, so it must not change or be freed during the
 * export.
 */
void packets_annotation(struct packets *packets, struct text *annotations, const char *name,
			const struct field *field, const struct field_value *value);
/* Calls packets_annotation() with the string `text` as the value. */
void packets_text_annotation(struct packets *packets, struct text *annotations, const char *name,
			     const char *text);
/*
 * Writes a slice's beginning or end, or an instant, on the track whose uuid is `track`.
 * `annotations` holds `size` bytes from packets_annotation(). `name` is NULL for an end. Otherwise
 * it is cached by its address, so it must not change or be freed during the export.
 */
void packets_slice(struct packets *packets, enum slice_part part, uint64_t track, uint64_t time,
		   const char *name, const char *annotations, size_t size);

/* A task as Perfetto's scheduler events describe it. */
struct ftrace_task {
	int64_t tid;
	int64_t prio; /* as LTTng and Weft record it, which is the kernel's priority less 100 */
	char comm[THREAD_NAME_SIZE + 1];
};

/* The numbers of the fields sched_wakeup and sched_waking in Perfetto's FtraceEvent message. */
enum ftrace_wake_kind { FTRACE_WAKEUP = 17, FTRACE_WAKING = 20 };

/*
 * Perfetto has no unknown task state, so the export uses that of an idle kernel thread instead. No
 * program's thread has that state, and Perfetto draws it blank.
 */
enum { STATE_UNKNOWN = 0x80 };

/*
 * Writes a context switch. `state` is the state in which `leaving` is left, in the bits that Linux
 * has used since 4.14.
 */
void packets_switch(struct packets *packets, int64_t cpu, uint64_t time,
		    const struct ftrace_task *leaving, int64_t state,
		    const struct ftrace_task *coming);

struct ftrace_wake {
	enum ftrace_wake_kind kind;
	struct ftrace_task woken;
	int64_t target_cpu;
	int64_t waker; /* the id of the waking thread, or 0 if there is none */
};

void packets_wake(struct packets *packets, int64_t cpu, uint64_t time,
		  const struct ftrace_wake *wake);

/* Writes `event` as a profiling sample of the thread `tid`, with its user and kernel stacks. */
void packets_sample(struct packets *packets, struct stack_reader *stacks, const struct event *event,
		    uint64_t time, int64_t pid, int64_t tid);
