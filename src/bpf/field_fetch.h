/*
 * Describes the fields of kernel events: how an eBPF program fetches each value, and how the value
 * is stored in a record. Kernel sources fill in these descriptions. The code generators and the
 * recorder both read them, and so agree on the layout of a record.
 */
#pragma once

#include "base/text.h"
#include "bpf/assembler.h"
#include "event/type.h"
#include "runtime/event/stack.h"

struct generator;

/*
 * The value that a fetch starts from. `index` is the member of struct fetch, and the hook is the
 * place in the kernel where the program runs. generator.h describes the registers and the frame.
 */
enum fetch_origin {
	FROM_CONSTANT, /* the number `index` */
	FROM_ARGUMENT, /* the hook's argument number `index`, counted from 0 */
	FROM_BASE,     /* the register BASE, which points to the hook's arguments */
	FROM_TASK,     /* the register TASK, which points to the event's task_struct */
	FROM_FRAME,    /* the word in the slot `index` of the program's stack frame */
	/*
	 * A probed function's result, at offset `index` from BASE. The fetch fails at an exit that
	 * is a jump to other code, where the result is not yet known.
	 */
	FROM_RESULT,
};

/* How a program reads memory. */
enum access {
	/* A plain load, which the verifier must be able to check. A load through NULL yields 0. */
	ACCESS_DIRECT,
	ACCESS_KERNEL, /* a call of the helper that reads kernel memory, which may fail */
	ACCESS_USER,   /* a call of the helper that reads user memory, which may fail */
	/* ACCESS_KERNEL if the address has its top bit set, and otherwise ACCESS_USER. */
	ACCESS_EITHER,
};

/*
 * One step of a fetch, which replaces the value so far with the `size` bytes at value + `offset`.
 */
struct deref {
	int32_t offset;
	uint8_t size;
	uint8_t access; /* how the memory is read, as an enum access */
};

enum { DEREFS_MAX = 8 };

/*
 * A recipe for a number or an address: start at `origin`, apply each of `derefs`, add `addend`, and
 * then run the code of `finish`.
 */
struct fetch {
	enum fetch_origin origin;
	/*
	 * According to `origin`: the constant itself, the number of the hook's argument, or a byte
	 * offset from the stack frame or from the register BASE.
	 */
	int64_t index;
	struct deref derefs[DEREFS_MAX];
	unsigned deref_count;
	int32_t addend;
	/* Emits code that turns R0 into the final value or jumps to `failed`. May be NULL. */
	void (*finish)(struct generator *gen, const struct fetch *fetch, label failed);
	int32_t finish_args[6];	      /* parameters for `finish` */
	const struct fetch *fallback; /* another fetch for `finish` to try; borrowed, or NULL */
};

/*
 * How a record stores the value of a fetch in the field's slot. From STORE_SHORT_STRING on, the
 * fetch yields the address of the data. The kinds after STORE_FIXED_BYTES vary in size: the slot
 * holds the length in bytes, and the data follows the record's last slot. `size` is the member of
 * struct field_fetch. FRAME_DURATION and FRAME_LENGTH are variables in the program's stack frame.
 */
enum field_storage {
	STORE_NUMBER, /* one word */
	/*
	 * One word with the time of a call's entry. The recorder subtracts it from the record's
	 * time to make a duration. Filters read FRAME_DURATION instead.
	 */
	STORE_ENTRY_TIME,
	STORE_SHORT_STRING, /* a string that is truncated to fit `size` bytes */
	STORE_FIXED_BYTES,  /* exactly `size` bytes */
	STORE_STRING,	    /* a string and its NUL; a NULL pointer stores no bytes at all */
	STORE_SIZED_BYTES,  /* as many bytes as the fetch has put in FRAME_LENGTH */
	/*
	 * Several strings. If the fetch sets FRAME_LENGTH to 0, its value points to an array of
	 * pointers of `size` bytes, as argv does. Otherwise the strings lie end to end up to the
	 * address in FRAME_LENGTH, and are read as kernel memory if that is a kernel address.
	 */
	STORE_STRING_LIST,
};

/* How one field of an event is fetched and stored. */
struct field_fetch {
	struct fetch fetch;
	enum field_storage storage;
	enum access access; /* how to read the bytes that the fetched address points to */
	/*
	 * The bytes that a short string or a field of fixed size may take. For a list of strings,
	 * it is the size of each pointer in the list.
	 */
	uint32_t size;
	/* The field may be unreadable, so it has a bit in the record's `unread_bits`. */
	bool may_fail;
	/* The field is read at a call's exit, from a shortened copy that was saved at the entry. */
	bool may_be_truncated;
	bool is_code_address; /* the value is an address of code, which the recorder symbolizes */
	/*
	 * Runs in the recorder, and appends to `out` the field's value, made from the `size` stored
	 * bytes. If this is NULL, the stored bytes are the value.
	 */
	void (*render)(struct text *out, const char *stored, size_t size);
};

/* An event type together with the way to fetch each of its fields. */
struct kernel_event {
	struct event_type type;
	struct field_fetch *field_fetches; /* one for each field of `type` */
	struct stack_options stacks;	   /* the stacks to record with the event */
	/*
	 * The event is a pair's entry, and no filter can reject the exit of an entry that was
	 * recorded. The exit has the next type id.
	 */
	bool exit_always_recorded;
	/* The number of fields at the end that expressions can name but records leave out. */
	size_t unrecorded_count;
};

/* Returns the number of fields that the event's records hold. They are the first fields. */
static inline size_t kernel_event_recorded_count(const struct kernel_event *event)
{
	return event->type.field_count - event->unrecorded_count;
}

/* Appends copies of `field` and `field_fetch` to the event. */
void kernel_event_add(struct kernel_event *event, const struct field *field,
		      const struct field_fetch *field_fetch);
/* Appends a field that is stored as a number and cannot fail. */
void kernel_event_add_number(struct kernel_event *event, const char *name, struct field_type type,
			     struct fetch fetch);
void kernel_event_destroy(struct kernel_event *event);

/* Returns the size of the field's slot in the fixed part of a record: a multiple of 8 bytes. */
static inline size_t field_fetch_slot_size(const struct field_fetch *field_fetch)
{
	return field_fetch->storage == STORE_FIXED_BYTES ||
			       field_fetch->storage == STORE_SHORT_STRING ?
		       (field_fetch->size + 7) & ~7U :
		       8;
}

/* Returns whether the field's slot holds only a length, and its bytes follow the fixed part. */
static inline bool field_fetch_is_variable(const struct field_fetch *field_fetch)
{
	return field_fetch->storage > STORE_FIXED_BYTES;
}

/*
 * Returns the bit in a record's `unread_bits` for the `nth` of its fields that may fail, counted
 * from 0. When the bits run out, the remaining fields share the last one.
 */
uint32_t field_unread_bit(unsigned nth);
