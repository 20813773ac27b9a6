#include "bpf/blocks.h"

#include <stdlib.h>

#include "base/memory.h"

struct block {
	struct asm_mark from, to;
};

void blocks_destroy(struct blocks *blocks)
{
	free(blocks->items);
	free(blocks->starts);
	*blocks = (struct blocks){ 0 };
}

struct asm_mark block_begin(struct assembly *code)
{
	struct asm_mark begun = asm_mark(code);
	asm_place(code, asm_label(code));
	return begun;
}

label block_end(struct blocks *blocks, struct assembly *code, struct asm_mark begun)
{
	for (const struct block *known = blocks->items; known < blocks->items + blocks->count;
	     known++) {
		if (asm_repeats(code, begun, known->from, known->to)) {
			asm_rewind(code, begun);
			return known->from.labels + 1;
		}
	}
	*array_push(blocks->items, blocks->count) = (struct block){ begun, asm_mark(code) };
	return begun.labels + 1;
}

uint16_t block_number(struct blocks *blocks, label start)
{
	for (size_t i = 0; i < blocks->start_count; i++)
		if (blocks->starts[i] == start)
			return i + 1;
	*array_push(blocks->starts, blocks->start_count) = start;
	return blocks->start_count;
}

static void emit_search(struct assembly *code, const label *starts, size_t low, size_t high)
{
	if (high - low == 1) {
		asm_goto(code, starts[low]);
		return;
	}
	size_t middle = low + (high - low) / 2;
	label upper = asm_label(code);
	asm_if(code, R0, BPF_JGT, middle, upper);
	emit_search(code, starts, low, middle);
	asm_place(code, upper);
	emit_search(code, starts, middle, high);
}

void emit_dispatch(const struct blocks *blocks, struct assembly *code)
{
	if (blocks->start_count)
		emit_search(code, blocks->starts, 0, blocks->start_count);
}
