/*
 * The generator of one eBPF program, and the conventions that all its parts follow. The program
 * runs at a hook, such as a tracepoint or a probe. A function named emit_*() appends code to the
 * program, and its comment says what that code does when it runs in the kernel.
 *
 * The registers have these roles:
 *
 *	R0	the value that was last fetched
 *	R1-R5	temporaries, which any emitted code may overwrite unless it says otherwise
 *	BASE	the address of the hook's arguments
 *	TASK	the task_struct that the event belongs to
 *	AREA	this CPU's struct cpu_area
 *	RECORD	the record that is being filled
 *
 * The frame is the program's stack, and enum frame names its slots. A typical program tests the
 * scope, which sets TASK and AREA; runs the filter; and writes a record or adds to a count. It must
 * exit only through the label `done`, which releases its scratch buffer.
 */
#pragma once

#include "bpf/field_fetch.h"
#include "bpf/shared_memory.h"
#include "runtime/event/context.h"

#define BASE ((struct reg){ 6 })
#define TASK ((struct reg){ 7 })
#define AREA ((struct reg){ 8 })
#define RECORD ((struct reg){ 9 })

/*
 * The frame's slots, as offsets from FRAME. Each is one word unless its comment says otherwise.
 * Together with a filter's registers and the frame of a loop's step function, the slots fill all
 * 512 bytes that eBPF allows.
 */
enum frame {
	FRAME_TYPE = -8,      /* the type id of the next record */
	FRAME_TIME = -16,     /* the time of the record that was last reserved */
	FRAME_POSITION = -24, /* the ring position of the record that was last reserved */
	/* The size in bytes of the staged record, which is built in the scratch buffer. */
	FRAME_SIZE = -32,
	FRAME_RING = -40,    /* the index of the ring that AREA belongs to */
	FRAME_COUNTER = -48, /* the tries that are left to reserve space in the ring */
	/*
	 * The length in bytes of a variable-sized field, which the field's fetch sets. For a
	 * STORE_STRING_LIST field it holds what field_fetch.h says.
	 */
	FRAME_LENGTH = -56,
	FRAME_UNREAD = -64, /* not 0 if a filter has failed to read a field */
	/*
	 * The text or pattern that a loop compares with. The loop's step finds this slot from the
	 * address of FRAME_SCRATCH.
	 */
	FRAME_PATTERN = -72,
	/* The address of the program's scratch buffer, or 0 until it has claimed one. */
	FRAME_SCRATCH = -80,
	FRAME_TEMP = -96,   /* two words that a helper reads memory into */
	FRAME_SPILL = -128, /* four words in which a fetch keeps values across helper calls */
	/*
	 * Each kernel source decides what the next six slots hold. Their names give their usual
	 * use.
	 */
	FRAME_RETURN = -136,   /* the call's result */
	FRAME_DURATION = -144, /* the call's duration, which filters read at an exit */
	FRAME_STATE = -152,    /* the address of what a call saves from its entry to its exit */
	FRAME_INDEX = -160,    /* a system call's row in the table of calls */
	FRAME_PT_REGS = -168,  /* the address of a system call's saved registers */
	FRAME_NUMBER = -176,   /* a system call's number */
	/* The first of a filter's registers. The others follow downwards. */
	FRAME_FILTER_REGISTERS = -184,
	/*
	 * The pointer that the kernel passed to the program. It is set only if stacks are recorded.
	 */
	FRAME_PROGRAM_CONTEXT = -480,
};

/* Where this kernel keeps the data that a program needs to capture a stack. */
struct stack_access {
	int32_t task_flags, task_tgid; /* offsets in struct task_struct */
	int32_t sp, fp; /* offsets of the stack pointer and frame pointer in struct pt_regs */
	/*
	 * Fetches of the two addresses at which a user stack may end: the program's arguments for a
	 * process's first thread, and the thread pointer for any other thread.
	 */
	struct fetch stack_tops[2];
	/*
	 * A fetch of the head of the task's list of return addresses that uretprobes have replaced.
	 * The fetch has no derefs if the kernel has no such list.
	 */
	struct fetch replaced_returns;
	/* The offsets in the kernel's struct return_instance, an item of `replaced_returns`. */
	int32_t return_sp, return_address, return_next;
	unsigned kernel_depth; /* the most frames that the kernel's own unwinder returns */
};

