#include "analysis/format/perfetto/packets.h"

#include "analysis/format/print_value.h"
#include "analysis/profile/named_stacks.h"
#include "base/escape.h"
#include "base/protobuf.h"

/* The numbers of fields, by their messages in Perfetto's protos. */
enum { TRACE_PACKET = 1 };
enum {
	PACKET_FTRACE = 1,
	PACKET_CLOCKS = 6,
	PACKET_TIME = 8,
	PACKET_SEQUENCE = 10,
	PACKET_EVENT = 11,
	PACKET_INTERNED = 12,
	PACKET_FLAGS = 13,
	PACKET_SYSTEM = 45,
	PACKET_TRACK = 60,
	PACKET_SAMPLE = 66
};
enum { SYSTEM_UTSNAME = 1, UTSNAME_SYSNAME = 1, UTSNAME_RELEASE = 3 };
enum { CLOCKS_CLOCK = 1, CLOCK_ID = 1, CLOCK_TIME = 2 };
enum { TRACK_UUID = 1, TRACK_NAME = 2, TRACK_PROCESS = 3, TRACK_THREAD = 4, TRACK_PARENT = 5 };
enum { OWNER_PID = 1, OWNER_TID = 2, OWNER_THREAD_NAME = 5, OWNER_PROCESS_NAME = 6 };
enum { EVENT_ANNOTATION = 4, EVENT_PART = 9, EVENT_NAME = 10, EVENT_TRACK = 11 };
enum {
	ANNOTATION_NAME = 1,
	ANNOTATION_BOOL,
	ANNOTATION_UNSIGNED,
	ANNOTATION_SIGNED,
	ANNOTATION_REAL,
	ANNOTATION_TEXT,
	ANNOTATION_POINTER
};
enum {
	INTERNED_EVENT = 2,
	INTERNED_ANNOTATION = 3,
	INTERNED_FUNCTION = 5,
	INTERNED_FRAME = 6,
	INTERNED_STACK = 7,
	INTERNED_BUILD_ID = 16,
	INTERNED_PATH = 17,
	INTERNED_MAPPING = 19
};
enum {
	ITEM_ID = 1,
	ITEM_TEXT = 2,
	STACK_FRAME = 2,
	FRAME_FUNCTION = 2,
	FRAME_MAPPING = 3,
	MAPPING_BUILD_ID = 2,
	MAPPING_PATH = 7
};
enum { SAMPLE_CPU = 1, SAMPLE_PID, SAMPLE_TID, SAMPLE_STACK, SAMPLE_MODE };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT = 2, FTRACE_TIME = 1, FTRACE_PID = 2, FTRACE_SWITCH = 4 };
enum {
	SWITCH_PREV = 1,
	SWITCH_STATE = 4,
	SWITCH_NEXT = 5,
	WAKE_TASK_NAME = 1,
	WAKE_SUCCESS = 4,
	WAKE_CPU = 5
};

enum { STATE_CLEARED = 1, NEEDS_STATE = 2 };
enum { MODE_KERNEL = 1, MODE_USER = 2 };

/* Times are declared to be by Perfetto's default clock, so that they stay equal to time_ns. */
enum { REAL_CLOCK = 1, MONOTONIC_CLOCK = 3, PERFETTO_CLOCK = 6 };

/* LTTng's priorities are the kernel's less this. */
enum { PRIO_OFFSET = 100 };

static size_t packet_open(struct text *out, unsigned flags)
{
	size_t start = proto_open(out, TRACE_PACKET);
	proto_number(out, PACKET_SEQUENCE, 1);
	if (flags)
		proto_number(out, PACKET_FLAGS, flags);
	return start;
}

static void put_text(struct text *out, unsigned field, const char *text, size_t length)
{
	size_t start = proto_open(out, field);
	escape_terminal(out, text, length);
	proto_close(out, start);
}

static void put_name(struct text *out, unsigned field, const char *name)
{
	if (*name)
		put_text(out, field, name, strlen(name));
}

