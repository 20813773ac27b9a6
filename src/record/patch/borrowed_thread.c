#include "record/patch/borrowed_thread.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum {
	RED_ZONE = 128,
	SYSCALL_SIZE = 2,
	USER_CS = 0x33,
	FLAGS_DIRECTION = 0x400,
	FLAGS_TRAP = 0x100
};

/* The results by which the kernel marks a system call that is to be made again. */
enum { RESTART_FIRST = 512, RESTART_BLOCK = 516 };

/* Makes one system call, and then goes on at RESTORE_AT, which pops a struct saved_state. */
/* clang-format off */
static const uint8_t code[] = {
	0x0f, 0x05,			/* syscall */
	0xb8, SYS_rt_sigprocmask, 0, 0, 0, /* mov $SYS_rt_sigprocmask, %eax */
	0x6a, 0x02, 0x5f,		/* push $SIG_SETMASK; pop %rdi */
	0x48, 0x89, 0xe6,		/* mov %rsp, %rsi */
	0x31, 0xd2,			/* xor %edx, %edx */
	0x6a, 0x08, 0x41, 0x5a,		/* push $8; pop %r10 */
	0x0f, 0x05,			/* syscall */
	0x58, 0x58, 0x59, 0x5a, 0x5e, 0x5f, /* pop %rax twice, %rcx, %rdx, %rsi, %rdi */
	0x41, 0x58, 0x41, 0x59, 0x41, 0x5a, 0x41, 0x5b, /* pop %r8 to %r11 */
	0x9d,				/* popf */
	0xc2, 16 + RED_ZONE, 0,		/* ret $(16 + RED_ZONE) */
};
/* clang-format on */

enum { RESTORE_AT = 2, AFTER_SET_MASK = 21 };

struct saved_state {
	uint64_t return_address; /* for a called function; the code above begins after this */
	uint64_t signal_mask;
	uint64_t ax, cx, dx, si, di, r8, r9, r10, r11, flags, ip;
	/* With these it looks like a signal frame, so a later recorder moves `ip` if it has to. */
	uint64_t spare, selectors;
};

uint64_t auxv_find(const uint64_t auxv[AUXV_WORDS_MAX], uint64_t type)
{
	for (size_t i = 0; i + 1 < AUXV_WORDS_MAX && auxv[i]; i += 2)
		if (auxv[i] == type)
			return auxv[i + 1];
	return 0;
}

/*
 * The code needs executable memory before any can be mapped. Every process has the vDSO, and its
 * first section header is all zeros, of which nobody reads more than the name and the type.
 */
static bool place_code(struct borrowed_thread *borrowed)
{
	_Static_assert(offsetof(Elf64_Shdr, sh_flags) + sizeof(code) <= sizeof(Elf64_Shdr),
		       "it must fit");
	static const uint8_t zeros[sizeof(code)];
	uint64_t vdso = auxv_find(borrowed->auxv, AT_SYSINFO_EHDR);
	Elf64_Ehdr header;
	uint8_t present[sizeof(code)];
	if (!vdso || !process_peek(borrowed->process, vdso, &header, sizeof(header)) ||
	    memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || !header.e_shnum)
		return false;
	borrowed->code = vdso + header.e_shoff + offsetof(Elf64_Shdr, sh_flags);
	borrowed->vdso = (struct code_range){ vdso, borrowed->code + sizeof(code) };
	return process_peek(borrowed->process, borrowed->code, present, sizeof(present)) &&
	       (memcmp(present, code, sizeof(code)) == 0 ||
		(memcmp(present, zeros, sizeof(zeros)) == 0 &&
		 process_poke(borrowed->process, borrowed->code, code, sizeof(code))));
}

/*
 * The kernel restarts a sequence by where the thread is when it next runs, which would be
 * elsewhere. So this does that for it. Returns false if the kernel cannot say where the rseq area
 * is.
 */
