/* The sequences of rseq.h for x86-64. */
#pragma once

/* clang-format off */
#define RSEQ_BEGIN \
	RSEQ_DESCRIPTOR \
	"leaq 3b(%%rip), %%rax\n" \
	"movq %%rax, 8(%[area])\n" \
	"1: cmpl %[cpu], 4(%[area])\n" \
	"jne 4f\n" \
	"cmpq %[head], (%[ring])\n" \
	"jne 4f\n" \
	"cmpq $0, 8(%[ring])\n" \
	"jne 4f\n" \
	"movl %[tag], (%[into])\n" \
	"movq %[time], 4(%[into])\n" \
	"movq %[writer], 12(%[into])\n"

/* The four bytes before the abort handler are glibc's signature, inside an invalid instruction. */
#define RSEQ_END \
	"movq %[new_head], (%[ring])\n" \
	"2: movq $0, 8(%[area])\n" \
	".pushsection __rseq_failure, \"ax\"\n" \
	".byte 0x0f, 0xb9, 0x3d\n" \
	".long 0x53053053\n" \
	"4: movq $0, 8(%[area])\n" \
	"jmp %l[failed]\n" \
	".popsection\n"

#define RSEQ_INPUTS(c) \
	[area] "r"((c)->area), [cpu] "r"((c)->cpu), [ring] "r"((c)->ring), \
	[head] "r"((c)->head), [new_head] "r"((c)->new_head), [into] "r"((c)->into)

/* Copies size bytes of fields, and up to 16 more. */
static always_inline bool rseq_commit_staged(const struct commit *c, const void *stage, size_t size)
{
	__asm__ goto(RSEQ_BEGIN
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

/* Gathers the fields from where they are. A piece with no data ends the list. */
static always_inline bool rseq_commit_pieces(const struct commit *c, const struct piece *pieces)
{
	// With three registers taken by the copy, the header's parts pass through them instead.
	register uint64_t time __asm__("rsi") = c->time;
	register uint64_t writer __asm__("rdi") = c->writer;
	register uint32_t tag __asm__("ecx") = c->tag;
	__asm__ goto(RSEQ_BEGIN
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
