/*
 * What all the parts of a generated program agree on.
 *
 *	R0	the value that was last fetched
 *	R1-R5	anyone's, as helpers overwrite them
 *	BASE	where the hook's arguments are
 *	TASK	the task that the event is of
 *	AREA	this CPU's struct cpu_area
 *	RECORD	the record that is being filled
 *
 * A program leaves only by its label done, which gives back its scratch.
 */
#pragma once

#include "bpf/field_fetch.h"
#include "bpf/shared_memory.h"
#include "runtime/event/context.h"

#define BASE ((struct reg){ 6 })
#define TASK ((struct reg){ 7 })
#define AREA ((struct reg){ 8 })
#define RECORD ((struct reg){ 9 })

/* Words on the stack. With a filter's registers and a loop's function they fill all 512 bytes. */
enum frame {
	FRAME_TYPE = -8,      /* of the next record */
	FRAME_TIME = -16,     /* of the latest */
	FRAME_POSITION = -24, /* its position */
	FRAME_SIZE = -32,     /* of the staged one */
	FRAME_RING = -40,     /* the index of AREA */
	FRAME_COUNTER = -48,  /* of a loop that fetches nothing */
	FRAME_LENGTH = -56,   /* set by the fetch of a run */
	FRAME_UNREAD = -64,   /* whether a filter has failed to read a field */
	FRAME_PATTERN = -72,  /* for a loop's function, which is given the next word's address */
	FRAME_SCRATCH = -80,  /* 0 until it is claimed */
	FRAME_TEMP = -96,     /* two words that a read lands in */
	FRAME_SPILL = -128,   /* four for a fetch to keep across reads */
	FRAME_RETURN = -136,  /* these six are for a source's own use */
	FRAME_DURATION = -144,
	FRAME_STATE = -152,
	FRAME_INDEX = -160,
	FRAME_PT_REGS = -168,
	FRAME_NUMBER = -176,
	FRAME_FILTER_REGISTERS = -184, /* a filter's, downwards */
	FRAME_PROGRAM_CONTEXT = -480,  /* the program's context, in a session with stacks */
};

/* Where the kernel keeps what capturing a user's stack needs. */
struct stack_access {
	int32_t task_flags, task_tgid;
	int32_t sp, fp; /* in struct pt_regs */
	struct fetch stack_tops[2];
	struct fetch replaced_returns; /* of those that probes have replaced; no hops if there are
					  none */
	int32_t return_sp, return_address, return_next;
	unsigned kernel_depth; /* that its own unwinder goes to */
};

/* What a session gives each of its programs. */
struct program_environment {
	struct kernel_memory *memory;
	const struct kernel_offsets *offsets; /* for the sources' own fetches */
	struct fetch writer;
	uint64_t recorded_contexts; /* the contexts that records have words for */
	struct field_fetch
		contexts[CONTEXT_COUNT]; /* those, procname, and any that a filter names */
	struct fetch counters[CONTEXT_COUNTERS_MAX]; /* records have a word for each, after those */
	unsigned counter_count;
	unsigned stacks; /* the halves that any event has */
	struct stack_access stack_access;
	const struct count_tables *counts; /* if events are counted, and not written */
	bool overwrites;
	bool wake_per_event; /* the recorder is woken when it asks to be */
};

/* Where the fields begin in a record. */
size_t environment_fields_at(const struct program_environment *environment);

enum routine {
	ROUTINE_COMPARE,
	ROUTINE_MATCH,
	ROUTINE_GATHER_STRINGS,
	ROUTINE_COPY_STACK,
	ROUTINE_FRAME_LINKS,
	ROUTINE_REPLACED_RETURNS,
	ROUTINES
};
enum { ARGUMENTS_MAX = 12, FLAG_UNKNOWN = -1 };

struct generator {
	struct assembly code;
	const struct program_environment *environment;
	label done;
	label routines[ROUTINES];
	void (*step_emitters[ROUTINES])(struct generator *gen);
	struct error *error; /* the first */

	/* The hook's, to be set before they are needed. */
	int16_t arguments[ARGUMENTS_MAX]; /* offsets from BASE */
	uint8_t argument_size;
	int16_t arguments_unread_at; /* from BASE, a word that is set if they are unknown; or 0 */
	int8_t interruptible;	     /* or UNKNOWN */
	int8_t preemptible;
	bool must_not_wake;   /* it may run inside the lock that waking the recorder takes */
	bool reads_may_fault; /* reads of user memory wait for it, which only a sleepable program
				 may */
	bool is_sleepable;
	bool task_may_be_out_of_scope; /* the running task, of the scope; then FRAME_STATE is 0, and
				it gets no stack */
	bool lacks_result;
	bool is_at_exit; /* FRAME_RETURN is set */
};

/* BASE is the program's context, and the arguments are its words. */
void generator_init(struct generator *gen, const struct program_environment *environment);
void generator_destroy(struct generator *gen);

/* Ends the program, which returns result. */
struct error *generator_finish(struct generator *gen, int result, struct machine_code *ret);

void emit_current_task(struct generator *gen);
/* Sets AREA and prepares the frame, or leaves if this CPU is not being traced. */
void emit_enter_cpu(struct generator *gen);
/* The same with the ring in R0, whether it is being traced or not. */
void emit_enter_ring(struct generator *gen);

void emit_count_loss(struct generator *gen, enum loss cause);
/* Into R0, claiming it at first need. If all are taken, the event is lost. */
void emit_claim_scratch(struct generator *gen);
/* Stores up to 8 characters, and a NUL after those 8 bytes. */
void emit_short_text(struct assembly *code, struct reg base, int offset, const char *text);
/* An address among the globals, whose bytes are a copy of these. */
void emit_constant(struct generator *gen, struct reg into, const void *bytes, size_t size);

/* Loads from R0. failed may be 0, for a result of 0 instead. A direct hop keeps R1 to R4. */
void emit_deref(struct generator *gen, struct deref deref, label failed);
void emit_fetch(struct generator *gen, const struct fetch *fetch, label failed);
/* Brings into memory what an event's fields will read. It must precede their record. */
void emit_prefault(struct generator *gen, const struct kernel_event *event);
void emit_argument(struct generator *gen, struct reg into, unsigned index);

/* These take the destination in R1, its size in R2 and the source in R3, and give the helper's
 * result. */
void emit_read(struct generator *gen, enum access access);
void emit_read_string(struct assembly *code, enum access access);

/* A step has the scratch, one more register that calls keep, and these words of the scratch. */
#define LOOP_SCRATCH BASE
#define LOOP_OTHER TASK
#define LOOP_WORD(index) (offsetof(struct scratch, words) + 8 * (index))
enum { LOOP_GO_ON, LOOP_STOP };

/* Leaves the scratch in R1, and its first word in R0. */
void emit_loop(struct generator *gen, enum routine routine,
	       void (*emit_step)(struct generator *gen), unsigned steps_max);

#define frame_load(code, into, place) asm_load(code, 8, into, FRAME, place)
#define frame_store(code, place, from) asm_store(code, 8, FRAME, place, from)