static bool abort_restartable_sequence(struct borrowed_thread *borrowed)
{
	enum { GET_RSEQ_CONFIGURATION = 0x420f, DESCRIPTOR_AT = 8 };
	struct {
		uint64_t area;
		uint32_t size, signature, flags, padding;
	} configuration = { 0 };
	struct {
		uint32_t version, flags;
		uint64_t start, length, abort;
	} sequence;
	struct stopped_thread *thread = borrowed->thread;
	if (syscall(SYS_ptrace, (long)GET_RSEQ_CONFIGURATION, (long)thread->tid,
		    sizeof(configuration), &configuration) < 0)
		return false;
	if (!configuration.area)
		return true;
	borrowed->rseq_offset = (int64_t)(configuration.area - thread->registers.fs_base);
	uint64_t descriptor;
	if (process_peek(borrowed->process, configuration.area + DESCRIPTOR_AT, &descriptor,
			 sizeof(descriptor)) &&
	    descriptor &&
	    process_peek(borrowed->process, descriptor, &sequence, sizeof(sequence)) &&
	    thread->registers.rip - sequence.start < sequence.length)
		thread->registers.rip = sequence.abort;
	return true;
}

static bool save_state(struct borrowed_thread *borrowed)
{
	const struct user_regs_struct *at = &borrowed->thread->registers;
	struct saved_state state = { borrowed->code + RESTORE_AT,
				     borrowed->signal_mask,
				     at->rax,
				     at->rcx,
				     at->rdx,
				     at->rsi,
				     at->rdi,
				     at->r8,
				     at->r9,
				     at->r10,
				     at->r11,
				     at->eflags,
				     at->rip,
				     0,
				     SIGNAL_FRAME_SELECTORS };
	// On its own, the thread has to repeat an interrupted system call as the kernel would.
	if ((int64_t)at->orig_rax >= 0 && -at->rax >= RESTART_FIRST && -at->rax <= RESTART_BLOCK) {
		state.ax = -at->rax == RESTART_BLOCK ? SYS_restart_syscall : at->orig_rax;
		state.ip -= SYSCALL_SIZE;
	}
	borrowed->frame = at->rsp - RED_ZONE - sizeof(state);
	return process_poke(borrowed->process, borrowed->frame, &state, sizeof(state));
}

struct error *thread_borrow(const struct stopped_process *process, struct borrowed_thread *ret)
{
	*ret = (struct borrowed_thread){ .process = process, .thread = process->threads };
	pid_t tid = ret->thread->tid;
	if (ret->thread->registers.cs != USER_CS)
		return error_new("it is not a 64-bit process");
	scoped_free char *path = xasprintf("/proc/%d/auxv", tid);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || read(fd, ret->auxv, sizeof(ret->auxv) - 2 * sizeof(uint64_t)) < 0 ||
	    ptrace(PTRACE_GETSIGMASK, tid, sizeof(ret->signal_mask), &ret->signal_mask) < 0)
		return error_os(errno == ENOENT ? ESRCH : errno, "cannot examine it");
	thread_watch_for_exec(tid);
	if (!abort_restartable_sequence(ret))
		return error_new("that needs Linux 5.13 or later");
	if (!place_code(ret) || !save_state(ret))
		return error_new("its memory cannot be written, or it has no vDSO");
	return NULL;
}

static uint64_t signal_bit(int signal)
{
	return signal ? UINT64_C(1) << (signal - 1) : 0;
}

bool borrowed_was_abandoned(const struct borrowed_thread *borrowed, struct code_range agent)
{
	// The C library reserves this signal too, and blocks the two together only for an instant.
	enum { RESERVED_SIGNAL = 33 };
	uint64_t ip = borrowed->thread->registers.rip;
	return borrowed->signal_mask & signal_bit(RESERVED_SIGNAL) &&
	       borrowed->signal_mask & signal_bit(BORROWER_SIGNAL) &&
	       (code_range_has(agent, ip) || code_range_has(borrowed->vdso, ip));
}

void borrowed_choose_signal(struct borrowed_thread *borrowed)
{
	static const int ignored_by_default[] = { SIGURG, SIGWINCH, SIGCHLD };
	static const char *const labels[] = { "\nSigCgt:", "\nSigPnd:", "\nShdPnd:" };
	scoped_free char *status = file_read_system("/proc/%d/status", borrowed->thread->tid);
	uint64_t in_use = borrowed->signal_mask;
	for (size_t i = 0; i < COUNT_OF(labels); i++) {
		const char *at = status ? strstr(status, labels[i]) : NULL;
		in_use |= at ? strtoull(at + strlen(labels[i]), NULL, 16) : UINT64_MAX;
	}
	for (size_t i = 0; i < COUNT_OF(ignored_by_default) && !borrowed->progress_signal; i++)
		if (!(in_use & signal_bit(ignored_by_default[i])))
			borrowed->progress_signal = ignored_by_default[i];
}

