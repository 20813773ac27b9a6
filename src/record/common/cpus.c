#include "record/common/cpus.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

#define RING_SIZE_DEFAULT_MAX (16 * MIB)
#define VISIT_TIMEOUT (200 * NS_PER_MS)
#define SEQUENCE_PAUSE (10 * NS_PER_MS)
#define TICKLESS_PAUSE (100 * NS_PER_MS)

void read_cpu_list(const char *which, struct number_list *cpus)
{
	scoped_free char *list = file_read_system("/sys/devices/system/cpu/%s", which);
	if (list) {
		list[strcspn(list, "\n")] = '\0';
		error_destroy(number_list_parse(list, "CPU", CPU_LIMIT - 1, true, cpus));
	}
	if (!cpus->count)
		for (long cpu = 0; cpu < MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_LIMIT); cpu++)
			*array_push(cpus->items, cpus->count) = cpu;
}

void cpu_set_add_online(struct cpu_set *set)
{
	struct number_list online = { 0 };
	read_cpu_list("online", &online);
	for (size_t i = 0; i < online.count; i++)
		CPU_SET_S(online.items[i], sizeof(set->parts), set->parts);
	free(online.items);
}

void cpu_set_add_affinity(struct cpu_set *set, pid_t thread)
{
	struct cpu_set own;
	if (sched_getaffinity(thread, sizeof(own.parts), own.parts) == 0)
		CPU_OR_S(sizeof(set->parts), set->parts, set->parts, own.parts);
}

/* The kernel narrows any affinity to the cpuset, in either version of cgroups. */
static void *widen_affinity(void *set)
{
	struct cpu_set all;
	memset(&all, 0xff, sizeof(all));
	sched_setaffinity(0, sizeof(all.parts), all.parts);
	cpu_set_add_affinity(set, 0);
	return NULL;
}

void cpu_set_add_cpuset(struct cpu_set *set)
{
	// A thread of its own does this, so that the recorder and its command keep the affinity
	// that they were given.
	pthread_t thread;
	if (pthread_create(&thread, NULL, widen_affinity, set) == 0)
		pthread_join(thread, NULL);
	else
		cpu_set_add_affinity(set, 0);
}

uint64_t default_ring_size(size_t rings, uint64_t total, uint64_t room)
{
	// Only a quarter of the room is used, since other users and recorders need their own. If
	// possible, a ring stays large enough for any event.
	uint64_t size = RING_SIZE_DEFAULT_MAX;
	while (size > RING_SIZE_FOR_ANY_EVENT && size * rings > total)
		size /= 2;
	while (size > RING_SIZE_MIN && size * rings > room / 4)
		size /= 2;
	return size;
}

struct error *geometry_plan(struct buffer_geometry *geometry, const struct number_list *wanted,
			    uint64_t size, uint64_t room)
{
	struct number_list possible = { 0 }, online = { 0 };
	read_cpu_list("possible", &possible);
	read_cpu_list("online", &online);
	struct error *err = NULL;
	for (size_t i = 0; i < wanted->count && !err; i++)
		if (!number_list_has(&online, wanted->items[i]))
			err = error_usage("CPU %u is not online", wanted->items[i]);

	for (size_t i = 0; i < possible.count; i++)
		geometry->cpu_count = MAX(geometry->cpu_count, possible.items[i] + 1);
	memset(geometry->cpus, wanted->count ? CPU_EXCLUDED : CPU_NO_RING, geometry->cpu_count);
	const struct number_list *traced = wanted->count ? wanted : &online;
	for (size_t i = 0; i < traced->count; i++)
		geometry->cpus[traced->items[i]] = CPU_TRACED;

	geometry->ring_size = size ? RING_SIZE_MIN :
				     default_ring_size(traced->count, TOTAL_SIZE_DEFAULT_MAX, room);
	while (geometry->ring_size < size)
		geometry->ring_size *= 2;
	free(possible.items);
	free(online.items);
	return err;
}

struct cpu_tour {
	const struct buffer_geometry *geometry;
	cpu_visitor *visit;
	void *argument;
	pthread_t thread;
	struct cpu_set original_affinity;
	_Atomic bool abandoned;
	bool complete;
};

static void *cpu_tour_run(void *argument)
{
	struct cpu_tour *tour = argument;
	struct cpu_set online = { 0 };
	cpu_set_add_online(&online);
	tour->complete = true;
	for (uint32_t cpu = 0; cpu < tour->geometry->cpu_count; cpu++) {
		if (!cpu_has_ring(tour->geometry->cpus[cpu]))
			continue;
		struct cpu_set one = { 0 };
		CPU_SET_S(cpu, sizeof(one.parts), one.parts);
		// A tour that is abandoned, or whose cpuset changes, is moved to another CPU.
		bool is_there = !tour->abandoned &&
				sched_setaffinity(0, sizeof(one.parts), one.parts) == 0 &&
				sched_getcpu() == (int)cpu;
		// A CPU that is listed as offline is tried too, since LXCFS shortens that list.
		tour->complete &= is_there || (!tour->abandoned && !cpu_set_has(&online, cpu));
		if (is_there && tour->visit)
			tour->visit(tour->argument, cpu);
	}
	// An exiting thread takes locks that the recorder needs, so it must not starve on one CPU.
	sched_setaffinity(0, sizeof(tour->original_affinity.parts), tour->original_affinity.parts);
	return NULL;
}

struct cpu_tour *cpu_tour_start(const struct buffer_geometry *geometry, cpu_visitor *visit,
				void *argument)
{
	// The tour needs a thread of its own, since a real-time task may never let it run.
	scoped_free struct cpu_tour *tour = xcalloc(1, sizeof(*tour));
	*tour = (struct cpu_tour){ geometry, visit, .argument = argument };
	cpu_set_add_affinity(&tour->original_affinity, 0);
	return pthread_create(&tour->thread, NULL, cpu_tour_run, tour) ? NULL : take_ptr(&tour);
}

bool cpu_tour_finish(struct cpu_tour *tour)
{
	if (!tour)
		return false;
	for (;;) {
		struct timespec deadline = timespec_of(clock_ns(CLOCK_REALTIME) + VISIT_TIMEOUT);
		if (pthread_timedjoin_np(tour->thread, NULL, &deadline) == 0)
			break;
		tour->abandoned = true;
		pthread_setaffinity_np(tour->thread, sizeof(tour->original_affinity.parts),
				       tour->original_affinity.parts);
	}
	bool complete = tour->complete;
	free(tour);
	return complete;
}

/*
 * A sequence copies one event, and is aborted as soon as its thread leaves the CPU. So it ends once
 * its CPU has run for a moment. A global barrier shows that every busy CPU is running, but with
 * rcu_expedited it returns within microseconds, so a pause between two barriers supplies the time.
 * A kernel with tickless CPUs refuses the barrier, and a longer pause stands in.
 */
static void sleep_past_sequences(void)
{
	bool has_barrier = syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0) == 0;
	struct timespec pause = timespec_of(has_barrier ? SEQUENCE_PAUSE : TICKLESS_PAUSE);
	while (nanosleep(&pause, &pause) < 0 && errno == EINTR)
		continue;
	syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0);
}

void await_restartable_sequences(const struct buffer_geometry *geometry)
{
	if (!cpu_tour_finish(cpu_tour_start(geometry, NULL, NULL)))
		sleep_past_sequences();
}
