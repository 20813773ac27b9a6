#include "bpf/assembler.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

enum item_kind { ITEM_PLAIN, ITEM_JUMP, ITEM_FUNCTION, ITEM_LABEL };

/* An instruction, or the position of a label. An ITEM_FUNCTION loads a function's address. */
struct asm_item {
	struct bpf_insn instruction;
	enum item_kind kind;
	label target;
};

void asm_destroy(struct assembly *code)
{
	free(code->items);
}

static void put_item(struct assembly *code, enum item_kind kind, label target,
		     struct bpf_insn instruction)
{
	*array_push(code->items, code->count) = (struct asm_item){ instruction, kind, target };
}

static void put(struct assembly *code, int opcode, int dst, int src, int offset, int64_t immediate)
{
	put_item(code, ITEM_PLAIN, 0, (struct bpf_insn){ opcode, dst, src, offset, immediate });
}

/* Appends the two items that load a 64-bit constant. `kind` is 0 or a BPF_PSEUDO_* value. */
static void put_wide(struct assembly *code, struct reg into, int kind, uint64_t value)
{
	put(code, BPF_LD | BPF_DW, into.number, kind, 0, (int32_t)value);
	put(code, 0, 0, 0, 0, (int32_t)(value >> 32));
}

label asm_label(struct assembly *code)
{
	return ++code->labels;
}

void asm_place(struct assembly *code, label place)
{
	put_item(code, ITEM_LABEL, place, (struct bpf_insn){ 0 });
}

static bool is_wide(struct asm_operand operand)
{
	return !operand.is_reg && operand.value != (int32_t)operand.value;
}

static struct bpf_insn with_operand(struct assembly *code, int opcode, struct reg dst,
				    struct asm_operand from)
{
	if (is_wide(from)) {
		put_wide(code, R5, 0, from.value);
		from = asm_reg_operand(R5);
	}
	return from.is_reg ? (struct bpf_insn){ opcode | BPF_X, dst.number, from.value, 0, 0 } :
			     (struct bpf_insn){ opcode | BPF_K, dst.number, 0, 0, from.value };
}

void asm_op_(struct assembly *code, int op, struct reg into, struct asm_operand from)
{
	if (op == BPF_MOV && is_wide(from))
		put_wide(code, into, 0, from.value);
	else
		put_item(code, ITEM_PLAIN, 0, with_operand(code, BPF_ALU64 | op, into, from));
}

void asm_if_(struct assembly *code, struct reg left, int test, struct asm_operand right,
	     label target)
{
	put_item(code, ITEM_JUMP, target, with_operand(code, BPF_JMP | test, left, right));
}

static int size_code(int size)
{
	return size == 1 ? BPF_B : size == 2 ? BPF_H : size == 4 ? BPF_W : BPF_DW;
}

void asm_store_(struct assembly *code, int size, struct reg base, int offset,
		struct asm_operand from)
{
	// Older verifiers forget a number that is stored on the stack directly.
	if (!from.is_reg && (is_wide(from) || base.number == FRAME.number)) {
		asm_op_(code, BPF_MOV, R5, from);
		from = asm_reg_operand(R5);
	}
	if (from.is_reg)
		put(code, BPF_STX | BPF_MEM | size_code(size), base.number, from.value, offset, 0);
	else
		put(code, BPF_ST | BPF_MEM | size_code(size), base.number, 0, offset, from.value);
}

void asm_load(struct assembly *code, int size, struct reg into, struct reg base, int offset)
{
	if (offset != (int16_t)offset) {
		asm_address(code, into, base, offset);
		base = into;
		offset = 0;
	}
	put(code, BPF_LDX | BPF_MEM | size_code(size), into.number, base.number, offset, 0);
}

void asm_address(struct assembly *code, struct reg into, struct reg base, int offset)
{
	if (into.number != base.number)
		asm_move(code, into, base);
	if (offset)
		asm_op(code, BPF_ADD, into, offset);
}

