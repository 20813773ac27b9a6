#include "bpf/stacks.h"

#include "bpf/store_field.h"

#include <sys/param.h>

#define HEADER(member) offsetof(struct kernel_stacks, member)
/* These slots hold the address of the struct kernel_stacks, and its offset in the record. */
#define FRAME_HEADER FRAME_SPILL
#define FRAME_HEADER_AT (FRAME_SPILL + 8)

enum {
	CHUNK = 4096,
	REPLACED_MAX = 64,
	LISTS_SIZE = STACK_DEPTH_MAX * (8 + sizeof(struct frame_link)) + REPLACED_MAX * 16,
};

/*
 * The state of a loop, which reads from the address SOURCE to offset INTO in the scratch buffer.
 * What it has read successfully ends at offset VALID_END. A copy of the stack stops at the address
 * END.
 */
enum { VALID_END = LOOP_WORD(0), SOURCE = LOOP_WORD(1), INTO = LOOP_WORD(2), END = LOOP_WORD(3) };

static size_t copy_size(struct stack_options options)
{
	return options.by_frame_pointers ? LINKED_COPY_SIZE : stack_copy_size(options);
}

size_t stacks_size_max(struct stack_options options)
{
	return !options.kinds ? 0 :
				sizeof(struct kernel_stacks) + LISTS_SIZE +
					(options.kinds & STACK_USER ? copy_size(options) : 0) + 8;
}

/*
 * Puts the step's destination in LOOP_OTHER and its source in R3. Jumps to `stop` if the scratch
 * buffer is full or the source is NULL.
 */
static void emit_step_begin(struct generator *gen, label stop)
{
	struct assembly *code = &gen->code;
	asm_load(code, 8, R1, LOOP_SCRATCH, INTO);
	asm_if(code, R1, BPF_JGT, gen->config->memory->scratch_size - CHUNK, stop);
	asm_move(code, LOOP_OTHER, LOOP_SCRATCH);
	asm_op(code, BPF_ADD, LOOP_OTHER, R1);
	asm_load(code, 8, R3, LOOP_SCRATCH, SOURCE);
	asm_if(code, R3, BPF_JEQ, 0, stop);
}

/* Reads `size` bytes from SOURCE + `from` to LOOP_OTHER + `into`, or jumps to `stop`. */
static void emit_step_read(struct generator *gen, int into, int from, int size, enum access access,
			   label stop)
{
	asm_address(&gen->code, R1, LOOP_OTHER, into);
	asm_move(&gen->code, R2, size);
	asm_load(&gen->code, 8, R3, LOOP_SCRATCH, SOURCE);
	asm_address(&gen->code, R3, R3, from);
	emit_read(gen, access);
	asm_if(&gen->code, R0, BPF_JNE, 0, stop);
}

/* Advances INTO by `size`, and marks everything before it as valid. */
static void emit_step_advance(struct assembly *code, int size)
{
	asm_load(code, 8, R1, LOOP_SCRATCH, INTO);
	asm_address(code, R1, R1, size);
	asm_store(code, 8, LOOP_SCRATCH, INTO, R1);
	asm_store(code, 8, LOOP_SCRATCH, VALID_END, R1);
}

static void emit_step_end(struct assembly *code, label stop)
{
	asm_return(code, LOOP_GO_ON);
	asm_place(code, stop);
	asm_return(code, LOOP_STOP);
}

/*
 * Copies the user stack up to the next page boundary. The loop goes on after a failure, because a
 * page that was never touched cannot be read while those above it can.
 */
static void emit_copy_step(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label stop = asm_label(code), sized = asm_label(code), unread = asm_label(code);
	emit_step_begin(gen, stop);
	asm_load(code, 8, R4, LOOP_SCRATCH, END);
	asm_if(code, R3, BPF_JGE, R4, stop);
	asm_move(code, R2, R3);
	asm_op(code, BPF_OR, R2, CHUNK - 1);
	asm_op(code, BPF_ADD, R2, 1);
	asm_if(code, R2, BPF_JLE, R4, sized);
	asm_move(code, R2, R4);
	asm_place(code, sized);
	asm_store(code, 8, LOOP_SCRATCH, SOURCE, R2);
	asm_op(code, BPF_SUB, R2, R3);
	asm_if(code, R2, BPF_JGT, CHUNK, stop);
	asm_load(code, 8, R1, LOOP_SCRATCH, INTO);
	asm_op(code, BPF_ADD, R1, R2);
	asm_store(code, 8, LOOP_SCRATCH, INTO, R1);
	asm_move(code, R1, LOOP_OTHER);
	emit_read(gen, ACCESS_USER);
	asm_if(code, R0, BPF_JNE, 0, unread);
	emit_step_advance(code, 0);
	asm_place(code, unread);
	emit_step_end(code, stop);
}

