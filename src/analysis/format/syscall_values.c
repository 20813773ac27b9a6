#include "analysis/format/syscall_values.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/*
 * A flag or a constant, which is present if the bits of `mask` equal `value`. A NULL name ends a
 * list.
 */
struct named_bits {
	const char *name;
	uint32_t value;
	uint32_t mask;
};

#define FLAG(name)                \
	{                         \
#name, name, name \
	}
#define PART(name, mask)          \
	{                         \
#name, name, mask \
	}
#define WHOLE(name)                                 \
	{                                           \
#name, (uint32_t)(name), UINT32_MAX \
	}

static const struct named_bits of_open[] = {
	PART(O_RDONLY, O_ACCMODE),
	PART(O_WRONLY, O_ACCMODE),
	PART(O_RDWR, O_ACCMODE),
	FLAG(O_CREAT),
	FLAG(O_EXCL),
	FLAG(O_NOCTTY),
	FLAG(O_TRUNC),
	FLAG(O_APPEND),
	FLAG(O_NONBLOCK),
	FLAG(O_SYNC),
	FLAG(O_DSYNC),
	FLAG(O_DIRECT),
	FLAG(O_TMPFILE),
	FLAG(O_DIRECTORY),
	FLAG(O_NOFOLLOW),
	FLAG(O_NOATIME),
	FLAG(O_CLOEXEC),
	FLAG(O_PATH),
	{ 0 },
};
static const struct named_bits of_descriptor[] = { FLAG(O_NONBLOCK), FLAG(O_CLOEXEC), { 0 } };
static const struct named_bits of_directory[] = { WHOLE(AT_FDCWD), { 0 } };
static const struct named_bits of_path[] = { FLAG(AT_SYMLINK_NOFOLLOW),
					     FLAG(AT_REMOVEDIR),
					     FLAG(AT_NO_AUTOMOUNT),
					     FLAG(AT_EMPTY_PATH),
					     { 0 } };
static const struct named_bits of_access[] = {
	WHOLE(F_OK), FLAG(R_OK), FLAG(W_OK), FLAG(X_OK), { 0 }
};
static const struct named_bits of_protection[] = {
	WHOLE(PROT_NONE), FLAG(PROT_READ), FLAG(PROT_WRITE), FLAG(PROT_EXEC), { 0 }
};
static const struct named_bits of_mapping[] = {
	FLAG(MAP_SHARED),
	FLAG(MAP_PRIVATE),
	FLAG(MAP_FIXED),
	FLAG(MAP_ANONYMOUS),
	FLAG(MAP_DENYWRITE),
	FLAG(MAP_NORESERVE),
	FLAG(MAP_POPULATE),
	FLAG(MAP_STACK),
	FLAG(MAP_HUGETLB),
	FLAG(MAP_FIXED_NOREPLACE),
	{ 0 },
};
static const struct named_bits of_clone[] = {
	FLAG(CLONE_VM),
	FLAG(CLONE_FS),
	FLAG(CLONE_FILES),
	FLAG(CLONE_SIGHAND),
	FLAG(CLONE_VFORK),
	FLAG(CLONE_THREAD),
	FLAG(CLONE_SYSVSEM),
	FLAG(CLONE_SETTLS),
	FLAG(CLONE_PARENT_SETTID),
	FLAG(CLONE_CHILD_CLEARTID),
	FLAG(CLONE_CHILD_SETTID),
	FLAG(CLONE_NEWNS),
	FLAG(CLONE_NEWUTS),
	FLAG(CLONE_NEWIPC),
	FLAG(CLONE_NEWUSER),
	FLAG(CLONE_NEWPID),
	FLAG(CLONE_NEWNET),
	PART(SIGCHLD, CSIGNAL),
	{ 0 },
};
static const struct named_bits of_seek[] = { WHOLE(SEEK_SET),  WHOLE(SEEK_CUR),	 WHOLE(SEEK_END),
					     WHOLE(SEEK_DATA), WHOLE(SEEK_HOLE), { 0 } };
