/*
 * Assembles eBPF. A jump names a label, which may be placed later. Code that nothing reaches is
 * left out, since the kernel would refuse it.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct reg {
	uint8_t number;
};

#define R0 ((struct reg){ 0 })
#define R1 ((struct reg){ 1 })
#define R2 ((struct reg){ 2 })
#define R3 ((struct reg){ 3 })
#define R4 ((struct reg){ 4 })
#define R5 ((struct reg){ 5 })
#define FRAME ((struct reg){ 10 })

/* A register or a number. One that needs more than 32 bits passes through R5. */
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

typedef uint32_t label;

/* All zeros is empty. */
struct assembly {
	struct asm_item *items;
	size_t count;
	label labels;
};

void asm_destroy(struct assembly *code);

label asm_label(struct assembly *code);
void asm_place(struct assembly *code, label place);

/* op is BPF_ADD, BPF_MOV and so on, and test is BPF_JEQ and so on, all on 64 bits. */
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

void asm_load(struct assembly *code, int size, struct reg into, struct reg base, int offset);
void asm_address(struct assembly *code, struct reg into, struct reg base, int offset);
/* On 64 bits. op is BPF_XCHG, BPF_CMPXCHG, or BPF_ADD and the like with or without BPF_FETCH. */
void asm_atomic(struct assembly *code, int op, struct reg base, int offset, struct reg value);
/* Widens the low bytes to 64 bits. */
void asm_extend(struct assembly *code, struct reg reg, int size, bool is_signed);
void asm_from_big_endian(struct assembly *code, struct reg reg, int size);

void asm_goto(struct assembly *code, label target);
void asm_call(struct assembly *code, enum bpf_func_id helper);
void asm_return(struct assembly *code, int value);

void asm_map(struct assembly *code, struct reg into, int fd);
/* An address in the only value of an array. */
void asm_map_value(struct assembly *code, struct reg into, int fd, uint32_t offset);
/* A function for a helper to call. Functions must follow the main program. */
void asm_function(struct assembly *code, struct reg into, label start);

/* The code between two marks. Its own labels are those that were made between them. */
struct asm_mark {
	size_t count;
	label labels;
};

struct asm_mark asm_mark(const struct assembly *code);
/* Whether the code since one mark repeats that between two others. */
bool asm_repeats(const struct assembly *code, struct asm_mark since, struct asm_mark from,
		 struct asm_mark to);
void asm_rewind(struct assembly *code, struct asm_mark to);

struct machine_code {
	struct bpf_insn *instructions;
	size_t count;
	uint32_t *functions; /* where each begins, in order, the main one too */
	size_t function_count;
};

/* False if the code is too long for its jumps. The result must be destroyed in any case. */
bool asm_finish(struct assembly *code, struct machine_code *ret);
void machine_code_destroy(struct machine_code *code);
