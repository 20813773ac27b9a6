/* Inlined functions whose first instructions the kernel cannot probe, or not without harm. */
#include <sys/syscall.h>

#define INLINED static inline __attribute__((always_inline))

#ifdef __x86_64__

static char bytes[1000];
static int counter;

INLINED void fill(char *to, long count, long value)
{
	__asm__ volatile("rep stosb; nop" : "+D"(to), "+c"(count) : "a"(value) : "memory");
}

INLINED void save_flags(void)
{
	__asm__ volatile("pushf; nop; popf" ::: "memory");
}

INLINED void increment(void)
{
	__atomic_fetch_add(&counter, 1, __ATOMIC_SEQ_CST);
}

INLINED void pad(void)
{
	__asm__ volatile(".byte 0x0f, 0x1f, 0x44, 0, 0" ::: "memory");
}

INLINED long enter_kernel(long number)
{
	__asm__ volatile("syscall" : "+a"(number)::"rcx", "r11", "memory");
	return number;
}

static __attribute__((noinline)) long sum_below_stack_pointer(long n)
{
	volatile long terms[] = { n, n, n, n };
	pad();
	return terms[0] + terms[1] + terms[2] + terms[3];
}

__asm__(".pushsection .text\n"
	".type padded, @function\n"
	"padded:	xor %eax, %eax\n"
	"	.byte 0x0f, 0x1f, 0x44, 0, 0\n"
	"	ret\n"
	".size padded, . - padded\n"
	".popsection\n");

int main(void)
{
	// The empty statements load the registers, so that each copy begins with its instruction.
	char *to = bytes;
	long count = sizeof(bytes), value = 1, number = SYS_getpid;
	__asm__ volatile("" : "+D"(to), "+c"(count), "+a"(value)::"memory");
	fill(to, count, value);
	save_flags();
	increment();
	long sum = sum_below_stack_pointer(counter);
	__asm__ volatile("" : "+a"(number)::"memory");
	return enter_kernel(number) > 0 && sum == 4 ? 7 : 1;
}

#endif
