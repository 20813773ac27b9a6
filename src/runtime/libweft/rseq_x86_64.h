/*
 * The restartable sequences of rseq.h, for x86-64. Each asm statement is volatile, since gcc would
 * otherwise drop one whose outputs are unused.
 */
#pragma once

_Static_assert(sizeof(struct record_header) == 20 && PACKET_SLACK == 48,
	       "the sequences know these sizes");

/* clang-format off */
/* Begins a sequence, and aborts it unless the thread is on `cpu` and the ring is open. */
#define RSEQ_ENTER \
	RSEQ_DESCRIPTOR \
	"leaq 3b(%%rip), %%rax\n" \
	"movq %%rax, 8(%[area])\n" \
	"1: cmpl %[cpu], 4(%[area])\n" \
	"jne 4f\n" \
	"cmpq $0, 8(%[ring])\n" \
	"jne 4f\n"

/*
 * Begins a sequence that appends a record: checks the ring's head, and writes the header.
 *
 * It first reads the byte at the offset `ahead`, which PACKET_SLACK keeps within the packet. So
 * the first touch of a page is mostly a read, for which the kernel maps the next pages too. For a
 * write it maps only one.
 */
#define RSEQ_BEGIN(ahead) \
	RSEQ_ENTER \
	"cmpq %[head], (%[ring])\n" \
	"jne 4f\n" \
	"movzbl " #ahead "(%[into]), %%eax\n" \
	"movl %k[tag], (%[into])\n" \
	"movq %[time], 4(%[into])\n" \
	"movq %[writer], 12(%[into])\n"

/*
 * Ends a sequence, and emits its abort handler. The four bytes before the handler are glibc's
 * signature, inside an invalid instruction.
 */
#define RSEQ_LEAVE \
	"2: movq $0, 8(%[area])\n" \
	".pushsection __rseq_failure, \"ax\"\n" \
	".byte 0x0f, 0xb9, 0x3d\n" \
	".long 0x53053053\n" \
	"4: movq $0, 8(%[area])\n" \
	"jmp %l[failed]\n" \
	".popsection\n"

/* Publishes the record, by the sequence's last store. */
#define RSEQ_END "movq %[new_head], (%[ring])\n" RSEQ_LEAVE

#define RSEQ_INPUTS(c) \
	[area] "r"((c)->area), [cpu] "r"((c)->cpu), [ring] "r"((c)->ring), \
	[head] "r"((c)->head), [new_head] "r"((c)->new_head), [into] "r"((c)->into)

