/*
 * A small eBPF assembler. Each asm_*() call appends instructions to a struct assembly, and
 * asm_finish() turns that into machine code. A jump names a label, which may be placed later.
 * Unreachable code is left out, since the kernel would refuse it.
 *
 * Sizes are in bytes: 1, 2, 4 or 8. The assembler uses R5 for a constant that an instruction cannot
 * hold, so R5 does not keep its value from one call to the next.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* An eBPF register. It is a struct so that the macros below can tell it from a constant. */
struct reg {
	uint8_t number;
};

#define R0 ((struct reg){ 0 })
#define R1 ((struct reg){ 1 })
#define R2 ((struct reg){ 2 })
#define R3 ((struct reg){ 3 })
#define R4 ((struct reg){ 4 })
#define R5 ((struct reg){ 5 })
/* The read-only frame pointer. The program's 512 bytes of stack lie below it. */
#define FRAME ((struct reg){ 10 })

/*
 * An instruction's source: a register or a constant. A constant that needs more than 32 bits passes
 * through R5.
 */
struct asm_operand {
	bool is_reg;
	int64_t value;
};

static inline struct asm_operand asm_reg_operand(struct reg reg)
{
	return (struct asm_operand){ true, reg.number };
}

static inline struct asm_operand asm_number_operand(uint64_t number)
{
	return (struct asm_operand){ false, (int64_t)number };
}

#define ASM_OPERAND(x) _Generic((x), struct reg : asm_reg_operand, default : asm_number_operand)(x)

/* A jump target. Labels count from 1, so 0 can mean "no label". */
typedef uint32_t label;

/* A program that is being assembled. A zeroed assembly is empty. */
struct assembly {
	struct asm_item *items;
	size_t count;
	label labels; /* the number of labels made so far */
};

void asm_destroy(struct assembly *code);

/* Returns a new label. Jumps can name it before asm_place() gives it a position. */
label asm_label(struct assembly *code);
/* Puts the label at the next instruction. */
void asm_place(struct assembly *code, label place);

/*
 * The next four macros work on 64 bits, and take a register or a constant as `from` or `right`.
 * asm_op() computes `into = into op from`, where `op` is BPF_ADD, BPF_MOV and so on. asm_if() jumps
 * to `target` if `left test right` holds, where `test` is BPF_JEQ and so on. asm_store() writes the
 * low `size` bytes of `from` at `base + offset`.
 */
#define asm_op(code, op, into, from) asm_op_(code, op, into, ASM_OPERAND(from))
#define asm_move(code, into, from) asm_op(code, BPF_MOV, into, from)
#define asm_if(code, left, test, right, target) \
	asm_if_(code, left, test, ASM_OPERAND(right), target)
#define asm_store(code, size, base, offset, from) \
	asm_store_(code, size, base, offset, ASM_OPERAND(from))
void asm_op_(struct assembly *code, int op, struct reg into, struct asm_operand from);
void asm_if_(struct assembly *code, struct reg left, int test, struct asm_operand right,
	     label target);
void asm_store_(struct assembly *code, int size, struct reg base, int offset,
		struct asm_operand from);

/* Loads `size` bytes from `base + offset`, and extends them with zeros. */
void asm_load(struct assembly *code, int size, struct reg into, struct reg base, int offset);
/* Sets `into` to `base + offset`. */
void asm_address(struct assembly *code, struct reg into, struct reg base, int offset);
/*
 * Applies an atomic operation to the 64-bit word at `base + offset`. `op` is BPF_XCHG, BPF_CMPXCHG,
 * or an arithmetic operation such as BPF_ADD, with or without BPF_FETCH.
 */
void asm_atomic(struct assembly *code, int op, struct reg base, int offset, struct reg value);
/* Extends the low `size` bytes of `reg` to 64 bits. */
void asm_extend(struct assembly *code, struct reg reg, int size, bool is_signed);
/* Converts the low `size` bytes of `reg` from network byte order. */
void asm_from_big_endian(struct assembly *code, struct reg reg, int size);

void asm_goto(struct assembly *code, label target);
/* Calls a kernel helper. It takes its arguments in R1 to R5, overwrites them, and returns in R0. */
void asm_call(struct assembly *code, enum bpf_func_id helper);
void asm_return(struct assembly *code, int value);

/* Loads a reference to the map `fd`, in the form that kernel helpers take as an argument. */
void asm_map(struct assembly *code, struct reg into, int fd);
/* Sets `into` to the address of byte `offset` in the only element of the array map `fd`. */
void asm_map_value(struct assembly *code, struct reg into, int fd, uint32_t offset);
/*
 * Loads a pointer to the function that begins at `start`, for a helper to call. Functions must come
 * after the main program.
 */
void asm_function(struct assembly *code, struct reg into, label start);

/*
 * A position in an assembly. Two marks enclose a piece of code, and the labels that were made
 * between them are local to that piece.
 */
struct asm_mark {
	size_t count;
	label labels;
};

struct asm_mark asm_mark(const struct assembly *code);
/*
 * Returns whether the code from `since` to the end equals the code between `from` and `to`, apart
 * from the numbers of their local labels.
 */
bool asm_repeats(const struct assembly *code, struct asm_mark since, struct asm_mark from,
		 struct asm_mark to);
/* Discards the code and the labels that were added after the mark. */
void asm_rewind(struct assembly *code, struct asm_mark to);

struct machine_code {
	struct bpf_insn *instructions;
	size_t count;
	/* The index of each function's first instruction, in order, the main program included. */
	uint32_t *functions;
	size_t function_count;
};

/*
 * Resolves the labels and drops unreachable code. Returns false if the program is too long for its
 * jumps to reach. The caller destroys `ret` in either case.
 */
bool asm_finish(struct assembly *code, struct machine_code *ret);
void machine_code_destroy(struct machine_code *code);
