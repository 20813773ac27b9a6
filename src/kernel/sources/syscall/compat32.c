#include "kernel/sources/syscall/compat32.h"

#include "base/memory.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/syscall/call_in_progress.h"

/* clang-format off */
#define ONE(n) { .low = (n) }
#define JOINED(lower, upper) { .low = (lower), .high = (upper) }
#define PAGES(n) { .low = (n), .is_in_pages = true }
#define IN_MEMORY(n, at) { .low = (n), .is_in_memory = true, .offset = (at) }

#define SAME(compat, native) { .name = (compat), .native_name = (native), .layout = LAYOUT_SAME }
#define UNRELATED(compat, native) { .name = (compat), .native_name = (native), .layout = LAYOUT_UNRELATED }
#define LISTED(compat, native, ...) { compat, native, LAYOUT_LISTED, { __VA_ARGS__ } }
#define WITH_SUFFIX(native, suffix) SAME(native suffix, native)

static const struct compat_form forms[] = {
	/* Calls with 64-bit sizes and offsets. */
	WITH_SUFFIX("stat", "64"), WITH_SUFFIX("lstat", "64"), WITH_SUFFIX("fstat", "64"),
	WITH_SUFFIX("fcntl", "64"), WITH_SUFFIX("sendfile", "64"),
	SAME("fstatat64", "newfstatat"),
	LISTED("statfs64", "statfs", ONE(1), ONE(3)),
	LISTED("fstatfs64", "fstatfs", ONE(1), ONE(3)),
	LISTED("mmap2", "mmap", ONE(1), ONE(2), ONE(3), ONE(4), ONE(5), PAGES(6)),
	LISTED("_llseek", "lseek", ONE(1), JOINED(3, 2), ONE(5)),
	LISTED("truncate64", "truncate", ONE(1), JOINED(2, 3)),
	LISTED("ftruncate64", "ftruncate", ONE(1), JOINED(2, 3)),
	LISTED("pread64", "pread64", ONE(1), ONE(2), ONE(3), JOINED(4, 5)),
	LISTED("pwrite64", "pwrite64", ONE(1), ONE(2), ONE(3), JOINED(4, 5)),
	LISTED("readahead", "readahead", ONE(1), JOINED(2, 3), ONE(4)),
	LISTED("fadvise64", "fadvise64", ONE(1), JOINED(2, 3), ONE(4), ONE(5)),
	LISTED("fadvise64_64", "fadvise64", ONE(1), JOINED(2, 3), JOINED(4, 5), ONE(6)),
	LISTED("sync_file_range", "sync_file_range", ONE(1), JOINED(2, 3), JOINED(4, 5), ONE(6)),
	LISTED("fallocate", "fallocate", ONE(1), ONE(2), JOINED(3, 4), JOINED(5, 6)),
	LISTED("fanotify_mark", "fanotify_mark", ONE(1), ONE(2), JOINED(3, 4), ONE(5), ONE(6)),

	/* Calls with 32-bit user and group ids. */
	WITH_SUFFIX("chown", "32"), WITH_SUFFIX("lchown", "32"), WITH_SUFFIX("fchown", "32"),
	WITH_SUFFIX("getuid", "32"), WITH_SUFFIX("geteuid", "32"), WITH_SUFFIX("getresuid", "32"),
	WITH_SUFFIX("getgid", "32"), WITH_SUFFIX("getegid", "32"), WITH_SUFFIX("getresgid", "32"),
	WITH_SUFFIX("setuid", "32"), WITH_SUFFIX("setreuid", "32"), WITH_SUFFIX("setresuid", "32"),
	WITH_SUFFIX("setgid", "32"), WITH_SUFFIX("setregid", "32"), WITH_SUFFIX("setresgid", "32"),
	WITH_SUFFIX("setfsuid", "32"), WITH_SUFFIX("setfsgid", "32"),
	WITH_SUFFIX("getgroups", "32"), WITH_SUFFIX("setgroups", "32"),

	/* Calls with 64-bit times. */
	WITH_SUFFIX("clock_gettime", "64"), WITH_SUFFIX("clock_settime", "64"),
	WITH_SUFFIX("clock_adjtime", "64"), WITH_SUFFIX("clock_getres", "_time64"),
	WITH_SUFFIX("timer_gettime", "64"), WITH_SUFFIX("timer_settime", "64"),
	WITH_SUFFIX("timerfd_gettime", "64"), WITH_SUFFIX("timerfd_settime", "64"),
	WITH_SUFFIX("clock_nanosleep", "_time64"), WITH_SUFFIX("utimensat", "_time64"),
	WITH_SUFFIX("pselect6", "_time64"), WITH_SUFFIX("ppoll", "_time64"),
	WITH_SUFFIX("io_pgetevents", "_time64"), WITH_SUFFIX("recvmmsg", "_time64"),
	WITH_SUFFIX("mq_timedsend", "_time64"), WITH_SUFFIX("mq_timedreceive", "_time64"),
	WITH_SUFFIX("semtimedop", "_time64"), WITH_SUFFIX("rt_sigtimedwait", "_time64"),
	WITH_SUFFIX("futex", "_time64"), WITH_SUFFIX("sched_rr_get_interval", "_time64"),

	/* Older and newer generations of a call. */
	SAME("_newselect", "select"), SAME("ugetrlimit", "getrlimit"),
	SAME("oldstat", "stat"), SAME("oldlstat", "lstat"), SAME("oldfstat", "fstat"),
	SAME("olduname", "uname"), SAME("oldolduname", "uname"),
	SAME("readdir", "getdents"), SAME("sigreturn", "rt_sigreturn"),
	LISTED("waitpid", "wait4", ONE(1), ONE(2), ONE(3)),
	LISTED("umount", "umount2", ONE(1)),
	LISTED("clone", "clone", ONE(1), ONE(2), ONE(3), ONE(5), ONE(4)),
	LISTED("sigaction", "rt_sigaction", ONE(1), ONE(2), ONE(3)),
	LISTED("signal", "rt_sigaction", ONE(1)),
	LISTED("sigprocmask", "rt_sigprocmask", ONE(1), ONE(2), ONE(3)),
	LISTED("sigpending", "rt_sigpending", ONE(1)),
	UNRELATED("sigsuspend", "rt_sigsuspend"), UNRELATED("mmap", "mmap"),
	UNRELATED("select", "select"),
};