/* Copies one struct frame_link, and follows it if it leads up the stack. */
static void emit_link_step(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label stop = asm_label(code);
	emit_step_begin(gen, stop);
	emit_step_read(gen, 0, 0, sizeof(struct frame_link), ACCESS_USER, stop);
	emit_step_advance(code, sizeof(struct frame_link));
	asm_load(code, 8, R1, LOOP_OTHER, offsetof(struct frame_link, next));
	asm_load(code, 8, R2, LOOP_SCRATCH, SOURCE);
	asm_if(code, R1, BPF_JLE, R2, stop);
	asm_store(code, 8, LOOP_SCRATCH, SOURCE, R1);
	emit_step_end(code, stop);
}

/* Copies one replaced return address with its stack pointer, and follows the kernel's list. */
static void emit_replaced_step(struct generator *gen)
{
	struct assembly *code = &gen->code;
	const struct stack_access *access = &gen->config->stack_access;
	label stop = asm_label(code);
	emit_step_begin(gen, stop);
	emit_step_read(gen, 0, access->return_sp, 8, ACCESS_KERNEL, stop);
	emit_step_read(gen, 8, access->return_address, 8, ACCESS_KERNEL, stop);
	emit_step_advance(code, 16);
	emit_step_read(gen, 16, access->return_next, 8, ACCESS_KERNEL, stop);
	asm_load(code, 8, R1, LOOP_OTHER, 16);
	asm_store(code, 8, LOOP_SCRATCH, SOURCE, R1);
	emit_step_end(code, stop);
}

/* Adds R0 bytes to FRAME_SIZE, and stores R0 as a part's size at offset `size_at` in the header. */
static void emit_part_done(struct assembly *code, int size_at)
{
	frame_load(code, R1, FRAME_HEADER);
	asm_store(code, 4, R1, size_at, R0);
	frame_load(code, R1, FRAME_SIZE);
	asm_op(code, BPF_ADD, R1, R0);
	frame_store(code, FRAME_SIZE, R1);
}

/* Appends one part to the record, by a loop that starts at the address in R0, unless that is 0. */
static void emit_part(struct generator *gen, enum routine routine,
		      void (*emit_step)(struct generator *gen), unsigned steps, int size_at)
{
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	asm_if(code, R0, BPF_JEQ, 0, after);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_store(code, 8, R1, SOURCE, R0);
	frame_load(code, R2, FRAME_SIZE);
	asm_address(code, R2, R2, STAGED_RECORD_AT);
	asm_store(code, 8, R1, INTO, R2);
	asm_store(code, 8, R1, VALID_END, R2);
	emit_loop(gen, routine, emit_step, steps);
	frame_load(code, R1, FRAME_SIZE);
	asm_op(code, BPF_SUB, R0, R1);
	asm_op(code, BPF_SUB, R0, STAGED_RECORD_AT);
	asm_op(code, BPF_AND, R0, -8);
	emit_part_done(code, size_at);
	asm_place(code, after);
}

/* Sets a flag in the header, and leaves the header's address in R1. */
static void emit_add_flag(struct assembly *code, int flag)
{
	frame_load(code, R1, FRAME_HEADER);
	asm_load(code, 4, R2, R1, HEADER(flags));
	asm_op(code, BPF_OR, R2, flag);
	asm_store(code, 4, R1, HEADER(flags), R2);
}

static void emit_kernel_stack(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label failed = asm_label(code), after = asm_label(code);
	frame_load(code, R1, FRAME_PROGRAM_CONTEXT);
	frame_load(code, R2, FRAME_HEADER);
	asm_address(code, R2, R2, sizeof(struct kernel_stacks));
	asm_move(code, R3, 8 * STACK_DEPTH_MAX);
	asm_move(code, R4, 0);
	asm_call(code, BPF_FUNC_get_stack);
	asm_if(code, R0, BPF_JSLT, 0, failed);
	emit_part_done(code, HEADER(kernel_size));
	asm_if(code, R0, BPF_JLT, 8 * MIN(gen->config->stack_access.kernel_depth, STACK_DEPTH_MAX),
	       after);
	asm_place(code, failed);
	emit_add_flag(code, STACKS_KERNEL_TRUNCATED);
	asm_place(code, after);
}

static void emit_saved_register(struct generator *gen, struct reg into, int offset)
{
	frame_load(&gen->code, into, FRAME_HEADER);
	asm_load(&gen->code, 8, into, into, (int)HEADER(registers) + offset);
}

/*
 * Appends a copy of up to `size` bytes of the user stack. The copy ends early at the first thread's
 * arguments or at another thread's thread-local variables, where the used part of the stack ends.
 */
