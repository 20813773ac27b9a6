/*
 * The binary interface that programs built against LTTng-UST 2.13 or later have compiled in: the
 * structs that they hand to the library, and those that their probes read. Only the members that
 * weft uses are named. A member `size` holds the size of its struct, since later versions add
 * members at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "compat/exported.h"

/* The major versions of a provider's layout that weft understands. */
enum { UST_MAJOR_OLDEST = 3, UST_MAJOR_NEWEST = 4 };

/*
 * A function that a tracepoint calls, and the `data` to pass as its first argument. A list of
 * probes ends with one that has no function.
 */
struct ust_probe {
	void (*function)(void);
	void *data;
};

/* One tracepoint in a program. Its code tests `state` and, unless that is 0, calls each probe. */
struct ust_tracepoint {
	uint32_t size;
	const char *provider;
	const char *name;
	_Atomic int state;
	const struct ust_probe *_Atomic probes;
	void *unused;
	const char *signature;
};

_Static_assert(sizeof(struct ust_tracepoint) == 56, "programs have copies");

enum ust_kind {
	UST_INTEGER,
	UST_STRING,
	UST_FLOAT,
	UST_DYNAMIC,
	UST_ENUM,
	UST_ARRAY,
	UST_SEQUENCE,
	UST_STRUCT,
	UST_FIXED_BLOB,
	UST_BLOB
};

struct ust_enum_bound {
	int64_t value;
	unsigned unused;
};

/* One label of an enum, for the values from `low` to `high`. */
struct ust_label {
	uint32_t size;
	struct ust_enum_bound low, high;
	const char *name;
	/*
	 * `low` and `high` do not apply: the label's value is one more than the previous label's.
	 */
	unsigned follows_previous : 1;
};

struct ust_labels {
	uint32_t size;
	const char *name;
	const struct ust_label *const *items;
	unsigned count;
};

/* The type of a field. `kind` says which member of the union is valid. */
struct ust_type {
	enum ust_kind kind;
	uint32_t size;
	union {
		struct {
			unsigned bits;
			unsigned short unused;
			unsigned is_signed : 1;
			unsigned is_swapped : 1;
			unsigned base;
		} integer;
		struct {
			unsigned exponent_bits;
			unsigned mantissa_bits;
		} real;
		struct {
			const struct ust_labels *labels;
			const struct ust_type *container;
		} enumeration;
		struct {
			const struct ust_type *element;
			unsigned length;
			unsigned unused;
			int is_text;
		} array;
		struct {
			const char *unused;
			const struct ust_type *element;
			unsigned more_unused;
			int is_text;
		} sequence;
		struct {
			unsigned length;
		} fixed_blob;
	};
};

struct ust_field {
	uint32_t size;
	const char *name;
	const struct ust_type *type;
	unsigned is_unwritten : 1; /* the field is only for filters */
	/*
	 * The field is the length of the sequence after it. It has no word of its own among those
	 * that a probe passes (struct ust_target).
	 */
	unsigned is_length : 1;
};

/* The fields and the probe function that one or more events share. */
struct ust_class {
	uint32_t size;
	const struct ust_field *const *fields;
	size_t field_count;
	void (*probe)(void);
	const char *signature;
};

struct ust_event {
	uint32_t size;
	const char *name;
	const void *unused;
	const struct ust_class *class;
	/* Points to a pointer to the log level; either pointer may be NULL. */
	const int *const *level;
};

struct ust_provider {
	uint32_t size;
	const char *name;
	const struct ust_event *const *events;
	unsigned event_count;
	uint32_t major;
	uint32_t minor;
};

/*
 * The context of one call of a probe. The probe sets it and never reads it, so the library may use
 * it to pass a value between its callbacks.
 */
struct ust_call {
	uint32_t size;
	void *site; /* where the probe was called from */
};

/*
 * The data that a probe is called with, which tells the probe where to send its event.
 *
 * For a notifier, the probe lays out the fields as words, and calls `send` once. For a recorder, it
 * calls the channel's writer for each field that is written; and before that, if `has_filter` is
 * set, it calls `rejects` with the words. A number or a string takes one word, with a float as a
 * double. Any other field takes two: its count and its address. The memory to which the words point
 * may be gone by the time that they are handed over.
 */
struct ust_target {
	uint32_t size;
	void *unused;
	enum { UST_RECORDER, UST_NOTIFIER } kind;
	void *child; /* the struct ust_recorder or struct ust_notifier, as `kind` says */
	int is_enabled;
	int has_filter;
	int (*rejects)(const struct ust_target *target, const uint64_t *words,
		       struct ust_call *call, void *more);
};

/*
 * A consumer that gets all of an event's fields in one call of `send`. The probe passes the fields
 * only if `captures` is set.
 */
struct ust_notifier {
	uint32_t size;
	struct ust_target *target;
	void *unused;
	int captures;
	void (*send)(const struct ust_notifier *notifier, const uint64_t *words,
		     const struct ust_call *call, void *more);
};

/* A consumer that gets an event's fields one by one. It is unrelated to weft's recorders. */
struct ust_recorder {
	uint32_t size;
	struct ust_target *target;
	void *unused;
	const struct ust_channel *channel;
};

/* An event that a probe is writing to a struct ust_recorder. */
struct ust_record {
	uint32_t size;
	const struct ust_recorder *recorder;
	size_t unused;
	int more_unused;
	struct ust_call *call;
	void *tracer_data; /* for the library's own use */
};

/* The callbacks by which a probe writes one event. If `begin` fails, the probe skips the event. */
struct ust_writer {
	uint32_t size;
	void *unused;
	int (*begin)(struct ust_record *record);
	void (*end)(struct ust_record *record);
	void (*write)(struct ust_record *record, const void *data, size_t size, size_t unused);
	void (*write_string)(struct ust_record *record, const char *text, size_t size_with_nul);
	void (*write_padded)(struct ust_record *record, const char *text, size_t size);
};

/* LTTng's session. A probe writes only if this is active and its channel is enabled. */
struct ust_session {
	uint32_t size;
	void *unused;
	int is_active;
};

struct ust_channel_state {
	uint32_t size;
	void *unused;
	int kind;
	void *more_unused;
	int is_enabled;
	const struct ust_session *session;
};

struct ust_channel {
	uint32_t size;
	const struct ust_channel_state *state;
	void *unused;
	const struct ust_writer *writer;
};
