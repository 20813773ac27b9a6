#include "session/cpus.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"

#define RING_SIZE_DEFAULT_MAX (16 * MIB)
#define TOTAL_SIZE_DEFAULT_MAX (128 * MIB)
#define VISIT_TIMEOUT (200 * NS_PER_MS)

typedef cpu_set_t cpu_mask[CPU_LIMIT / CPU_SETSIZE];

static void read_cpu_list(const char *which, struct numbers *cpus)
{
	scoped_free char *list = file_read_system("/sys/devices/system/cpu/%s", which);
	if (list) {
		list[strcspn(list, "\n")] = '\0';
		error_destroy(numbers_parse(list, "CPU", CPU_LIMIT - 1, true, cpus));
	}
	if (!cpus->count)
		for (long cpu = 0; cpu < MIN(sysconf(_SC_NPROCESSORS_CONF), CPU_LIMIT); cpu++)
			*array_push(cpus->items, cpus->count) = cpu;
}

static uint64_t default_ring_size(size_t rings, uint64_t room)
{
	// A quarter, as other users and sessions need their own. Any event should fit if possible.
	uint64_t size = RING_SIZE_DEFAULT_MAX;
	while (size > RING_SIZE_FOR_ANY_EVENT && size * rings > TOTAL_SIZE_DEFAULT_MAX)
		size /= 2;
	while (size > RING_SIZE_MIN && size * rings > room / 4)
		size /= 2;
	return size;
}

struct error *geometry_plan(struct geometry *geometry, const struct numbers *wanted, uint64_t size,
			    uint64_t room)
{
	struct numbers possible = { 0 }, online = { 0 };
	read_cpu_list("possible", &possible);
	read_cpu_list("online", &online);
	struct error *err = NULL;
	for (size_t i = 0; i < wanted->count && !err; i++)
		if (!numbers_have(&online, wanted->items[i]))
			err = error_usage("CPU %u is not online", wanted->items[i]);

	for (size_t i = 0; i < possible.count; i++)
		geometry->cpu_count = MAX(geometry->cpu_count, possible.items[i] + 1);
	memset(geometry->cpus, wanted->count ? CPU_EXCLUDED : CPU_NO_RING, geometry->cpu_count);
	const struct numbers *traced = wanted->count ? wanted : &online;
	for (size_t i = 0; i < traced->count; i++)
		geometry->cpus[traced->items[i]] = CPU_TRACED;

	geometry->ring_size = size ? RING_SIZE_MIN : default_ring_size(traced->count, room);
	while (geometry->ring_size < size)
		geometry->ring_size *= 2;
	free(possible.items);
	free(online.items);
	return err;
}

struct tour {
	const struct geometry *geometry;
	cpu_visitor *visit;
	void *argument;
	_Atomic bool abandoned;
	bool complete;
};

static void *tour_run(void *argument)
{
	struct tour *tour = argument;
	bool complete = true;
	for (uint32_t cpu = 0; cpu < tour->geometry->cpu_count && !tour->abandoned; cpu++) {
		cpu_mask mask = { 0 };
		CPU_SET_S(cpu, sizeof(mask), mask);
		if (tour->geometry->cpus[cpu] != CPU_TRACED)
			continue;
		complete &= sched_setaffinity(0, sizeof(mask), mask) == 0;
		if (tour->visit)
			tour->visit(tour->argument, cpu);
	}
	tour->complete = complete && !tour->abandoned;
	return NULL;
}

bool geometry_visit_cpus(const struct geometry *geometry)
{
	return geometry_tour(geometry, NULL, NULL);
}

bool geometry_tour(const struct geometry *geometry, cpu_visitor *visit, void *argument)
{
	// In a thread, since a real-time task may never let it run.
	struct tour tour = { geometry, visit, .argument = argument };
	pthread_t thread;
	cpu_mask own;
	if (sched_getaffinity(0, sizeof(own), own) < 0 ||
	    pthread_create(&thread, NULL, tour_run, &tour))
		return false;
	for (;;) {
		uint64_t ns = clock_ns(CLOCK_REALTIME) + VISIT_TIMEOUT;
		struct timespec deadline = timespec_of(ns);
		if (pthread_timedjoin_np(thread, NULL, &deadline) == 0)
			return tour.complete;
		tour.abandoned = true;
		pthread_setaffinity_np(thread, sizeof(own), own);
	}
}
