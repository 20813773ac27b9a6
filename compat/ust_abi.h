/*
 * What programs built against LTTng-UST 2.13 or later have compiled in: the layouts that they hand
 * over, and those that their probes read. Only the members that weft uses are named. Later versions
 * add members at the ends.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "compat/exported.h"

enum { UST_MAJOR_OLDEST = 3, UST_MAJOR_NEWEST = 4 };

/* A list of them ends with one that has no function. */
struct ust_probe {
	void (*function)(void);
	void *data;
};

/* A tracepoint's calls test state, and then call each probe. */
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

struct ust_label {
	uint32_t size;
	struct ust_enum_bound low, high;
	const char *name;
	unsigned follows_previous : 1;
};

struct ust_labels {
	uint32_t size;
	const char *name;
	const struct ust_label *const *items;
	unsigned count;
};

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
	unsigned is_unwritten : 1;
	unsigned is_length : 1; /* of the sequence after it, and not among a probe's values */
};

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
	const int *const *level; /* either pointer may be NULL */
};

struct ust_provider {
	uint32_t size;
	const char *name;
	const struct ust_event *const *events;
	unsigned event_count;
	uint32_t major;
	uint32_t minor;
};

/* It lasts for one call of a probe, which only sets it. */
struct ust_call {
	uint32_t size;
	void *site; /* where the probe was called from */
};

/*
 * A probe's data. For a notifier a probe lays the fields out in words, and makes one call. For a
 * recorder it makes a call for each field that is written; and first, if there is a filter, one
 * with the words. A number or a string has a word, with a float as a double. Any other has its
 * count and its address. What words point to may be gone by the time they are handed over.
 */
struct ust_target {
	uint32_t size;
	void *unused;
	enum { UST_RECORDER, UST_NOTIFIER } kind;
	void *child; /* of that kind */
	int is_enabled;
	int has_filter;
	int (*rejects)(const struct ust_target *target, const uint64_t *words,
		       struct ust_call *call, void *more);
};

struct ust_notifier {
	uint32_t size;
	struct ust_target *target;
	void *unused;
	int captures;
	void (*send)(const struct ust_notifier *notifier, const uint64_t *words,
		     const struct ust_call *call, void *more);
};

struct ust_recorder {
	uint32_t size;
	struct ust_target *target;
	void *unused;
	const struct ust_channel *channel;
};

/* An event that a probe is writing. */
struct ust_record {
	uint32_t size;
	const struct ust_recorder *recorder;
	size_t unused;
	int more_unused;
	struct ust_call *call;
	void *tracer_data;
};

struct ust_writer {
	uint32_t size;
	void *unused;
	int (*begin)(struct ust_record *record);
	void (*end)(struct ust_record *record);
	void (*write)(struct ust_record *record, const void *data, size_t size, size_t unused);
	void (*write_string)(struct ust_record *record, const char *text, size_t size_with_nul);
	void (*write_padded)(struct ust_record *record, const char *text, size_t size);
};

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
