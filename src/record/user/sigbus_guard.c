#include "record/user/sigbus_guard.h"

#include <sched.h>
#include <signal.h>
#include <stdatomic.h>

#include "runtime/shm/raw_syscalls.h"

static struct sigbus_guard *guards;
/* Protects the list. Whoever holds it touches no guarded memory, and so cannot get the signal. */
static atomic_flag is_locked = ATOMIC_FLAG_INIT;

static void lock(void)
{
	while (atomic_flag_test_and_set(&is_locked))
		sched_yield();
}

static void unlock(void)
{
	atomic_flag_clear(&is_locked);
}

static void on_bus_error(int signal_number, siginfo_t *info, void *context)
{
	(void)context;
	int saved = errno;
	const char *address = info->si_addr;
	struct sigbus_guard *guard = NULL;
	// Another code means that a process has sent the signal, which it can do at any moment.
	if (info->si_code > 0) {
		lock();
		guard = guards;
		while (guard && (address < guard->start || address >= guard->start + guard->size))
			guard = guard->next;
		unlock();
	}
	if (guard &&
	    syscall(SYS_mmap, guard->start, guard->size, PROT_READ | PROT_WRITE,
		    MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0L) != -1) {
		guard->tripped = true;
	} else {
		signal(signal_number, SIG_DFL);
		raise(signal_number);
	}
	errno = saved;
}

void sigbus_guard_add(struct sigbus_guard *guard, void *start, size_t size)
{
	if (!guards) {
		struct sigaction mode = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };
		sigaction(SIGBUS, &mode, NULL);
	}
	lock();
	*guard = (struct sigbus_guard){ .start = start, .size = size, .next = guards };
	guards = guard;
	unlock();
}

void sigbus_guard_remove(struct sigbus_guard *guard)
{
	if (!guard->start)
		return;
	lock();
	if (guards == guard)
		guards = guard->next;
	for (struct sigbus_guard *before = guards; before; before = before->next)
		if (before->next == guard)
			before->next = guard->next;
	unlock();
	sys_unmap(guard->start, guard->size);
	guard->start = NULL;
}
