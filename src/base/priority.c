#include "base/priority.h"

#include <linux/sched.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"

#define RAISED_PERIOD NS_PER_S
/* From Linux 6.12 on, a thread with a short slice runs sooner when it wakes. Any user may ask. */
#define RAISED_SLICE (NS_PER_MS / 2)

/* The kernel's struct sched_attr, which libc declares only from glibc 2.41 on. */
struct scheduling {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t slice, deadline, period;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct priority_member *members;
static _Atomic uint64_t raised_until; /* 0 unless a raise has been asked for, and has not ended */
static bool is_raised, has_been_raised;
static int usual_nice;

static bool schedule(pid_t tid, int policy, int nice, uint64_t slice)
{
	struct scheduling wanted = { sizeof(wanted), policy, SCHED_FLAG_RESET_ON_FORK, nice,
				     .slice = slice };
	return syscall(SYS_sched_setattr, tid, &wanted, 0) == 0;
}

static void raise_thread(pid_t tid)
{
	struct rlimit limit;
	if (schedule(tid, SCHED_OTHER, PRIO_MIN, RAISED_SLICE) ||
	    getrlimit(RLIMIT_NICE, &limit) < 0)
		return;
	int allowed = PRIO_MAX - (int)MIN(limit.rlim_cur, PRIO_MAX - PRIO_MIN);
	schedule(tid, SCHED_OTHER, MIN(allowed, usual_nice), RAISED_SLICE);
}

static int policy_of(pid_t tid)
{
	return sched_getscheduler(tid) & ~SCHED_RESET_ON_FORK;
}

void priority_join(struct priority_member *member, bool is_background)
{
	pthread_mutex_lock(&lock);
	*member = (struct priority_member){ gettid(), is_background ? SCHED_BATCH : SCHED_OTHER,
					    members };
	members = member;
	if (is_raised)
		raise_thread(member->tid);
	// Since the first raise, new threads do not inherit a negative nice value.
	else if (has_been_raised)
		schedule(member->tid, member->usual_policy, usual_nice, 0);
	else if (is_background && policy_of(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	pthread_mutex_unlock(&lock);
}

void priority_leave(struct priority_member *member)
{
	pthread_mutex_lock(&lock);
	struct priority_member **link = &members;
	while (*link != member)
		link = &(*link)->next;
	*link = member->next;
	pthread_mutex_unlock(&lock);
}

static void raise_all(void)
{
	pid_t main_thread = getpid();
	usual_nice = getpriority(PRIO_PROCESS, main_thread);
	is_raised = usual_nice <= 0 && policy_of(main_thread) == SCHED_OTHER;
	if (!is_raised)
		return;
	has_been_raised = true;
	// The caller goes first, since a thread that it has raised could otherwise preempt it.
	raise_thread(0);
	raise_thread(main_thread);
	for (const struct priority_member *member = members; member; member = member->next)
		raise_thread(member->tid);
}

void priority_raise(uint64_t now)
{
	// Many threads call this for each of their rings, and most of the calls change nothing.
	if (raised_until > now + RAISED_PERIOD / 8 * 7)
		return;
	pthread_mutex_lock(&lock);
	if (!raised_until)
		raise_all();
	raised_until = now + RAISED_PERIOD;
	pthread_mutex_unlock(&lock);
}

void priority_lower_if_due(uint64_t now)
{
	pthread_mutex_lock(&lock);
	if (now >= raised_until) {
		for (const struct priority_member *member = members; member && is_raised;
		     member = member->next)
			schedule(member->tid, member->usual_policy, usual_nice, 0);
		if (is_raised)
			schedule(getpid(), SCHED_OTHER, usual_nice, 0);
		is_raised = false;
		raised_until = 0;
	}
	pthread_mutex_unlock(&lock);
}