/*
 * The operations, by socketcall's first argument. Its second argument points to `count` words, and
 * any further arguments of the operation are 0.
 */
static const struct {
	const char *name;
	uint8_t count;
} socket_operations[] = {
	[1] = { "socket", 3 }, [2] = { "bind", 3 }, [3] = { "connect", 3 }, [4] = { "listen", 2 },
	[5] = { "accept", 3 }, [6] = { "getsockname", 3 }, [7] = { "getpeername", 3 },
	[8] = { "socketpair", 4 }, [9] = { "sendto", 4 }, [10] = { "recvfrom", 4 },
	[11] = { "sendto", 6 }, [12] = { "recvfrom", 6 }, [13] = { "shutdown", 2 },
	[14] = { "setsockopt", 5 }, [15] = { "getsockopt", 5 }, [16] = { "sendmsg", 3 },
	[17] = { "recvmsg", 3 }, [18] = { "accept4", 4 }, [19] = { "recvmmsg", 5 },
	[20] = { "sendmmsg", 4 },
};

enum { IPC_MSGRCV = 12 };

/* The operations, by the low half of ipc's first argument. The high half is a version. */
static const struct {
	const char *name;
	struct compat_argument arguments[SYSCALL_ARGUMENTS];
} ipc_operations[] = {
	[1] = { "semop", { ONE(2), ONE(5), ONE(3) } },
	[2] = { "semget", { ONE(2), ONE(3), ONE(4) } },
	[3] = { "semctl", { ONE(2), ONE(3), ONE(4), IN_MEMORY(5, 0) } },
	[4] = { "semtimedop", { ONE(2), ONE(5), ONE(3), ONE(6) } },
	[11] = { "msgsnd", { ONE(2), ONE(5), ONE(3), ONE(4) } },
	[IPC_MSGRCV] = { "msgrcv", { ONE(2), IN_MEMORY(5, 0), ONE(3), IN_MEMORY(5, 4), ONE(4) } },
	[13] = { "msgget", { ONE(2), ONE(3) } },
	[14] = { "msgctl", { ONE(2), ONE(3), ONE(5) } },
	[21] = { "shmat", { ONE(2), ONE(5), ONE(3) } },
	[22] = { "shmdt", { ONE(5) } },
	[23] = { "shmget", { ONE(2), ONE(3), ONE(4) } },
	[24] = { "shmctl", { ONE(2), ONE(3), ONE(5) } },
};

/* The arguments of msgrcv with any version but 0. */
static const struct compat_argument versioned_msgrcv[SYSCALL_ARGUMENTS] = {
	ONE(2), ONE(5), ONE(3), ONE(6), ONE(4),
};
/* clang-format on */

enum {
	NUMBER_SOCKETCALL = 102,
	NUMBER_IPC = 117,
	OPERATIONS_MAX = 32,
	FIRST_OF_SOCKETCALL = SYSCALL_FIRST_MULTIPLEXED,
	FIRST_OF_IPC = FIRST_OF_SOCKETCALL + OPERATIONS_MAX,
};