static const struct named_bits of_fcntl[] = {
	WHOLE(F_DUPFD), WHOLE(F_GETFD), WHOLE(F_SETFD),	 WHOLE(F_GETFL),	 WHOLE(F_SETFL),
	WHOLE(F_GETLK), WHOLE(F_SETLK), WHOLE(F_SETLKW), WHOLE(F_DUPFD_CLOEXEC), { 0 },
};
static const struct named_bits of_family[] = { WHOLE(AF_UNIX),	  WHOLE(AF_INET),   WHOLE(AF_INET6),
					       WHOLE(AF_NETLINK), WHOLE(AF_PACKET), { 0 } };
static const struct named_bits of_socket[] = {
	PART(SOCK_STREAM, 15),
	PART(SOCK_DGRAM, 15),
	PART(SOCK_RAW, 15),
	PART(SOCK_SEQPACKET, 15),
	FLAG(SOCK_NONBLOCK),
	FLAG(SOCK_CLOEXEC),
	{ 0 },
};
static const struct named_bits of_message[] = {
	FLAG(MSG_OOB),	FLAG(MSG_PEEK), FLAG(MSG_DONTWAIT), FLAG(MSG_WAITALL), FLAG(MSG_NOSIGNAL),
	FLAG(MSG_MORE), { 0 }
};
static const struct named_bits of_futex[] = {
	PART(FUTEX_WAIT, 127),	  PART(FUTEX_WAKE, 127),      PART(FUTEX_CMP_REQUEUE, 127),
	PART(FUTEX_LOCK_PI, 127), PART(FUTEX_UNLOCK_PI, 127), PART(FUTEX_WAIT_BITSET, 127),
	FLAG(FUTEX_PRIVATE_FLAG), FLAG(FUTEX_CLOCK_REALTIME), { 0 },
};
static const struct named_bits of_clock[] = {
	WHOLE(CLOCK_REALTIME),		WHOLE(CLOCK_MONOTONIC), WHOLE(CLOCK_PROCESS_CPUTIME_ID),
	WHOLE(CLOCK_THREAD_CPUTIME_ID), WHOLE(CLOCK_BOOTTIME),	{ 0 },
};
static const struct named_bits of_epoll[] = {
	WHOLE(EPOLL_CTL_ADD), WHOLE(EPOLL_CTL_DEL), WHOLE(EPOLL_CTL_MOD), { 0 }
};
static const struct named_bits of_wait[] = {
	FLAG(WNOHANG), FLAG(WUNTRACED), FLAG(WCONTINUED), { 0 }
};
static const struct named_bits of_mask[] = {
	WHOLE(SIG_BLOCK), WHOLE(SIG_UNBLOCK), WHOLE(SIG_SETMASK), { 0 }
};

/*
 * Which arguments take which constants. `fields` and `calls` list names, with a space on either
 * side of each. If `calls` is NULL, the row applies to every system call.
 */
static const struct {
	const char *fields;
	const char *calls;
	const struct named_bits *names;
} named_arguments[] = {
	{ " dfd olddfd newdfd ", NULL, of_directory },
	{ " flags ", " open openat ", of_open },
	{ " flags ",
	  " pipe2 dup3 eventfd2 epoll_create1 accept4 signalfd4 timerfd_create inotify_init1 ",
	  of_descriptor },
	{ " flag flags ", " newfstatat statx unlinkat fchownat utimensat execveat ", of_path },
	{ " mode ", " access faccessat faccessat2 ", of_access },
	{ " prot ", NULL, of_protection },
	{ " flags ", " mmap mmap2 ", of_mapping },
	{ " clone_flags unshare_flags ", NULL, of_clone },
	{ " whence ", NULL, of_seek },
	{ " cmd ", " fcntl fcntl64 ", of_fcntl },
	{ " family ", " socket socketpair ", of_family },
	{ " type ", " socket socketpair ", of_socket },
	{ " flags ", " sendto recvfrom sendmsg recvmsg ", of_message },
	{ " op ", " futex ", of_futex },
	{ " op ", " epoll_ctl ", of_epoll },
	{ " which_clock ", NULL, of_clock },
	{ " options ", " wait4 ", of_wait },
	{ " how ", " rt_sigprocmask ", of_mask },
};