static bool set_registers(struct borrowed_thread *borrowed, struct user_regs_struct *registers)
{
	registers->orig_rax = UINT64_MAX;
	registers->eflags &= ~(uint64_t)(FLAGS_DIRECTION | FLAGS_TRAP);
	pid_t tid = borrowed->thread->tid;
	borrowed->has_ended |= ptrace(PTRACE_SETREGS, tid, 0L, registers) < 0;
	// The mask comes second, since only the new registers lead to the code that restores it.
	if (!borrowed->has_run)
		ptrace(PTRACE_SETSIGMASK, tid, sizeof(uint64_t),
		       &(uint64_t){ ~signal_bit(borrowed->progress_signal) });
	borrowed->has_run = true;
	return !borrowed->has_ended;
}

/* Runs to the next entry to or exit from a system call, and reads the registers there. */
static bool step(struct borrowed_thread *borrowed, struct user_regs_struct *ret)
{
	pid_t tid = borrowed->thread->tid;
	borrowed->has_ended = borrowed->has_ended ||
			      !thread_run_to_syscall(borrowed->process, tid) ||
			      ptrace(PTRACE_GETREGS, tid, 0L, ret) < 0;
	return !borrowed->has_ended;
}

int64_t borrowed_syscall(struct borrowed_thread *borrowed, long number, const uint64_t arguments[6])
{
	struct user_regs_struct registers = borrowed->thread->registers;
	registers.rip = borrowed->code;
	registers.rsp = borrowed->frame + sizeof(uint64_t);
	registers.rax = number;
	registers.rdi = arguments[0];
	registers.rsi = arguments[1];
	registers.rdx = arguments[2];
	registers.r10 = arguments[3];
	registers.r8 = arguments[4];
	registers.r9 = arguments[5];
	bool is_done = set_registers(borrowed, &registers);
	for (int stops = 0; stops < 2 && is_done; stops++)
		is_done = step(borrowed, &registers);
	return is_done ? (int64_t)registers.rax : -ESRCH;
}

bool borrowed_call(struct borrowed_thread *borrowed, uint64_t function, uint64_t argument)
{
	struct user_regs_struct registers = borrowed->thread->registers;
	registers.rip = function;
	registers.rsp = borrowed->frame;
	registers.rdi = argument;
	// A breakpoint at the return would kill the process if the recorder were gone. So the
	// thread is caught at the system call by which it would begin to restore itself.
	if (!set_registers(borrowed, &registers))
		return false;
	int signals_to_come = borrowed->progress_signal ? 2 : 0;
	while (step(borrowed, &registers) && registers.rip != borrowed->code + AFTER_SET_MASK) {
		// A security policy can forbid the signal. If the first was sent, the second will
		// be.
		if (registers.orig_rax != SYS_tkill || registers.rax)
			continue;
		for (; signals_to_come && !borrowed->has_ended; signals_to_come--)
			borrowed->has_ended = !thread_run_to_signal(borrowed->process,
								    borrowed->thread->tid,
								    borrowed->progress_signal);
	}
	registers.rip = borrowed->code + RESTORE_AT;
	return !borrowed->has_ended && set_registers(borrowed, &registers) &&
	       step(borrowed, &registers);
}

void thread_give_back(struct borrowed_thread *borrowed)
{
	struct stopped_thread *thread = borrowed->thread;
	// Only from an ordinary stop does the kernel go on to repeat an interrupted system call.
	if (!borrowed->has_run || borrowed->has_ended ||
	    !thread_stop_again(borrowed->process, thread->tid))
		return;
	ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(borrowed->signal_mask),
	       &borrowed->signal_mask);
	ptrace(PTRACE_SETREGS, thread->tid, 0L, &thread->registers);
}
