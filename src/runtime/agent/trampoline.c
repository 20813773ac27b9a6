#include "runtime/agent/trampoline.h"

#include <string.h>

enum {
	OPCODE_CALL = 0xe8,
	OPCODE_JUMP = 0xe9,
	OPCODE_SHORT_JUMP = 0xeb,
	OPCODE_NOP = 0x90,
	POINT_CODE_SIZE = 17,
};

size_t trampoline_size_max(const struct code_window *window)
{
	// A branch grows by at most 5 bytes. The rest is for a call, the jump back and alignment.
	return window->size + 5 * (size_t)window->count +
	       (POINT_CODE_SIZE + sizeof(uint64_t)) * __builtin_popcount(window->points) + 40;
}

static uint64_t here(const struct code_buffer *code)
{
	return code->address + code->size;
}

static void put(struct code_buffer *code, const void *bytes, size_t size)
{
	memcpy(code->bytes + code->size, bytes, size);
	code->size += size;
}

#define put_opcodes(code, ...) \
	put(code, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

static void put_u32(struct code_buffer *code, uint32_t value)
{
	put(code, &value, sizeof(value));
}

/* Ends an instruction with the distance from its end to `target`. */
static void put_distance(struct code_buffer *code, uint64_t target)
{
	put_u32(code, target - (here(code) + sizeof(uint32_t)));
}

static void put_jump(struct code_buffer *code, uint64_t target)
{
	put_opcodes(code, OPCODE_JUMP);
	put_distance(code, target);
}

void code_buffer_begin(struct code_buffer *code)
{
	const uint64_t header[CODE_HEADER_SIZE / 8] = { (uintptr_t)agent_stub };
	put(code, header, sizeof(header));
}

/* The state of building one trampoline. */
struct builder {
	struct code_buffer *code;
	struct live_window *live;
	uint64_t point_addresses; /* where the address of each of its points is stored */
};

static bool has_point(const struct builder *builder, unsigned number)
{
	return builder->live->window.points >> number & 1;
}

/* Calls the agent if the window has this point. `ip` is where the original code would be. */
static void put_point(const struct builder *builder, unsigned number, uint64_t ip)
{
	if (!has_point(builder, number))
		return;
	struct code_buffer *code = builder->code;
	struct point *point = live_window_point(builder->live, number);
	point->ip = ip;
	put_opcodes(code, 0x48, 0x8d, 0x64, 0x24, 0x80); /* lea -128(%rsp), %rsp */
	put_opcodes(code, 0xff, 0x35);			 /* push POINT(%rip) */
	put_distance(code, builder->point_addresses + 8 * (point - builder->live->points));
	put_opcodes(code, 0xff, 0x15); /* call *STUB(%rip) */
	put_distance(code, code->address);
}

/* Returns the address that an instruction's relative field leads to. `next` is its end. */
static uint64_t target_of(const struct moved_instruction *instruction, const uint8_t *bytes,
			  uint64_t next)
{
	if (instruction->length - instruction->field_at == 1)
		return next + (int8_t)bytes[instruction->field_at];
	int32_t distance;
	memcpy(&distance, bytes + instruction->field_at, sizeof(distance));
	return next + distance;
}

/* Copies an instruction, so that any operand relative to %rip still names the same address. */
static uint8_t *put_copy(struct code_buffer *code, const struct moved_instruction *instruction,
			 const uint8_t *bytes, uint64_t next)
{
	uint8_t *copy = code->bytes + code->size;
	put(code, bytes, instruction->length);
	if (instruction->field_at) {
		uint32_t distance = target_of(instruction, bytes, next) - here(code);
		memcpy(copy + instruction->field_at, &distance, sizeof(distance));
	}
	return copy;
}

static void put_branch(const struct builder *builder, unsigned index, uint64_t target)
{
	struct code_buffer *code = builder->code;
	const struct moved_instruction *instruction = &builder->live->window.instructions[index];
	bool is_watched = has_point(builder, point_if_taken(index));
	if (instruction->kind == MOVED_BRANCH && !is_watched) {
		put_opcodes(code, 0x0f, 0x80 | instruction->detail);
		put_distance(code, target);
		return;
	}
	// The opposite condition skips the point and the jump.
	if (instruction->kind == MOVED_BRANCH)
		put_opcodes(code, 0x70 | (instruction->detail ^ 1), POINT_CODE_SIZE + JUMP_SIZE);
	put_point(builder, point_if_taken(index), target);
	put_jump(code, target);
}

/* The patch has made the real call. This puts its return address back, and jumps to the callee. */
static void put_call(struct code_buffer *code, const struct moved_instruction *instruction,
		     const uint8_t *bytes, uint64_t next)
{
	put_opcodes(code, 0x68); /* push $LOW */
	put_u32(code, next);
	put_opcodes(code, 0xc7, 0x44, 0x24, 0x04); /* movl $HIGH, 4(%rsp) */
	put_u32(code, next >> 32);
	// An indirect call and an indirect jump differ only in these bits of the ModRM byte.
	enum { CALL_EXTENSION = 2, JUMP_EXTENSION = 4 };
	if (instruction->kind == MOVED_CALL)
		put_jump(code, target_of(instruction, bytes, next));
	else
		put_copy(code, instruction, bytes, next)[instruction->detail] ^=
			(CALL_EXTENSION ^ JUMP_EXTENSION) << 3;
}

void trampoline_build(struct code_buffer *code, struct live_window *live, uint64_t bias)
{
	const struct code_window *window = &live->window;
	code->size = align_up(code->size, 8);
	struct builder builder = { code, live, here(code) };
	for (int i = 0; i < __builtin_popcount(window->points); i++)
		put(code, &(uintptr_t){ (uintptr_t)&live->points[i] }, sizeof(uintptr_t));
	live->trampoline = here(code);
	if (window_ends_with_call(window))
		put_opcodes(code, 0x48, 0x8d, 0x64, 0x24, 0x08); /* lea 8(%rsp), %rsp */

	const uint8_t *bytes = window->bytes;
	uint64_t address = bias + window->start;
	for (unsigned i = 0; i < window->count; i++) {
		const struct moved_instruction *instruction = &window->instructions[i];
		uint64_t next = address + instruction->length;
		live->offsets[i] = here(code) - live->trampoline;
		put_point(&builder, point_before(i), address);
		if (instruction->kind == MOVED_COPY)
			put_copy(code, instruction, bytes, next);
		else if (instruction->kind >= MOVED_CALL)
			put_call(code, instruction, bytes, next);
		else
			put_branch(&builder, i, target_of(instruction, bytes, next));
		bytes += instruction->length;
		address = next;
	}
	put_point(&builder, point_before(window->count), address);
	put_jump(code, address);
}

struct code_write window_write(const struct live_window *live, uint64_t bias, bool is_patched)
{
	const struct code_window *window = &live->window;
	struct code_write write = { .address = bias + window->start,
				    .size = window_patch_size(window) };
	struct code_buffer code = { write.bytes, write.address, 0 };
	if (!is_patched) {
		put(&code, window->bytes, write.size);
	} else if (window->island) {
		put_opcodes(&code, OPCODE_SHORT_JUMP,
			    window->island - (window->start + SHORT_JUMP_SIZE));
	} else {
		while (code.size < write.size - JUMP_SIZE)
			put_opcodes(&code, OPCODE_NOP);
		put_opcodes(&code, window_ends_with_call(window) ? OPCODE_CALL : OPCODE_JUMP);
		put_distance(&code, live->trampoline);
	}
	return write;
}

struct code_write island_write(const struct live_window *live, uint64_t bias, bool is_patched)
{
	struct code_write write = { .address = bias + live->window.island, .size = JUMP_SIZE };
	struct code_buffer code = { write.bytes, write.address, 0 };
	if (is_patched)
		put_jump(&code, live->trampoline);
	else
		put(&code, live->window.island_bytes, JUMP_SIZE);
	return write;
}