void asm_atomic(struct assembly *code, int op, struct reg base, int offset, struct reg value)
{
	put(code, BPF_STX | BPF_ATOMIC | BPF_DW, base.number, value.number, offset, op);
}

void asm_extend(struct assembly *code, struct reg reg, int size, bool is_signed)
{
	if (size == 8)
		return;
	asm_op(code, BPF_LSH, reg, 64 - 8 * size);
	asm_op(code, is_signed ? BPF_ARSH : BPF_RSH, reg, 64 - 8 * size);
}

void asm_from_big_endian(struct assembly *code, struct reg reg, int size)
{
	put(code, BPF_ALU | BPF_END | BPF_TO_BE, reg.number, 0, 0, 8 * size);
}

void asm_goto(struct assembly *code, label target)
{
	put_item(code, ITEM_JUMP, target, (struct bpf_insn){ .code = BPF_JMP | BPF_JA });
}

void asm_call(struct assembly *code, enum bpf_func_id helper)
{
	put(code, BPF_JMP | BPF_CALL, 0, 0, 0, helper);
}

void asm_return(struct assembly *code, int value)
{
	asm_move(code, R0, value);
	put(code, BPF_JMP | BPF_EXIT, 0, 0, 0, 0);
}

void asm_map(struct assembly *code, struct reg into, int fd)
{
	put_wide(code, into, BPF_PSEUDO_MAP_FD, fd);
}

void asm_map_value(struct assembly *code, struct reg into, int fd, uint32_t offset)
{
	put_wide(code, into, BPF_PSEUDO_MAP_VALUE, (uint64_t)offset << 32 | fd);
}

void asm_function(struct assembly *code, struct reg into, label start)
{
	put_wide(code, into, BPF_PSEUDO_FUNC, 0);
	code->items[code->count - 2].kind = ITEM_FUNCTION;
	code->items[code->count - 2].target = start;
}

struct asm_mark asm_mark(const struct assembly *code)
{
	return (struct asm_mark){ code->count, code->labels };
}

/* Returns an item's label, or for a label made after `start` its negated distance from there. */
static int64_t relative_target(const struct asm_item *item, struct asm_mark start)
{
	return item->target > start.labels ? -(int64_t)(item->target - start.labels) : item->target;
}

bool asm_repeats(const struct assembly *code, struct asm_mark since, struct asm_mark from,
		 struct asm_mark to)
{
	if (code->count - since.count != to.count - from.count)
		return false;
	for (size_t i = 0; i < to.count - from.count; i++) {
		const struct asm_item *a = &code->items[from.count + i],
				      *b = &code->items[since.count + i];
		if (a->kind != b->kind || relative_target(a, from) != relative_target(b, since) ||
		    memcmp(&a->instruction, &b->instruction, sizeof(a->instruction)) != 0)
			return false;
	}
	return true;
}

void asm_rewind(struct assembly *code, struct asm_mark to)
{
	code->count = to.count;
	code->labels = to.labels;
}

struct layout_pass {
	const struct assembly *code;
	size_t *places; /* the index of each label's item */
	bool *reached;
	bool *begins_function;
};

static void mark_reachable(struct layout_pass *pass)
{
	scoped_free size_t *pending = NULL;
	size_t count = 0;
	for (*array_push(pending, count) = 0; count;) {
		for (size_t at = pending[--count]; at < pass->code->count && !pass->reached[at];
		     at++) {
			const struct asm_item *item = &pass->code->items[at];
			pass->reached[at] = true;
			if (item->kind == ITEM_JUMP || item->kind == ITEM_FUNCTION)
				*array_push(pending, count) = pass->places[item->target];
			if (item->kind == ITEM_FUNCTION)
				pass->begins_function[pass->places[item->target]] = true;
			if (item->instruction.code == (BPF_JMP | BPF_JA) ||
			    item->instruction.code == (BPF_JMP | BPF_EXIT))
				break;
		}
	}
}