/* Adds 1 to a `word` that belongs to `cpu`, unless that CPU's ring is closed. */
static always_inline bool rseq_increment(struct rseq_area *area, uint32_t cpu,
					 const struct ring *ring, uint64_t *word)
{
	__asm__ volatile goto(
		     RSEQ_ENTER
		     "addq $1, (%[word])\n"
		     RSEQ_LEAVE
		     :
		     : [area] "r"(area), [cpu] "r"(cpu), [ring] "r"(ring), [word] "r"(word)
		     : "rax", "cc", "memory"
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
	uint64_t row;
	__asm__ volatile goto(
		     RSEQ_ENTER
		     "movl (%[slot]), %%eax\n"
		     "subl $1, %%eax\n"
		     "cmpl %[row_count], %%eax\n"
		     "jae 4f\n"
		     "imulq %[row_size], %%rax, %[row]\n"
		     "cmpq %[head], (%[rows], %[row])\n"
		     "jne 4f\n"
		     "cmpq %[key], 8(%[rows], %[row])\n"
		     "jne 4f\n"
		     "addq $1, (%[cells], %%rax, 8)\n"
		     RSEQ_LEAVE
		     : [row] "=&r"(row)
		     : [area] "r"(area), [cpu] "r"(cpu), [ring] "r"(ring),
		       ROW_SEARCH_INPUTS(search), [row_size] "i"(ONE_KEY_ROW_SIZE)
		     : "rax", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/* Appends a record with the `size` bytes of fields at `stage`. It may copy up to 16 more. */
static always_inline bool rseq_commit_staged(const struct commit *c, const void *stage, size_t size)
{
	__asm__ volatile goto(
		     RSEQ_BEGIN(67)
		     "xorl %%eax, %%eax\n"
		     "5: movups (%[stage], %%rax), %%xmm0\n"
		     "movups %%xmm0, 20(%[into], %%rax)\n"
		     "addq $16, %%rax\n"
		     "cmpq %[size], %%rax\n"
		     "jb 5b\n"
		     RSEQ_END
		     :
		     : RSEQ_INPUTS(c), [tag] "r"(c->tag), [time] "r"(c->time),
		       [writer] "r"(c->writer), [stage] "r"(stage), [size] "rm"(size)
		     : "rax", "xmm0", "cc", "memory"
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
	char *into = c->into;
	__asm__ volatile goto(
		     RSEQ_BEGIN(67)
		     "testq %[sizes], %[sizes]\n"
		     "jz 6f\n"
		     "5: movq (%[values]), %%rax\n"
		     "movq %%rax, 20(%[into])\n"
		     "movl %k[sizes], %%eax\n"
		     "andl $15, %%eax\n"
		     "addq %%rax, %[into]\n"
		     "addq $8, %[values]\n"
		     "shrq $4, %[sizes]\n"
		     "jnz 5b\n"
		     "6:\n"
		     RSEQ_END
		     : [into] "+&r"(into), [sizes] "+&r"(sizes), [values] "+&r"(values)
		     : [area] "r"(c->area), [cpu] "r"(c->cpu), [ring] "r"(c->ring),
		       [head] "r"(c->head), [new_head] "r"(c->new_head), [tag] "r"(c->tag),
		       [time] "r"(c->time), [writer] "r"(c->writer)
		     : "rax", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/*
 * Appends a record with the fields in `parts`. It may write up to 16 bytes beyond the record, but
 * reads nothing beyond the variable-length field.
 */
static always_inline bool rseq_commit_split_payload(const struct commit *c,
						    const struct split_payload *parts)
{
	// Once the header is written, the registers of `time`, `writer` and `tag` hold the
	// destination, the variable-length field's address and a spare word.
	uint64_t time = c->time, writer = c->writer, tag = c->tag;
	__asm__ volatile goto(
		     RSEQ_BEGIN(67)
		     "xorl %%eax, %%eax\n"
		     "5: movups 32(%[parts], %%rax), %%xmm0\n"
		     "movups %%xmm0, 20(%[into], %%rax)\n"
		     "addq $16, %%rax\n"
		     "cmpq 16(%[parts]), %%rax\n"
		     "jb 5b\n"
		     "movq 16(%[parts]), %[time]\n"
		     "leaq 24(%[into], %[time]), %[time]\n"
		     "movq (%[parts]), %[writer]\n"
		     "movq 8(%[parts]), %%rax\n"
		     "movl %%eax, -4(%[time])\n"
		     "cmpq $16, %%rax\n"
		     "jae 8f\n"
		     "cmpq $4, %%rax\n"
		     "jae 7f\n"
		     "6: subq $1, %%rax\n"
		     "jb 9f\n"
		     "movzbl (%[writer], %%rax), %k[tag]\n"
		     "movb %b[tag], (%[time], %%rax)\n"
		     "jmp 6b\n"
		     "7: movl -4(%[writer], %%rax), %k[tag]\n"
		     "movl %k[tag], -4(%[time], %%rax)\n"
		     "subq $4, %%rax\n"
		     "cmpq $4, %%rax\n"
		     "ja 7b\n"
		     "movl (%[writer]), %k[tag]\n"
		     "movl %k[tag], (%[time])\n"
		     "jmp 9f\n"
		     "8: movups -16(%[writer], %%rax), %%xmm0\n"
		     "movups %%xmm0, -16(%[time], %%rax)\n"
		     "subq $16, %%rax\n"
		     "cmpq $16, %%rax\n"
		     "ja 8b\n"
		     "movups (%[writer]), %%xmm0\n"
		     "movups %%xmm0, (%[time])\n"
		     "9: addq 8(%[parts]), %[time]\n"
		     "xorl %%eax, %%eax\n"
		     "10: movups 160(%[parts], %%rax), %%xmm0\n"
		     "movups %%xmm0, (%[time], %%rax)\n"
		     "addq $16, %%rax\n"
		     "cmpq 24(%[parts]), %%rax\n"
		     "jb 10b\n"
		     RSEQ_END
		     : [tag] "+&r"(tag), [time] "+&r"(time), [writer] "+&r"(writer)
		     : RSEQ_INPUTS(c), [parts] "r"(parts)
		     : "rax", "xmm0", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}

/* Appends a record whose fields are copied from `pieces`. A piece with no data ends the list. */
static always_inline bool rseq_commit_pieces(const struct commit *c, const struct piece *pieces)
{
	// The copy needs these three registers, so the header's fields pass through them first.
	register uint64_t time __asm__("rsi") = c->time;
	register uint64_t writer __asm__("rdi") = c->writer;
	register uint32_t tag __asm__("ecx") = c->tag;
	__asm__ volatile goto(
		     RSEQ_BEGIN(47)
		     "leaq 20(%[into]), %%rdi\n"
		     "movq %[pieces], %%rax\n"
		     "5: movq (%%rax), %%rsi\n"
		     "testq %%rsi, %%rsi\n"
		     "jz 6f\n"
		     "movq 8(%%rax), %%rcx\n"
		     "rep movsb\n"
		     "addq $16, %%rax\n"
		     "jmp 5b\n"
		     "6:\n"
		     RSEQ_END
		     : [tag] "+&r"(tag), [time] "+&r"(time), [writer] "+&r"(writer)
		     : RSEQ_INPUTS(c), [pieces] "r"(pieces)
		     : "rax", "cc", "memory"
		     : failed);
	return true;
failed:
	return false;
}
/* clang-format on */
