/* Functions to probe, in arm64 instructions that a compiler may or may not choose. */
#include <stdio.h>

#ifdef __aarch64__

#define FUNCTION(name, body)                                                                   \
	long name(long);                                                                       \
	__asm__(".arch armv8.3-a\n.text\n.globl " #name "\n.type " #name ", %function\n" #name \
		":\n" body "\n.size " #name ", . - " #name)

/* Each loop begins at its function's first instruction. */
FUNCTION(loop_ne, "subs x0, x0, 1\nb.ne loop_ne\nret");
FUNCTION(loop_gt, "subs x0, x0, 2\nb.gt loop_gt\nret");
FUNCTION(loop_hi, "subs x0, x0, 2\nb.hi loop_hi\nret");
FUNCTION(loop_cbnz, "sub x0, x0, 1\ncbnz w0, loop_cbnz\nret");
FUNCTION(loop_tbz, "sub x0, x0, 1\ntbz x0, 63, loop_tbz\nret");

FUNCTION(signs, "paciasp\nadd x0, x0, 1\nautiasp\nret");
FUNCTION(returns_signed, "paciasp\nadd x0, x0, 1\nretaa");
FUNCTION(begins_exclusively, "ldxr x0, [x0]\nret");

struct pair {
	long first, second;
};

struct wide {
	__int128 value;
};

long spills(long a, long b, long c, long d, long e, long f, long g, struct pair pair, long last)
{
	return a + b + c + d + e + f + g + pair.second + last;
}

long skips(long a, struct wide wide, long last)
{
	return a + (long)wide.value + last;
}

int main(void)
{
	static const long table[] = { 10, 11, 12 };
	for (long n = 4; n <= 5; n++)
		printf("%ld %ld %ld %ld %ld %ld\n", loop_ne(n), loop_gt(n), loop_hi(n),
		       loop_cbnz(n + (1L << 32)), loop_tbz(n), signs(n));
	printf("%ld\n", spills(1, 2, 3, 4, 5, 6, 7, (struct pair){ 8, 9 }, 10) +
				skips(1, (struct wide){ 2 }, 3));
	// The macros of <sys/sdt.h> cannot pass these commas on.
	__asm__ volatile("mov x9, %0\nmov x10, 2\nmov x11, 8\n1: nop\n"
			 ".pushsection .note.stapsdt, \"\", %%note\n"
			 ".4byte 8, 3f - 2f, 3\n.asciz \"stapsdt\"\n"
			 "2: .8byte 1b, 0, 0\n.asciz \"arm64\"\n.asciz \"operands\"\n"
			 ".ascii \"8@[x9] 8@[x9, 16] 8@[x9, x11] 8@[x9, x10, lsl 3] \"\n"
			 ".asciz \"8@[x9, w10, sxtw 3]\"\n"
			 "3: .balign 4\n.popsection"
			 :
			 : "r"(table)
			 : "x9", "x10", "x11", "memory");
	return 7;
}

#endif