/* Returns the index of each label's item, for the caller to free. */
static size_t *find_places(const struct assembly *code)
{
	size_t *places = xcalloc(code->labels + 1, sizeof(*places));
	for (size_t i = 0; i < code->count; i++)
		if (code->items[i].kind == ITEM_LABEL)
			places[code->items[i].target] = i;
	return places;
}

/* A jump has 16 bits for its distance, and the kernel adds instructions as it loads a program. */
enum { JUMP_ITEMS_MAX = 28000, RELAYS_MAX = 32 };

static bool is_far_jump(const struct assembly *code, const size_t *places, size_t at)
{
	return code->items[at].kind == ITEM_JUMP &&
	       labs((long)places[code->items[at].target] - (long)at) > JUMP_ITEMS_MAX;
}

/* Inserts new jumps before item `middle`, and sends the far jumps that cross it through them. */
static void insert_relay(struct assembly *code, const size_t *places, size_t middle)
{
	scoped_free label *relays = xcalloc(code->labels + 1, sizeof(*relays));
	size_t count = code->count;
	label past = asm_label(code);
	asm_goto(code, past);
	for (size_t at = 0; at < count; at++) {
		label target = code->items[at].target;
		if (!is_far_jump(code, places, at) || (at < middle) == (places[target] < middle))
			continue;
		if (!relays[target]) {
			asm_place(code, relays[target] = asm_label(code));
			asm_goto(code, target);
		}
		code->items[at].target = relays[target];
	}
	asm_place(code, past);

	size_t added = code->count - count, size = sizeof(*code->items);
	scoped_free struct asm_item *moved = xcalloc(added, size);
	memcpy(moved, code->items + count, added * size);
	memmove(code->items + middle + added, code->items + middle, (count - middle) * size);
	memcpy(code->items + middle, moved, added * size);
}

/* Returns whether there was a far jump to shorten. */
static bool shorten_far_jump(struct assembly *code)
{
	scoped_free size_t *places = find_places(code);
	for (size_t at = 0; at < code->count; at++) {
		if (!is_far_jump(code, places, at))
			continue;
		size_t middle = (at + places[code->items[at].target]) / 2;
		// The second half of a wide instruction has no opcode, and must stay with the
		// first.
		if (code->items[middle].kind == ITEM_PLAIN && !code->items[middle].instruction.code)
			middle--;
		insert_relay(code, places, middle);
		return true;
	}
	return false;
}

bool asm_finish(struct assembly *code, struct machine_code *ret)
{
	for (int relays = 0; relays < RELAYS_MAX && shorten_far_jump(code);)
		relays++;
	scoped_free size_t *places = find_places(code);
	scoped_free bool *reached = xcalloc(code->count, sizeof(*reached));
	scoped_free bool *begins_function = xcalloc(code->count, sizeof(*begins_function));
	mark_reachable(&(struct layout_pass){ code, places, reached, begins_function });

	*ret = (struct machine_code){ .instructions =
					      xcalloc(code->count, sizeof(struct bpf_insn)) };
	scoped_free int32_t *addresses = xcalloc(code->count, sizeof(*addresses));
	for (size_t i = 0; i < code->count; i++) {
		addresses[i] = (int32_t)ret->count;
		if (!i || begins_function[i])
			*array_push(ret->functions, ret->function_count) = ret->count;
		if (reached[i] && code->items[i].kind != ITEM_LABEL)
			ret->instructions[ret->count++] = code->items[i].instruction;
	}

	for (size_t i = 0; i < code->count; i++) {
		const struct asm_item *item = &code->items[i];
		if (!reached[i] || (item->kind != ITEM_JUMP && item->kind != ITEM_FUNCTION))
			continue;
		int32_t distance = addresses[places[item->target]] - addresses[i] - 1;
		if (item->kind == ITEM_FUNCTION)
			ret->instructions[addresses[i]].imm = distance;
		else if ((ret->instructions[addresses[i]].off = (int16_t)distance) != distance)
			return false;
	}
	return true;
}

void machine_code_destroy(struct machine_code *code)
{
	free(code->instructions);
	free(code->functions);
}
