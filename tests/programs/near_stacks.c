/*
 * Waits for a line in a handler on a signal stack. Just above that stack, past a guard page, is the
 * frame of another handler, which has interrupted the second instruction of load().
 */
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, SIGNAL_STACK_SIZE = 16 * PAGE };

int load(const char *from);
__asm__(".text\n.globl load\n.type load, @function\n"
	"load: push %rbx; mov (%rdi), %eax; add $3, %eax; add $4, %eax; nop; nop; pop %rbx; ret\n"
	".size load, . - load\n");

static char *guard;
static volatile int result;

static void wait_for_line(int number)
{
	if (write(STDOUT_FILENO, "\n", 1) != 1 || read(STDIN_FILENO, &number, 1) != 1)
		_exit(1);
}

static void handle_fault(int number)
{
	(void)number;
	raise(SIGUSR1);
	mprotect(guard, PAGE, PROT_READ);
}

static void run(void)
{
	result = load(guard);
}

int main(void)
{
	char *memory = mmap(NULL, 2L * SIGNAL_STACK_SIZE, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	guard = memory + SIGNAL_STACK_SIZE;
	mprotect(guard, PAGE, PROT_NONE);
	sigaltstack(&(stack_t){ .ss_sp = memory, .ss_size = SIGNAL_STACK_SIZE }, NULL);
	sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = handle_fault }, NULL);
	sigaction(SIGUSR1,
		  &(struct sigaction){ .sa_handler = wait_for_line, .sa_flags = SA_ONSTACK }, NULL);
	static ucontext_t fibre, back;
	getcontext(&fibre);
	fibre.uc_stack =
		(stack_t){ .ss_sp = guard + PAGE, .ss_size = getauxval(AT_MINSIGSTKSZ) + PAGE };
	fibre.uc_link = &back;
	makecontext(&fibre, run, 0);
	swapcontext(&back, &fibre);
	return result;
}
