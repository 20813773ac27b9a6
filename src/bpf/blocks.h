/*
 * The parts of a program that serves many events. Each is code that ends in a jump. Those that come
 * out alike are kept once, since the time to start is mostly that of checking them.
 */
#pragma once

#include "bpf/assembler.h"

/* All zeros is empty. */
struct blocks {
	struct block *items;
	size_t count;
	label *starts; /* of those that have a number */
	size_t start_count;
};

void blocks_destroy(struct blocks *blocks);

/* A block is what is emitted between these two. Ending it gives its start, or that of its like. */
struct asm_mark block_begin(struct assembly *code);
label block_end(struct blocks *blocks, struct assembly *code, struct asm_mark begun);

/* From 1. */
uint16_t block_number(struct blocks *blocks, label start);

/* Jumps to the block whose number is in R0. */
void emit_dispatch(const struct blocks *blocks, struct assembly *code);