static bool is_listed(const char *list, const char *name)
{
	for (const char *at = list; *name && (at = strstr(at + 1, name));)
		if (at[-1] == ' ' && at[strlen(name)] == ' ')
			return true;
	return false;
}

static bool put_bits(struct text *out, const struct named_bits *names, uint32_t value)
{
	uint32_t left = value;
	size_t before = out->length;
	for (; names->name; names++) {
		if ((value & names->mask) != names->value || (left & names->value) != names->value)
			continue;
		text_puts(out, out->length > before ? "|" : "");
		text_puts(out, names->name);
		left &= ~names->mask;
	}
	if (left && out->length > before)
		text_printf(out, "|0x%" PRIx32, left);
	return out->length > before;
}

const char *syscall_error_name(int64_t result)
{
	/* These errors are internal to the kernel, mostly for a call that a signal interrupted. */
	static const char *const restarts[] = { "ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND",
						"ENOIOCTLCMD", "ERESTART_RESTARTBLOCK" };
	if (result <= -512 && result > -512 - (int)COUNT_OF(restarts))
		return restarts[-result - 512];
	return result < 0 && result > -512 ? strerrorname_np((int)-result) : NULL;
}

struct syscall_style syscall_style_of(const struct event_type *type, const struct field *field)
{
	struct syscall_style style = { NOT_NAMED, NULL };
	const char *name =
		type->name + (text_has_prefix(type->name, "compat_") ? strlen("compat_") : 0);
	bool is_call = field->type.shape == SHAPE_NUMBER && text_has_prefix(name, "syscall_");
	const char *before_call = is_call ? strchr(name + strlen("syscall_"), '_') : NULL;
	if (!before_call || !type->selectors || field->label_count)
		return style;
	for (size_t i = 0; i < COUNT_OF(named_arguments); i++)
		if (is_listed(named_arguments[i].fields, field->name) &&
		    (!named_arguments[i].calls ||
		     is_listed(named_arguments[i].calls, before_call + 1)))
			return (struct syscall_style){ NAMED_BITS, named_arguments[i].names };
	if (strcmp(field->name, "ret") == 0)
		style.kind = is_listed(" brk mmap mmap2 mremap shmat ", before_call + 1) ?
				     NAMED_ADDRESS :
				     NAMED_RESULT;
	else if (strcmp(field->name, "sig") == 0)
		style.kind = NAMED_SIGNAL;
	else if (strcmp(field->name, "mode") == 0 &&
		 is_listed(" open openat creat mkdir mkdirat chmod fchmod fchmodat ",
			   before_call + 1))
		style.kind = NAMED_MODE;
	return style;
}

bool syscall_value_print(struct text *out, struct syscall_style style, uint64_t number)
{
	size_t before = out->length;
	const char *error = syscall_error_name((int64_t)number);
	if (style.kind == NAMED_BITS)
		return put_bits(out, style.names, (uint32_t)number);
	if (style.kind == NAMED_ADDRESS && (int64_t)number > 0)
		text_printf(out, "%#" PRIx64, number);
	else if ((style.kind == NAMED_RESULT || style.kind == NAMED_ADDRESS) && error)
		text_printf(out, "%" PRId64 " (%s)", (int64_t)number, error);
	else if (style.kind == NAMED_SIGNAL && number < NSIG && sigabbrev_np((int)number))
		text_printf(out, "SIG%s", sigabbrev_np((int)number));
	else if (style.kind == NAMED_MODE && number && number <= UINT16_MAX)
		text_printf(out, "%#" PRIo64, number);
	return out->length > before;
}
