/*
 * Calls a function that changes nothing, with a value in every register, and checks that all of
 * them come back. A compiler that can see a callee relies on that for those which it does not use.
 */
#include <cpuid.h>
#include <errno.h>
#include <math.h>
#include <sys/sdt.h>

#include "unaware.h"

enum {
	GENERAL = 15,
	RED_ZONE = 15,
	AREA_SIZE = 4096,
	MXCSR_AT = 24,
	XMM_AT = 160,
	HEADER_AT = 512
};
/* x87, SSE, AVX and the three parts of AVX-512. */
enum { COMPONENTS = 0xe7 };
/* The arithmetic flags, and the direction flag. */
enum { FLAGS = 0xcd5 };

struct state {
	_Alignas(64) unsigned char area[AREA_SIZE];
	uint64_t general[GENERAL];
	uint64_t flags;
	uint64_t red_zone[RED_ZONE];
};

struct state before, after, saved;
void call_idle(void);

/* clang-format off */
#define EACH_GENERAL(line) \
	".set at, 4096\n" \
	".irp name, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n" \
	line "\n.set at, at + 8\n.endr\n"
#define EACH_RED_WORD(line) ".set at, 0\n.rept 15\n" line "\n.set at, at + 8\n.endr\n"
#define WITH_COMPONENTS "mov $0xe7, %eax; xor %edx, %edx\n"

ASM_FUNCTION(idle, "nopl 0(%rax, %rax, 1); nopl 0(%rax, %rax, 1)\n"
		   STAP_PROBE_ASM(test, idle, 8@%rdi) "nopl 0(%rax, %rax, 1); ret");
/* The words below idle's return address stand for the variables of a leaf function. */
ASM_FUNCTION(call_idle,
	EACH_GENERAL("mov %\\name, saved + at(%rip)")
	WITH_COMPONENTS "xsave saved(%rip); xrstor before(%rip)\n"
	EACH_RED_WORD("mov before + 4224 + at(%rip), %rax; mov %rax, at - 128(%rsp)")
	EACH_GENERAL("mov before + at(%rip), %\\name")
	"push before + 4216(%rip); popf; call idle; pushf; pop after + 4216(%rip); cld\n"
	EACH_GENERAL("mov %\\name, after + at(%rip)")
	EACH_RED_WORD("mov at - 128(%rsp), %rax; mov %rax, after + 4224 + at(%rip)")
	WITH_COMPONENTS "xsave after(%rip); xrstor saved(%rip)\n"
	EACH_GENERAL("mov saved + at(%rip), %\\name")
	"ret");
/* clang-format on */

static void fill(void *bytes, size_t size)
{
	static unsigned char next;
	for (size_t i = 0; i < size; i++)
		((unsigned char *)bytes)[i] = next += 37;
}

/* Returns the size of a component of the area, which is 0 if this processor lacks it. */
static unsigned find_component(unsigned component, unsigned *ret_offset)
{
	unsigned size, enabled, unused;
	__asm__("xgetbv" : "=a"(enabled), "=d"(unused) : "c"(0));
	__cpuid_count(0xd, component, size, *ret_offset, unused, unused);
	return (enabled & COMPONENTS) >> component & 1 ? size : 0;
}

static void compare_around_call(uint64_t flags, uint32_t mxcsr, double first)
{
	__asm__ volatile("fld1; fldpi; xsave %0; fstp %%st; fstp %%st"
			 : "+m"(before.area)
			 : "a"(COMPONENTS), "d"(0));
	fill(before.area + XMM_AT, 256);
	memcpy(before.area + XMM_AT, &first, sizeof(first));
	memcpy(before.area + MXCSR_AT, &mxcsr, sizeof(mxcsr));
	before.area[HEADER_AT] = 3;
	for (unsigned component = 2, offset; component < 8; component++) {
		unsigned size = find_component(component, &offset);
		fill(before.area + offset, size);
		before.area[HEADER_AT] |= (size != 0) << component;
	}
	fill(before.general, sizeof(before.general));
	fill(before.red_zone, sizeof(before.red_zone));
	before.flags = flags;

	errno = EDOM;
	call_idle();
	check(errno == EDOM);
	check(memcmp(before.general, after.general, sizeof(before.general)) == 0);
	check((after.flags & FLAGS) == flags);
	check(memcmp(before.red_zone, after.red_zone, sizeof(before.red_zone)) == 0);
	// The x87 control, status and tag words come first.
	check(memcmp(before.area, after.area, 5) == 0);
	check(memcmp(before.area + MXCSR_AT, after.area + MXCSR_AT, sizeof(mxcsr)) == 0);
	check(memcmp(before.area + 32, after.area + 32, XMM_AT + 256 - 32) == 0);
	for (unsigned component = 2, offset; component < 8; component++) {
		unsigned size = find_component(component, &offset);
		check(memcmp(before.area + offset, after.area + offset, size) == 0);
	}
}

int main(void)
{
	static const uint64_t flags[] = { FLAGS, 0, 0x1, 0x4, 0x10, 0x40, 0x80, 0x400, 0x800 };
	// The second makes every floating-point exception trap, and the third rounds towards zero.
	static const uint32_t controls[] = { 0x1f80, 0, 0x7f80 };
	const double firsts[] = { 0.1, NAN, 1e-310 };
	for (int i = 0; i < 9; i++)
		compare_around_call(flags[i], controls[i / 3], firsts[i % 3]);
	return 7;
}