const struct compat_form *compat_form_find(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(forms); i++)
		if (strcmp(name, forms[i].name) == 0)
			return &forms[i];
	return NULL;
}

static void finish_joined(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	emit_argument(gen, R1, fetch->finish_args[0]);
	asm_op(&gen->code, BPF_LSH, R1, 32);
	asm_op(&gen->code, BPF_OR, R0, R1);
}

static void finish_pages(struct generator *gen, const struct fetch *fetch UNUSED,
			 label failed UNUSED)
{
	asm_op(&gen->code, BPF_MUL, R0, 4096);
}

struct fetch compat_argument_fetch(struct compat_argument argument)
{
	if (!argument.low)
		return (struct fetch){ .origin = FROM_CONSTANT };
	return (struct fetch){ FROM_ARGUMENT,
			       argument.low - 1,
			       .derefs = { { argument.offset, 4, ACCESS_USER } },
			       .deref_count = argument.is_in_memory,
			       .finish = argument.high	      ? finish_joined :
					 argument.is_in_pages ? finish_pages :
								NULL,
			       .finish_args = { argument.high - 1 } };
}

const char *multiplexed_name(uint32_t number)
{
	if (number - FIRST_OF_SOCKETCALL < COUNT_OF(socket_operations))
		return socket_operations[number - FIRST_OF_SOCKETCALL].name;
	if (number - FIRST_OF_IPC < COUNT_OF(ipc_operations))
		return ipc_operations[number - FIRST_OF_IPC].name;
	return NULL;
}

const char *multiplexer_of(uint32_t number)
{
	return number < FIRST_OF_IPC ? "socketcall" : "ipc";
}

void emit_demultiplex(struct generator *gen, uint64_t operations)
{
	struct assembly *code = &gen->code;
	label is_multiplexer = asm_label(code), has_operation = asm_label(code);
	label after = asm_label(code);
	asm_if(code, R0, BPF_JEQ, NUMBER_SOCKETCALL, is_multiplexer);
	asm_if(code, R0, BPF_JNE, NUMBER_IPC, after);
	asm_place(code, is_multiplexer);
	frame_load(code, R1, FRAME_PT_REGS);
	asm_load(code, 4, R1, R1, syscall_registers[true][0]);
	asm_move(code, R2, 0);
	asm_if(code, R0, BPF_JEQ, NUMBER_SOCKETCALL, has_operation);
	asm_op(code, BPF_AND, R1, UINT16_MAX);
	asm_move(code, R2, FIRST_OF_IPC - FIRST_OF_SOCKETCALL);
	asm_place(code, has_operation);
	asm_if(code, R1, BPF_JGE, OPERATIONS_MAX, after);
	asm_op(code, BPF_ADD, R1, R2);
	asm_move(code, R2, operations);
	asm_op(code, BPF_RSH, R2, R1);
	asm_op(code, BPF_AND, R2, 1);
	asm_if(code, R2, BPF_JEQ, 0, after);
	asm_address(code, R0, R1, SYSCALL_FIRST_MULTIPLEXED);
	asm_place(code, after);
}

static void emit_store_arguments(struct generator *gen, const struct compat_argument *arguments,
				 label failed)
{
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++) {
		struct fetch fetch = compat_argument_fetch(arguments[i]);
		emit_fetch(gen, &fetch, failed);
		frame_load(&gen->code, R1, FRAME_STATE);
		asm_store(&gen->code, 8, R1, STATE(arguments[i]), R0);
	}
	asm_store(&gen->code, 8, R1, STATE(arguments_are_unread), 0);
}

void emit_multiplexed_arguments(struct generator *gen, uint32_t number)
{
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 8, R1, STATE(arguments_are_unread), 1);
	if (number == FIRST_OF_IPC + IPC_MSGRCV) {
		label is_unversioned = asm_label(code);
		emit_argument(gen, R0, 0);
		asm_if(code, R0, BPF_JLE, UINT16_MAX, is_unversioned);
		emit_store_arguments(gen, versioned_msgrcv, after);
		asm_goto(code, after);
		asm_place(code, is_unversioned);
	}
	if (number >= FIRST_OF_IPC) {
		emit_store_arguments(gen, ipc_operations[number - FIRST_OF_IPC].arguments, after);
	} else {
		struct compat_argument arguments[SYSCALL_ARGUMENTS] = { 0 };
		for (int i = 0; i < socket_operations[number - FIRST_OF_SOCKETCALL].count; i++)
			arguments[i] = (struct compat_argument)IN_MEMORY(2, 4 * i);
		emit_store_arguments(gen, arguments, after);
	}
	asm_place(code, after);
}
