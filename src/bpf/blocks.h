/*
 * Builds a program that serves many events out of numbered blocks. A block is a piece of code that
 * ends in a jump. Blocks whose code is identical are emitted only once, because most of weft's time
 * to start goes into the kernel's verification of them.
 */
#pragma once

#include "bpf/assembler.h"

/* The distinct blocks of one program. A zeroed struct is empty. */
struct blocks {
	struct block *items;
	size_t count;
	/* The label of each numbered block. Block n is at index n - 1. */
	label *starts;
	size_t start_count;
};

void blocks_destroy(struct blocks *blocks);

/* Begins a block. Emit its code, and then pass the returned mark to block_end(). */
struct asm_mark block_begin(struct assembly *code);
/*
 * Ends a block and returns the label of its start. If an earlier block has the same code, this
 * discards the new block and returns the earlier one's label.
 */
label block_end(struct blocks *blocks, struct assembly *code, struct asm_mark begun);

/* Returns the number by which emit_dispatch() finds the block at `start`. Numbers count from 1. */
uint16_t block_number(struct blocks *blocks, label start);

/* Emits a binary search that jumps to the block whose number is in R0. */
void emit_dispatch(const struct blocks *blocks, struct assembly *code);