/* Perfetto reads a switch's state by the kernel's version, and without one assumes 4.4. */
static void put_system(struct text *out, const char *release)
{
	size_t packet = packet_open(out, 0), system = proto_open(out, PACKET_SYSTEM);
	size_t utsname = proto_open(out, SYSTEM_UTSNAME);
	put_name(out, UTSNAME_SYSNAME, "Linux");
	put_name(out, UTSNAME_RELEASE, release);
	proto_close(out, utsname);
	proto_close(out, system);
	proto_close(out, packet);
}

void packets_begin(struct packets *packets, uint64_t time, int64_t wall_time, const char *release)
{
	struct text *out = packets->out;
	const uint64_t clocks[][2] = { { PERFETTO_CLOCK, time },
				       { MONOTONIC_CLOCK, time },
				       { REAL_CLOCK, wall_time } };
	size_t packet = packet_open(out, STATE_CLEARED), snapshot = proto_open(out, PACKET_CLOCKS);
	for (size_t i = 0; i < COUNT_OF(clocks); i++) {
		size_t clock = proto_open(out, CLOCKS_CLOCK);
		proto_number(out, CLOCK_ID, clocks[i][0]);
		proto_number(out, CLOCK_TIME, clocks[i][1]);
		proto_close(out, clock);
	}
	proto_close(out, snapshot);
	proto_close(out, packet);
	put_system(out, release);
}

void packets_destroy(struct packets *packets)
{
	map_destroy(&packets->interned, NULL);
	text_destroy(&packets->scratch);
}

/*
 * Returns the id of the item whose other fields are in `scratch`, and empties `scratch`. A new item
 * is written out, so no packet may be open. Items are known only by a 64-bit hash, since this runs
 * five times for each frame of each sample, and a copy of every distinct stack would take much
 * memory.
 */
static uint64_t intern(struct packets *packets, unsigned kind)
{
	struct text *out = packets->out, *fields = &packets->scratch;
	uint64_t key = bytes_hash(HASH_START + kind, fields->data, fields->length);
	uint64_t id = (uintptr_t)map_get(&packets->interned, key);
	if (!id) {
		id = packets->interned.count + 1;
		map_put(&packets->interned, key, (void *)(uintptr_t)id);
		size_t packet = packet_open(out, NEEDS_STATE),
		       data = proto_open(out, PACKET_INTERNED);
		size_t item = proto_open(out, kind);
		proto_number(out, ITEM_ID, id);
		text_add(out, fields->data, fields->length);
		proto_close(out, item);
		proto_close(out, data);
		proto_close(out, packet);
	}
	fields->length = 0;
	return id;
}

static uint64_t intern_text(struct packets *packets, unsigned kind, const char *text)
{
	put_text(&packets->scratch, ITEM_TEXT, text, strlen(text));
	return intern(packets, kind);
}

/* Interns `name` by its address, which is quicker. The text must not change or be freed. */
static uint64_t intern_name(struct packets *packets, unsigned kind, const char *name)
{
	uint64_t key = (uintptr_t)name << 5 | kind,
		 id = (uintptr_t)map_get(&packets->interned, key);
	if (!id)
		map_put(&packets->interned, key,
			(void *)(uintptr_t)(id = intern_text(packets, kind, name)));
	return id;
}

/* Writes a track descriptor whose other fields are in `scratch`. */
static void describe(struct packets *packets, uint64_t uuid)
{
	struct text *out = packets->out;
	size_t packet = packet_open(out, 0), track = proto_open(out, PACKET_TRACK);
	proto_number(out, TRACK_UUID, uuid);
	text_add(out, packets->scratch.data, packets->scratch.length);
	packets->scratch.length = 0;
	proto_close(out, track);
	proto_close(out, packet);
}

