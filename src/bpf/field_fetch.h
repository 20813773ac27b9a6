/* How a program gets at the value of a field, and how its record holds that. */
#pragma once

#include "base/text.h"
#include "bpf/assembler.h"
#include "event/type.h"
#include "runtime/event/stack.h"

struct generator;

enum fetch_origin {
	FROM_CONSTANT,
	FROM_ARGUMENT,
	FROM_BASE, /* the address that the hook's arguments are at */
	FROM_TASK,
	FROM_FRAME,
	FROM_RESULT, /* a function's, which fails where it is not yet known */
};

enum access {
	ACCESS_DIRECT, /* which the verifier must be able to follow. NULL leads to 0. */
	ACCESS_KERNEL,
	ACCESS_USER,
	ACCESS_EITHER, /* by the address */
};

/* Loads from an offset of the value so far. */
struct deref {
	int32_t offset;
	uint8_t size;
	uint8_t access;
};

enum { DEREFS_MAX = 8 };

/* A number or an address: the origin, then each hop, then the addend, then finish. */
struct fetch {
	enum fetch_origin origin;
	int64_t index; /* the constant, the argument's number, or the place in the frame */
	struct deref derefs[DEREFS_MAX];
	unsigned deref_count;
	int32_t addend;
	/* Emits code that turns R0 into the result, or jumps to failed. May be NULL. */
	void (*finish)(struct generator *gen, const struct fetch *fetch, label failed);
	int32_t finish_args[6];	      /* for finish */
	const struct fetch *fallback; /* for finish too; borrowed, or NULL */
};

enum field_storage {
	HOLD_NUMBER,
	HOLD_START, /* the time of the entry, for a duration that ends at the record's; filters read
		       FRAME_DURATION */
	STORE_SHORT_STRING, /* a string, cut to fit size bytes */
	HOLD_FIXED,	    /* size bytes from the address */
	HOLD_STRING,	    /* an address of 0 has no bytes, not even a NUL */
	STORE_SIZED_BYTES,  /* FRAME_LENGTH bytes */
	STORE_STRING_LIST, /* up to the address in FRAME_LENGTH, or if that is 0 by pointers of size
			 bytes; an end in the kernel's memory means that the strings are there */
};

struct field_fetch {
	struct fetch fetch;
	enum field_storage storage;
	enum access access; /* to the bytes at the address */
	uint32_t size;
	bool may_fail;
	bool may_be_truncated; /* at a pair's exit: it reads a shortened copy of an entry's field */
	bool is_code;	       /* an address that should get a name */
	/* In the recorder, makes the value of what the record holds. May be NULL. */
	void (*render)(struct text *out, const char *stored, size_t size);
};

/* An event type, with a reading for each field. */
struct kernel_event {
	struct event_type type;
	struct field_fetch *field_fetches;
	struct stack_options stacks;
	bool awaits_exit; /* an entry whose exit, of the next type, is recorded whenever it is */
	size_t unrecorded_count; /* so many fields at the end are only for expressions */
};

static inline size_t kernel_event_recorded(const struct kernel_event *event)
{
	return event->type.field_count - event->unrecorded_count;
}

void kernel_event_add(struct kernel_event *event, const struct field *field,
		      const struct field_fetch *field_fetch);
void kernel_event_add_number(struct kernel_event *event, const char *name, struct field_type type,
			     struct fetch fetch);
void kernel_event_destroy(struct kernel_event *event);

/* The room that it takes among a record's words. */
static inline size_t field_fetch_room(const struct field_fetch *field_fetch)
{
	return field_fetch->storage == HOLD_FIXED || field_fetch->storage == STORE_SHORT_STRING ?
		       (field_fetch->size + 7) & ~7U :
		       8;
}

static inline bool field_fetch_varies(const struct field_fetch *field_fetch)
{
	return field_fetch->storage > HOLD_FIXED;
}

/* The mark of the nth field that may fail. Past the last mark, fields share it. */
uint32_t field_fetch_mark(unsigned nth);