static void emit_copy(struct generator *gen, size_t size)
{
	struct assembly *code = &gen->code;
	const struct stack_access *access = &gen->config->stack_access;
	emit_saved_register(gen, R0, access->sp);
	asm_address(code, R0, R0, (int)size);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_store(code, 8, R1, END, R0);
	for (size_t i = 0; i < COUNT_OF(access->stack_tops); i++) {
		label next = asm_label(code);
		emit_fetch(gen, &access->stack_tops[i], 0);
		emit_saved_register(gen, R2, access->sp);
		asm_if(code, R0, BPF_JLE, R2, next);
		frame_load(code, R1, FRAME_SCRATCH);
		asm_load(code, 8, R2, R1, END);
		asm_if(code, R0, BPF_JGE, R2, next);
		asm_store(code, 8, R1, END, R0);
		asm_place(code, next);
	}
	emit_saved_register(gen, R0, access->sp);
	emit_part(gen, ROUTINE_COPY_STACK, emit_copy_step, size / CHUNK + 2, HEADER(copy_size));
}

static void emit_user_stack(struct generator *gen, struct stack_options options, size_t size_max)
{
	/*
	 * These flags mark tasks that never run user code: kernel threads and io_uring's workers.
	 */
	enum { PF_IO_WORKER = 0x10, PF_KTHREAD = 0x200000 };
	struct assembly *code = &gen->code;
	const struct stack_access *access = &gen->config->stack_access;
	label after = asm_label(code);
	asm_load(code, 4, R0, TASK, access->task_flags);
	asm_if(code, R0, BPF_JSET, PF_IO_WORKER | PF_KTHREAD, after);
	emit_add_flag(code, STACKS_HAVE_USER |
				    (options.by_frame_pointers ? STACKS_BY_FRAME_POINTERS : 0));
	asm_load(code, 4, R0, TASK, access->task_tgid);
	asm_store(code, 4, R1, HEADER(pid), R0);
	asm_move(code, R1, TASK);
	asm_call(code, BPF_FUNC_task_pt_regs);
	asm_move(code, R3, R0);
	frame_load(code, R1, FRAME_HEADER);
	asm_address(code, R1, R1, HEADER(registers));
	asm_move(code, R2, 8 * SAVED_REGISTERS);
	emit_read(gen, ACCESS_KERNEL);

	if (access->replaced_returns.deref_count) {
		emit_fetch(gen, &access->replaced_returns, 0);
		emit_part(gen, ROUTINE_REPLACED_RETURNS, emit_replaced_step, REPLACED_MAX,
			  HEADER(replaced_size));
	}
	if (options.by_frame_pointers) {
		emit_saved_register(gen, R0, access->fp);
		emit_part(gen, ROUTINE_FRAME_LINKS, emit_link_step, STACK_DEPTH_MAX,
			  HEADER(links_size));
	}
	emit_copy(gen, MIN(copy_size(options), size_max));
	asm_place(code, after);
}

/*
 * Puts the staged record's end in R1 and its size in R2. The test against `size_max` shows the
 * verifier that the address is inside the scratch buffer.
 */
static void emit_record_end(struct generator *gen, size_t size_max)
{
	frame_load(&gen->code, R2, FRAME_SIZE);
	asm_if(&gen->code, R2, BPF_JGT, size_max, gen->done);
	asm_move(&gen->code, R1, RECORD);
	asm_op(&gen->code, BPF_ADD, R1, R2);
}

void emit_stacks(struct generator *gen, struct stack_options options)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	label ended = asm_label(code);
	frame_store(code, FRAME_HEADER_AT, 0);
	if (gen->task_may_be_out_of_scope) {
		frame_load(code, R0, FRAME_STATE);
		asm_if(code, R0, BPF_JEQ, 0, ended);
	}
	emit_record_end(gen, KERNEL_RECORD_MAX);
	frame_store(code, FRAME_HEADER, R1);
	frame_store(code, FRAME_HEADER_AT, R2);
	for (int at = 0; at < (int)HEADER(registers); at += 8)
		asm_store(code, 8, R1, at, 0);
	asm_address(code, R2, R2, sizeof(struct kernel_stacks));
	frame_store(code, FRAME_SIZE, R2);
	if (options.kinds & STACK_KERNEL)
		emit_kernel_stack(gen);
	// In a small ring, the copy leaves half a packet for the rest of the record.
	if (options.kinds & STACK_USER)
		emit_user_stack(gen, options, memory->packet_size / 2);

	asm_place(code, ended);
	emit_record_end(gen, memory->record_max - 8);
	frame_load(code, R3, FRAME_HEADER_AT);
	asm_store(code, 8, R1, 0, R3);
	asm_address(code, R2, R2, 8);
	frame_store(code, FRAME_SIZE, R2);
}