void packets_process(struct packets *packets, uint64_t uuid, int64_t pid, const char *name)
{
	size_t process = proto_open(&packets->scratch, TRACK_PROCESS);
	proto_number(&packets->scratch, OWNER_PID, pid);
	put_name(&packets->scratch, OWNER_PROCESS_NAME, name);
	proto_close(&packets->scratch, process);
	describe(packets, uuid);
}

void packets_thread(struct packets *packets, uint64_t uuid, int64_t pid, int64_t tid,
		    const char *name)
{
	size_t thread = proto_open(&packets->scratch, TRACK_THREAD);
	proto_number(&packets->scratch, OWNER_PID, pid);
	proto_number(&packets->scratch, OWNER_TID, tid);
	put_name(&packets->scratch, OWNER_THREAD_NAME, name);
	proto_close(&packets->scratch, thread);
	describe(packets, uuid);
}

void packets_track(struct packets *packets, uint64_t uuid, uint64_t parent, const char *name)
{
	put_name(&packets->scratch, TRACK_NAME, name);
	if (parent)
		proto_number(&packets->scratch, TRACK_PARENT, parent);
	describe(packets, uuid);
}

void packets_annotation(struct packets *packets, struct text *annotations, const char *name,
			const struct field *field, const struct field_value *value)
{
	struct field_type type = field->type;
	uint64_t id = intern_name(packets, INTERNED_ANNOTATION, name);
	size_t annotation = proto_open(annotations, EVENT_ANNOTATION);
	proto_number(annotations, ANNOTATION_NAME, id);
	if (type.shape == SHAPE_STRING || type.shape == SHAPE_TEXT) {
		put_text(annotations, ANNOTATION_TEXT, value->data, value->count);
	} else if (type.shape != SHAPE_NUMBER || type.style == STYLE_ENUM) {
		size_t text = proto_open(annotations, ANNOTATION_TEXT);
		value_print(annotations, field, value, false);
		proto_close(annotations, text);
	} else if (type.style == STYLE_FLOAT) {
		proto_double(annotations, ANNOTATION_REAL, value_float(value->number, type));
	} else {
		proto_number(annotations,
			     type.style == STYLE_BOOL	 ? ANNOTATION_BOOL :
			     type.style != STYLE_DECIMAL ? ANNOTATION_POINTER :
			     type.is_signed		 ? ANNOTATION_SIGNED :
							   ANNOTATION_UNSIGNED,
			     value->number);
	}
	proto_close(annotations, annotation);
}

void packets_text_annotation(struct packets *packets, struct text *annotations, const char *name,
			     const char *text)
{
	static const struct field field = { .type = TYPE_STRING };
	packets_annotation(packets, annotations, name, &field,
			   &(struct field_value){ .count = strlen(text), .data = text });
}

void packets_slice(struct packets *packets, enum slice_part part, uint64_t track, uint64_t time,
		   const char *name, const char *annotations, size_t size)
{
	struct text *out = packets->out;
	uint64_t id = name ? intern_name(packets, INTERNED_EVENT, name) : 0;
	size_t packet = packet_open(out, NEEDS_STATE);
	proto_number(out, PACKET_TIME, time);
	size_t event = proto_open(out, PACKET_EVENT);
	proto_number(out, EVENT_PART, part);
	proto_number(out, EVENT_TRACK, track);
	if (id)
		proto_number(out, EVENT_NAME, id);
	text_add(out, annotations, size);
	proto_close(out, event);
	proto_close(out, packet);
}

/* Writes a kernel event whose own fields are in `scratch`. */
static void put_ftrace(struct packets *packets, unsigned kind, int64_t cpu, uint64_t time,
		       int64_t tid)
{
	struct text *out = packets->out;
	size_t packet = packet_open(out, 0), bundle = proto_open(out, PACKET_FTRACE);
	proto_number(out, BUNDLE_CPU, cpu);
	size_t event = proto_open(out, BUNDLE_EVENT);
	proto_number(out, FTRACE_TIME, time);
	proto_number(out, FTRACE_PID, tid);
	size_t fields = proto_open(out, kind);
	text_add(out, packets->scratch.data, packets->scratch.length);
	packets->scratch.length = 0;
	proto_close(out, fields);
	proto_close(out, event);
	proto_close(out, bundle);
	proto_close(out, packet);
}

