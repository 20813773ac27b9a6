/* The restartable sequences of rseq.h, for arm64. */
#pragma once

/* clang-format off */
/* Begins a sequence, and aborts it unless the thread is on `cpu` and the ring is open. */
#define RSEQ_ENTER \
	RSEQ_DESCRIPTOR \
	"adrp x15, 3b\n" \
	"add x15, x15, :lo12:3b\n" \
	"str x15, [%[area], 8]\n" \
	"1: ldr w15, [%[area], 4]\n" \
	"cmp w15, %w[cpu]\n" \
	"b.ne 4f\n" \
	"ldp x15, x14, [%[ring]]\n" \
	"cbnz x14, 4f\n"

/*
 * Begins a sequence that appends a record: checks the ring's head, writes the header, and leaves
 * the address of the fields in x15.
 */
#define RSEQ_BEGIN \
	RSEQ_ENTER \
	"cmp x15, %[head]\n" \
	"b.ne 4f\n" \
	"str %w[tag], [%[into]]\n" \
	"stur %[time], [%[into], 4]\n" \
	"stur %[writer], [%[into], 12]\n" \
	"add x15, %[into], 20\n"

/* Publishes the record. The release pairs with the acquire in buffer_reader_list_rings(). */
#define RSEQ_END \
	"stlr %[new_head], [%[ring]]\n" \
	RSEQ_LEAVE

/*
 * Ends a sequence, and emits its abort handler. The word before the handler is glibc's signature, a
 * breakpoint.
 */
#define RSEQ_LEAVE \
	"2: str xzr, [%[area], 8]\n" \
	"b 9f\n" \
	".inst 0xd428bc00\n" \
	"4: str xzr, [%[area], 8]\n" \
	"b %l[failed]\n" \
	"9:\n"

#define RSEQ_INPUTS(c) \
	[area] "r"((c)->area), [cpu] "r"((c)->cpu), [ring] "r"((c)->ring), \
	[head] "r"((c)->head), [new_head] "r"((c)->new_head), [into] "r"((c)->into), \
	[tag] "r"((c)->tag), [time] "r"((c)->time), [writer] "r"((c)->writer)

/* Adds 1 to a `word` that belongs to `cpu`, unless that CPU's ring is closed. */
static always_inline bool rseq_increment(struct rseq_area *area, uint32_t cpu,
					 const struct ring *ring, uint64_t *word)
{
	__asm__ volatile goto(
		     RSEQ_ENTER
		     "ldr x15, [%[word]]\n"
		     "add x15, x15, 1\n"
		     "str x15, [%[word]]\n"
		     RSEQ_LEAVE
		     :
		     : [area] "r"(area), [cpu] "r"(cpu), [ring] "r"(ring), [word] "r"(word)
		     : "x14", "x15", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/* Adds 1 to this CPU's cell for the row in `search->slot`. Fails if that row has another key. */
static always_inline bool rseq_increment_row(struct rseq_area *area, uint32_t cpu,
					     const struct ring *ring,
					     const struct row_search *search)
{
	__asm__ volatile goto(
		     RSEQ_ENTER
		     "ldar w15, [%[slot]]\n"
		     "sub w15, w15, 1\n"
		     "cmp w15, %w[row_count]\n"
		     "b.hs 4f\n"
		     "madd x14, x15, %[row_size], %[rows]\n"
		     "ldp x13, x14, [x14]\n"
		     "cmp x13, %[head]\n"
		     "ccmp x14, %[key], 0, eq\n"
		     "b.ne 4f\n"
		     "ldr x14, [%[cells], x15, lsl 3]\n"
		     "add x14, x14, 1\n"
		     "str x14, [%[cells], x15, lsl 3]\n"
		     RSEQ_LEAVE
		     :
		     : [area] "r"(area), [cpu] "r"(cpu), [ring] "r"(ring),
		       ROW_SEARCH_INPUTS(search), [row_size] "r"((uint64_t)ONE_KEY_ROW_SIZE)
		     : "x13", "x14", "x15", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/*
 * Appends a record whose fields are all numbers, straight from their `values`. `sizes` has the
 * bytes of each in four bits. It may write up to 8 bytes beyond the record.
 */
static always_inline bool rseq_commit_numbers(const struct commit *c, uint64_t sizes,
					      const uint64_t *values)
{
	__asm__ volatile goto(
		     RSEQ_BEGIN
		     "mov x12, %[values]\n"
		     "mov x13, %[sizes]\n"
		     "5: cbz x13, 6f\n"
		     "ldr x14, [x12], 8\n"
		     "str x14, [x15]\n"
		     "and x14, x13, 15\n"
		     "add x15, x15, x14\n"
		     "lsr x13, x13, 4\n"
		     "b 5b\n"
		     "6:\n"
		     RSEQ_END
		     :
		     : RSEQ_INPUTS(c), [sizes] "r"(sizes), [values] "r"(values)
		     : "x12", "x13", "x14", "x15", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/* Copies x13 bytes from the address in x12 to the address in x15, and advances both. */
#define RSEQ_COPY \
	"6: cmp x13, 16\n" \
	"b.lo 7f\n" \
	"ldr q0, [x12], 16\n" \
	"str q0, [x15], 16\n" \
	"sub x13, x13, 16\n" \
	"b 6b\n" \
	"7: cbz x13, 8f\n" \
	"ldr b0, [x12], 1\n" \
	"str b0, [x15], 1\n" \
	"sub x13, x13, 1\n" \
	"b 7b\n" \
	"8:\n"

/* Appends a record with the `size` bytes of fields at `stage`. It may copy up to 16 more. */
static always_inline bool rseq_commit_staged(const struct commit *c, const void *stage, size_t size)
{
	__asm__ volatile goto(
		     RSEQ_BEGIN
		     "mov x14, 0\n"
		     "5: ldr q0, [%[stage], x14]\n"
		     "str q0, [x15, x14]\n"
		     "add x14, x14, 16\n"
		     "cmp x14, %[size]\n"
		     "b.lo 5b\n"
		     RSEQ_END
		     :
		     : RSEQ_INPUTS(c), [stage] "r"(stage), [size] "r"(size)
		     : "x14", "x15", "v0", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/* Appends a record with the fields in `parts`. */
static always_inline bool rseq_commit_split_payload(const struct commit *c,
						    const struct split_payload *parts)
{
	__asm__ volatile goto(
		     RSEQ_BEGIN
		     "add x12, %[parts], 32\n"
		     "ldr x13, [%[parts], 16]\n"
		     RSEQ_COPY
		     "ldp x12, x13, [%[parts]]\n"
		     "str w13, [x15], 4\n"
		     RSEQ_COPY
		     "add x12, %[parts], 160\n"
		     "ldr x13, [%[parts], 24]\n"
		     RSEQ_COPY
		     RSEQ_END
		     :
		     : RSEQ_INPUTS(c), [parts] "r"(parts)
		     : "x12", "x13", "x14", "x15", "v0", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/* Appends a record whose fields are copied from `pieces`. A piece with no data ends the list. */
static always_inline bool rseq_commit_pieces(const struct commit *c, const struct piece *pieces)
{
	__asm__ volatile goto(
		     RSEQ_BEGIN
		     "mov x14, %[pieces]\n"
		     "5: ldp x12, x13, [x14], 16\n"
		     "cbz x12, 10f\n"
		     RSEQ_COPY
		     "b 5b\n"
		     "10:\n"
		     RSEQ_END
		     :
		     : RSEQ_INPUTS(c), [pieces] "r"(pieces)
		     : "x12", "x13", "x14", "x15", "v0", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}
/* clang-format on */