/* The settings and maps that all the programs of one recorder share. */
struct program_config {
	struct kernel_memory *memory;
	const struct kernel_offsets *offsets; /* the offsets in this kernel's structures */
	struct fetch writer; /* fetches a record's process, thread and PID namespace */
	/* A CONTEXT_BIT() for each context that has a slot after a record's header. */
	uint64_t recorded_contexts;
	/*
	 * The fetch of each context. Only the contexts that records hold or that an expression
	 * names are filled in.
	 */
	struct field_fetch contexts[CONTEXT_COUNT];
	/* The fetches of the perf counters. A record has a word for each, after its contexts. */
	struct fetch counters[CONTEXT_COUNTERS_MAX];
	unsigned counter_count;
	/* A set of STACK_KERNEL and STACK_USER: the stacks that at least one event records. */
	unsigned stacks;
	struct stack_access stack_access;
	/* The tables to count events in, or NULL to record the events. */
	const struct count_tables *counts;
	bool overwrites; /* full rings overwrite their oldest packets, as in a flight recorder */
	/* Each event wakes the recorder, if the recorder has set `wants_wake` in struct globals. */
	bool wake_per_event;
};

/* Returns the offset of the first field in a record, after the header, contexts and counters. */
size_t kernel_record_fields_at(const struct program_config *config);

/* The step functions that a program can run with emit_loop(). */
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

/* A program that is being generated. */
struct generator {
	struct assembly code;
	const struct program_config *config;
	label done;		  /* the program's only exit */
	label routines[ROUTINES]; /* the start of each step function */
	/* The function that emits each step function's body, or NULL if it is unused. */
	void (*step_emitters[ROUTINES])(struct generator *gen);
	struct error *error; /* the first error, which generator_finish() returns */

	/*
	 * The remaining members describe the hook that the program runs at. A kernel source sets
	 * them before it emits code that depends on them. `arguments` holds each argument's offset
	 * in bytes from BASE.
	 */
	int16_t arguments[ARGUMENTS_MAX];
	uint8_t argument_size; /* the bytes to load for each argument: 4 or 8 */
	/*
	 * The offset from BASE of a word that is set if the arguments could not be read, or 0 if
	 * there is no such word.
	 */
	int16_t arguments_unread_at;
	/* 1 if interrupts are enabled at the hook, 0 if not, or FLAG_UNKNOWN. */
	int8_t interruptible;
	int8_t preemptible; /* 1 if preemption is enabled at the hook, 0 if not, or FLAG_UNKNOWN */
	/*
	 * The program never wakes the recorder, because it may run under a lock that waking takes.
	 * The recorder must then poll the rings.
	 */
	bool must_not_wake;
	/*
	 * While this is set, emitted reads of user memory wait for an absent page to be paged in.
	 * Only a sleepable program may do so.
	 */
	bool reads_may_fault;
	bool is_sleepable; /* some read may fault, so the program must be loaded as sleepable */
	/*
	 * The event can be in scope while the running task is not. The source must then store 0 in
	 * FRAME_STATE for such a task, and the event gets no stack.
	 */
	bool task_may_be_out_of_scope;
	/* The probed exit is a jump to other code, so a FROM_RESULT fetch fails. */
	bool lacks_result;
	bool is_at_exit; /* the program runs at a system call's exit, and FRAME_RETURN is set */
};

/*
 * Begins a program. BASE gets the pointer that the kernel passes to the program. The words there
 * are taken as the hook's arguments until the source changes `arguments`.
 */
void generator_init(struct generator *gen, const struct program_config *config);
void generator_destroy(struct generator *gen);

/*
 * Places the label `done`, where the program returns `result`, and assembles the program. Returns
 * the first error that was met while generating it.
 */