static void put_ftrace_task(struct text *out, unsigned first, const struct ftrace_task *task)
{
	put_text(out, first, task->comm, strlen(task->comm));
	proto_number(out, first + 1, task->tid);
	proto_number(out, first + 2, (uint64_t)task->prio + PRIO_OFFSET);
}

void packets_switch(struct packets *packets, int64_t cpu, uint64_t time,
		    const struct ftrace_task *leaving, int64_t state,
		    const struct ftrace_task *coming)
{
	put_ftrace_task(&packets->scratch, SWITCH_PREV, leaving);
	proto_number(&packets->scratch, SWITCH_STATE, state);
	put_ftrace_task(&packets->scratch, SWITCH_NEXT, coming);
	put_ftrace(packets, FTRACE_SWITCH, cpu, time, leaving->tid);
}

void packets_wake(struct packets *packets, int64_t cpu, uint64_t time,
		  const struct ftrace_wake *wake)
{
	put_ftrace_task(&packets->scratch, WAKE_TASK_NAME, &wake->woken);
	proto_number(&packets->scratch, WAKE_SUCCESS, 1);
	proto_number(&packets->scratch, WAKE_CPU, wake->target_cpu);
	put_ftrace(packets, wake->kind, cpu, time, wake->waker);
}

static uint64_t intern_frame(struct packets *packets, const struct named_frame *frame)
{
	scoped_text struct text name = { 0 };
	frame_describe(&name, frame);
	uint64_t function = intern_text(packets, INTERNED_FUNCTION, text_string(&name));
	uint64_t path = intern_text(packets, INTERNED_PATH,
				    frame->object ? basename(frame->object) : "unknown");
	uint64_t build_id = intern_text(packets, INTERNED_BUILD_ID, "");
	proto_number(&packets->scratch, MAPPING_BUILD_ID, build_id);
	proto_number(&packets->scratch, MAPPING_PATH, path);
	uint64_t mapping = intern(packets, INTERNED_MAPPING);
	proto_number(&packets->scratch, FRAME_FUNCTION, function);
	proto_number(&packets->scratch, FRAME_MAPPING, mapping);
	return intern(packets, INTERNED_FRAME);
}

void packets_sample(struct packets *packets, struct stack_reader *stacks, const struct event *event,
		    uint64_t time, int64_t pid, int64_t tid)
{
	scoped_text struct text frames = { 0 };
	struct named_stack stack;
	for (unsigned kind = STACK_USER; kind <= STACK_KERNEL; kind++) {
		stack_read(stacks, event, kind, &stack);
		if (stack.is_incomplete)
			proto_number(&frames, STACK_FRAME,
				     intern_frame(packets, &(struct named_frame){
								   .function = INCOMPLETE_FRAME }));
		for (size_t i = stack.count; i-- > 0;)
			proto_number(&frames, STACK_FRAME, intern_frame(packets, &stack.frames[i]));
	}
	text_add(&packets->scratch, frames.data, frames.length);
	uint64_t id = intern(packets, INTERNED_STACK);

	struct text *out = packets->out;
	size_t packet = packet_open(out, NEEDS_STATE);
	proto_number(out, PACKET_TIME, time);
	size_t sample = proto_open(out, PACKET_SAMPLE);
	proto_number(out, SAMPLE_CPU, event->cpu);
	proto_number(out, SAMPLE_PID, pid);
	proto_number(out, SAMPLE_TID, tid);
	proto_number(out, SAMPLE_STACK, id);
	proto_number(out, SAMPLE_MODE, stack.count ? MODE_KERNEL : MODE_USER);
	proto_close(out, sample);
	proto_close(out, packet);
}
