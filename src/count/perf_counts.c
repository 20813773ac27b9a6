#include "count/perf_counts.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "base/dir_listing.h"
#include "base/file.h"
#include "record/common/cpus.h"
#include "target/cgroup.h"

struct error *perf_counts_add(struct perf_counts *counts, const char *list)
{
	scoped_free char *copy = xstrdup(list);
	struct error *err = NULL;
	for (char *rest = copy; rest && !err;) {
		struct perf_count *count = array_push(counts->items, counts->count);
		count->name = xstrdup(perf_list_next(&rest));
		err = perf_event_spec_parse(count->name, &count->spec);
		for (const struct perf_count *earlier = counts->items; !err && earlier < count;
		     earlier++)
			err = strcmp(earlier->name, count->name) == 0 ?
				      error_usage("'%s' is given twice", count->name) :
				      NULL;
	}
	return err;
}

void perf_counts_close(struct perf_counts *counts)
{
	for (struct perf_count *count = counts->items; count < counts->items + counts->count;
	     count++) {
		while (count->descriptor_count)
			close(count->descriptors[--count->descriptor_count].fd);
		free(take_ptr(&count->descriptors));
	}
}

void perf_counts_destroy(struct perf_counts *counts)
{
	perf_counts_close(counts);
	for (size_t i = 0; i < counts->count; i++)
		free(counts->items[i].name);
	free(counts->items);
}

/* Adds the threads of the process `pid`, and those of all its descendants, to `threads`. */
static void add_threads(uint32_t pid, struct number_list *threads)
{
	scoped_free char *path = xasprintf("/proc/%u/task", pid);
	scoped_dir DIR *listing = number_list_has(threads, pid) ? NULL : dir_open(AT_FDCWD, path);
	for (const char *name; (name = dir_next(listing));) {
		*array_push(threads->items, threads->count) = strtoul(name, NULL, 10);
		scoped_free char *children = file_read_system("%s/%s/children", path, name);
		for (char *at = children; at && strtoul(at, NULL, 10);)
			add_threads(strtoul(at, &at, 10), threads);
	}
}

/* What a counter is opened on. */
struct counter_target {
	struct number_list tasks; /* empty to count on whole CPUs */
	int cgroup_fd;
	bool awaits_exec;
};

static struct error *open_on_cpu(struct perf_count *count, const struct counter_target *target,
				 int cpu)
{
	for (size_t i = 0; !i || i < target->tasks.count; i++) {
		struct perf_event_attr attributes = perf_event_spec_attributes(&count->spec);
		attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED |
					 PERF_FORMAT_TOTAL_TIME_RUNNING;
		attributes.inherit = target->tasks.count != 0;
		attributes.disabled = attributes.enable_on_exec = target->awaits_exec;
		int pid = target->tasks.count ? (int)target->tasks.items[i] : target->cgroup_fd;
		long flags = PERF_FLAG_FD_CLOEXEC |
			     (target->cgroup_fd >= 0 ? PERF_FLAG_PID_CGROUP : 0);
		int fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, flags);
		// An ordinary user may be allowed to count only in user space.
		attributes.exclude_kernel = attributes.exclude_hv = 1;
		count->lacks_kernel |= fd < 0 && errno == EACCES;
		if (fd < 0 && errno == EACCES)
			fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1, flags);
		if (fd < 0 && errno != ESRCH)
			return perf_open_error(&count->spec, count->name, errno);
		if (fd >= 0)
			*array_push(count->descriptors, count->descriptor_count) =
				(struct perf_descriptor){ fd, cpu };
	}
	return NULL;
}

static struct error *open_count(struct perf_count *count, const struct counter_target *target,
				const struct buffer_geometry *geometry, bool by_cpu)
{
	// An uncore unit counts for a whole socket, on one of its CPUs, whatever the scope.
	scoped_free char *mask = *count->spec.pmu ? file_read_system("/sys/bus/event_source/"
								     "devices/%s/cpumask",
								     count->spec.pmu) :
						    NULL;
	struct number_list unit_cpus = { 0 };
	if (mask) {
		mask[strcspn(mask, "\n")] = '\0';
		error_destroy(number_list_parse(mask, "CPU", CPU_LIMIT - 1, true, &unit_cpus));
	}
	struct error *err = !unit_cpus.count && !by_cpu && target->tasks.count ?
				    open_on_cpu(count, target, -1) :
				    NULL;
	for (size_t i = 0; i < unit_cpus.count && !err; i++)
		err = open_on_cpu(count, &(struct counter_target){ .cgroup_fd = -1 },
				  (int)unit_cpus.items[i]);
	for (uint32_t cpu = 0; !unit_cpus.count && (by_cpu || !target->tasks.count) &&
			       cpu < geometry->cpu_count && !err;
	     cpu++)
		err = geometry->cpus[cpu] == CPU_TRACED ? open_on_cpu(count, target, (int)cpu) :
							  NULL;
	free(unit_cpus.items);
	return err;
}

struct error *perf_counts_open(struct perf_counts *counts, const struct scope_options *scope,
			       pid_t command, bool by_cpu)
{
	if (!counts->count)
		return NULL;
	descriptors_raise_limit();
	struct counter_target target = { .cgroup_fd = -1, .awaits_exec = command != 0 };
	if (command)
		add_threads(command, &target.tasks);
	for (size_t i = 0; i < scope->pids.count; i++)
		add_threads(scope->pids.items[i], &target.tasks);

	struct buffer_geometry geometry = { 0 };
	scoped(cgroup_destroy) struct cgroup cgroup = { 0 };
	struct error *err = geometry_plan(&geometry, &scope->cpus, 0, UINT64_MAX);
	if (!err && (command || scope->pids.count) && !target.tasks.count)
		err = error_new("cannot list the threads to count in /proc");
	if (!err && scope->cgroup && !(err = cgroup_find(&cgroup, scope->cgroup)) &&
	    (target.cgroup_fd = open(cgroup.path, O_RDONLY | O_CLOEXEC)) < 0)
		err = error_os(errno, "cannot open '%s'", cgroup.path);
	for (size_t i = 0; i < counts->count && !err; i++)
		err = open_count(&counts->items[i], &target, &geometry,
				 by_cpu || scope->cpus.count);
	close_indirect(&target.cgroup_fd);
	free(target.tasks.items);
	return err;
}

void perf_counts_read(struct perf_counts *counts, struct counts *into)
{
	for (const struct perf_count *count = counts->items; count < counts->items + counts->count;
	     count++) {
		for (const struct perf_descriptor *at = count->descriptors;
		     at < count->descriptors + count->descriptor_count; at++) {
			struct {
				uint64_t value, enabled, running;
			} reading = { 0 };
			if (read(at->fd, &reading, sizeof(reading)) != sizeof(reading))
				continue;
			// The kernel shares too few hardware counters by turns. But a task's
			// counter for one CPU also seems idle while the task is on another, so such
			// a counter is not scaled.
			bool is_multiplexed = count->spec.type != PERF_TYPE_SOFTWARE &&
					      at->cpu < 0 && reading.running &&
					      reading.running < reading.enabled;
			counts->is_scaled |= is_multiplexed;
			counts_add_counter(into, count->name, at->cpu < 0 ? 0 : at->cpu,
					   is_multiplexed ?
						   (uint64_t)((unsigned __int128)reading.value *
							      reading.enabled / reading.running) :
						   reading.value);
		}
	}
}