struct error *generator_finish(struct generator *gen, int result, struct machine_code *ret);

/* Sets TASK and R0 to the running task. */
void emit_current_task(struct generator *gen);
/*
 * Sets AREA and FRAME_RING for the current CPU, and clears FRAME_UNREAD. Exits if the CPU is not
 * being traced. If the CPU is traced but has no ring, it counts the event as lost and exits.
 */
void emit_enter_cpu(struct generator *gen);
/*
 * Sets AREA and FRAME_RING for the ring whose index is in R0, even while tracing is switched off.
 * Clears FRAME_UNREAD.
 */
void emit_enter_ring(struct generator *gen);

/* Adds one to this CPU's count of events lost to `cause`. Overwrites only R1. */
void emit_count_loss(struct generator *gen, enum loss cause);
/*
 * Puts the address of the program's scratch buffer in R0 and FRAME_SCRATCH, and claims one if the
 * program has none yet. If all are taken, it counts the event as lost and exits.
 */
void emit_claim_scratch(struct generator *gen);
/* Stores `text`, of up to 8 characters, as a word at `base + offset`, and a NUL after that word. */
void emit_short_text(struct assembly *code, struct reg base, int offset, const char *text);
/*
 * Copies `bytes` to the constants in struct globals now, and emits code that sets `into` to the
 * copy's address.
 */
void emit_constant(struct generator *gen, struct reg into, const void *bytes, size_t size);

/*
 * Replaces R0 with the value that `deref` loads from it. If the read fails, it jumps to `failed`,
 * or yields 0 if `failed` is 0. An ACCESS_DIRECT load preserves R1 to R4.
 */
void emit_deref(struct generator *gen, struct deref deref, label failed);
/*
 * Puts the value of `fetch` in R0. If a read fails, it jumps to `failed`, or goes on with 0 if
 * `failed` is 0.
 */
void emit_fetch(struct generator *gen, const struct fetch *fetch, label failed);
/*
 * Pages in the user memory that the event's fields will read, which makes the program sleepable. It
 * must come before the event's record is reserved. It emits nothing if perf counters are recorded,
 * because a sleepable program cannot read them.
 */
void emit_prefault(struct generator *gen, const struct kernel_event *event);
/* Loads the hook's argument number `index`, counted from 0. */
void emit_argument(struct generator *gen, struct reg into, unsigned index);

/*
 * Copies R2 bytes from the address in R3 to the address in R1. R0 is then 0, or a negative errno.
 */
void emit_read(struct generator *gen, enum access access);
/*
 * Copies the string at R3 to the buffer of R2 bytes at R1. R0 is then the size of the copy with its
 * NUL, or a negative errno.
 */
void emit_read_string(struct assembly *code, enum access access);

/*
 * A loop's step is a function with its own registers. It starts with the scratch buffer in
 * LOOP_SCRATCH, the number of the step in R1, and the address of the caller's FRAME_SCRATCH in R2.
 * LOOP_OTHER is free for a value that must survive helper calls. Steps keep their state in the
 * scratch buffer, at the offsets LOOP_WORD(), and return LOOP_GO_ON or LOOP_STOP.
 */
#define LOOP_SCRATCH BASE
#define LOOP_OTHER TASK
#define LOOP_WORD(index) (offsetof(struct scratch, words) + 8 * (index))
enum { LOOP_GO_ON, LOOP_STOP };

/*
 * Runs a step function through bpf_loop(), until it stops or has run `steps_max` times. `emit_step`
 * emits the function's body, once for the whole program, and must be the same for every use of
 * `routine`. The scratch buffer must have been claimed. Afterwards R1 holds its address, and R0 its
 * LOOP_WORD(0).
 */
void emit_loop(struct generator *gen, enum routine routine,
	       void (*emit_step)(struct generator *gen), unsigned steps_max);

/* Load or store the word in `place`, which is a slot of enum frame. */
#define frame_load(code, into, place) asm_load(code, 8, into, FRAME, place)
#define frame_store(code, place, from) asm_store(code, 8, FRAME, place, from)
