/* Returns from a function while the page with its return address is not mapped in. */
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

#include "common.h"

enum { STACK_SIZE = 1 << 16 };

static char *stack;

static void do_nothing(void)
{
}

/* A call to unknown code has weft probe the return instruction. */
static void (*volatile unknown)(void) = do_nothing;

static __attribute__((noinline)) void drop_stack(void)
{
	unknown();
#ifdef __x86_64__
	long call = SYS_madvise;
	__asm__ volatile("syscall"
			 : "+a"(call)
			 : "D"(stack), "S"(STACK_SIZE), "d"(MADV_DONTNEED)
			 : "rcx", "r11", "memory");
#endif
}

static void run(void)
{
	for (int i = 0; i < 3; i++)
		drop_stack();
	exit(0);
}

int main(void)
{
	// Shared memory keeps its contents when its pages are dropped.
	stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	ucontext_t context;
	check(stack != MAP_FAILED && getcontext(&context) == 0);
	context.uc_stack = (stack_t){ stack, .ss_size = STACK_SIZE };
	makecontext(&context, run, 0);
	return setcontext(&context);
}
