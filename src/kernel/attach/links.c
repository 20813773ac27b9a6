#include "kernel/attach/links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/units.h"
#include "bpf/loader.h"
#include "event/perf_event.h"
#include "kernel/attach/kprobe_multi.h"
#include "kernel/attach/kretprobe_pools.h"

/* The kernel returns this errno, but only its own sources define it. */
enum { KERNEL_ENOTSUPP = 524 };

int probe_perf_type(bool of_user)
{
	scoped_free char *text =
		file_read_system("/sys/bus/event_source/devices/%cprobe/type", of_user ? 'u' : 'k');
	return text ? (int)strtol(text, NULL, 10) : -1;
}

struct error *probes_check_support(bool of_user)
{
	if (probe_perf_type(of_user) >= 0)
		return NULL;
	return of_user ? error_new("this kernel has no uprobes; use one built with "
				   "CONFIG_UPROBE_EVENTS") :
			 error_new("this kernel has no kprobes; use one built with "
				   "CONFIG_KPROBE_EVENTS, or a tracepoint ('weft events -k')");
}

/* The part of union bpf_attr that creates a link for many uprobes. */
struct multi_request {
	uint32_t program_fd, target_fd, attach_type, link_flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, is_return, pid, padding;
};

static int create_multi_link(struct multi_request request)
{
	request.attach_type = ATTACH_UPROBE_MULTI;
	return (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));
}

bool probes_have_multi_links(void)
{
	scoped_fd int program_fd = program_load_empty(PROGRAM_MULTI_UPROBE);
	// A kernel that has such links fails with EBADF, since "/" is no regular file. A kernel
	// that also confines them to a whole process, and not to one thread, rejects the bad pid
	// first.
	struct multi_request request = { program_fd, .path = (uintptr_t) "/",
					 .offsets = (uintptr_t) & (uint64_t){ 0 }, .count = 1 };
	if (create_multi_link(request) >= 0 || errno != EBADF)
		return false;
	request.pid = UINT32_MAX;
	return create_multi_link(request) < 0 && errno == EINVAL;
}

static int compare_attach_points(const void *a, const void *b)
{
	const struct attach_point *x = a, *y = b;
	if (x->is_entry != y->is_entry || x->is_return != y->is_return)
		return 2 * (x->is_entry - y->is_entry) + x->is_return - y->is_return;
	if (x->repeat != y->repeat)
		return x->repeat < y->repeat ? -1 : 1;
	return x->object == y->object ? 0 : (uintptr_t)x->object < (uintptr_t)y->object ? -1 : 1;
}

void attach_points_sort(struct attach_point *attach_points, size_t count)
{
	struct map latest[2] = { 0 };
	for (struct attach_point *point = attach_points; point < attach_points + count; point++) {
		// Two places that happen to have the same key only cost one more link.
		uint64_t place = point->location + ((uint64_t)(uintptr_t)point->object << 16);
		const struct attach_point *previous =
			map_put(&latest[point->is_return], place, point);
		point->repeat = previous ? previous->repeat + 1 : 0;
	}
	for (int i = 0; i < 2; i++)
		map_destroy(&latest[i], NULL);
	if (count)
		qsort(attach_points, count, sizeof(*attach_points), compare_attach_points);
}

static char *path_of(const struct attach_point *attach_point)
{
	return attach_point->object ? xasprintf("/proc/self/fd/%d", attach_point->object->fd) :
				      NULL;
}

static int link_many(int program_fd, const struct attach_point *attach_points, size_t count,
		     uint32_t pid)
{
	if (!attach_points->object)
		return kprobe_multi_link(program_fd, attach_points, count);
	scoped_free char *path = path_of(attach_points);
	scoped_free uint64_t *columns = xcalloc(3 * count, sizeof(*columns));
	for (size_t i = 0; i < count; i++) {
		columns[i] = attach_points[i].location;
		columns[count + i] = attach_points[i].semaphore;
		columns[2 * count + i] = attach_points[i].cookie;
	}
	return create_multi_link((struct multi_request){
		program_fd, .path = (uintptr_t)path, (uintptr_t)columns,
		(uintptr_t)(columns + count), (uintptr_t)(columns + 2 * count), count,
		attach_points->is_return, pid, 0 });
}

static bool is_kretprobe(const struct attach_point *attach_point)
{
	return attach_point->is_return && !attach_point->object;
}

static int link_one(int program_fd, const struct attach_point *attach_point, uint32_t pid,
		    unsigned pool_size)
{
	scoped_free char *path = path_of(attach_point);
	struct perf_event_attr attributes = {
		.type = probe_perf_type(attach_point->object),
		.size = sizeof(attributes),
		.config = attach_point->is_return | attach_point->semaphore << 32,
		.config1 = (uintptr_t)path,
		.config2 = attach_point->location,
		.disabled = 1,
	};
	scoped_fd int fd = pool_size && is_kretprobe(attach_point) ?
				   kretprobe_pool_open(attach_point->location, pool_size) :
				   -1;
	if (fd < 0)
		fd = perf_open(&attributes, pid ? (int)pid : -1, pid ? -1 : sched_getcpu());
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = attach_point->cookie);
	return fd < 0 ? -1 : bpf_link_create(program_fd, fd, BPF_PERF_EVENT, &options);
}

int probe_own_code(int type, uint64_t offset)
{
	struct perf_event_attr attributes = {
		.type = type,
		.size = sizeof(attributes),
		.config1 = (uintptr_t) "/proc/self/exe",
		.config2 = offset,
	};
	return perf_open(&attributes, 0, -1);
}

static char *explain_errno(const struct attach_point *attach_point, int code)
{
	if (code == EILSEQ)
		return xstrdup("it is not the start of an instruction");
	if (!attach_point->object && code == EINVAL)
		return xstrdup("the kernel forbids a probe there; try a caller, or a tracepoint");
	if (code == KERNEL_ENOTSUPP || code == EOPNOTSUPP)
		return xstrdup("the kernel cannot step over an instruction that it needs probed");
	return xasprintf("the kernel would not probe it: %s", strerror(code));
}

static void drop_untraceable(struct links *links)
{
	size_t kept = 0;
	for (struct link *link = links->items; link < links->items + links->count; link++) {
		if (link->why_untraceable && *link->why_untraceable)
			close(link->fd);
		else
			links->items[kept++] = *link;
	}
	links->count = kept;
}

/* Makes one link for the attach points. If that fails, its `fd` is -1 and errno is set. */
static struct link link_group(const struct links *links, const struct link_target *target,
			      const struct attach_point *attach_points, size_t count)
{
	int program_fd = target->program_fd;
	uint32_t pid = target->pid;
	if (target->events)
		return (struct link){ uprobe_events_link(target->events, program_fd, attach_points,
							 count, pid),
				      .is_slow_to_close = true };
	bool is_multi = target->is_multi;
	int fd = is_multi ? link_many(program_fd, attach_points, count, pid) :
			    link_one(program_fd, attach_points, pid, links->pool_size);
	return (struct link){ fd, pid, !is_multi || !attach_points->object,
			      count == 1 ? attach_points->why_untraceable : NULL,
			      is_multi && !attach_points->object && !attach_points->is_return };
}

/*
 * Attaches a group of attach points that can share a link. If the kernel refuses the group, this
 * finds the faulty ones by halving it. Returns 0, or an errno for a failure that is not recorded
 * against an event site.
 */
static int add_group(struct links *links, const struct link_target *target,
		     const struct attach_point *attach_points, size_t count)
{
	struct link link = link_group(links, target, attach_points, count);
	int code = errno;
	if (link.fd >= 0) {
		*array_push(links->items, links->count) = link;
		return 0;
	}
	if (code == ESRCH || code == EMFILE || code == ENFILE || code == ENOMEM || code == EACCES ||
	    code == EPERM)
		return code;
	if (count > 1 && (code = add_group(links, target, attach_points, count / 2)))
		return code;
	if (count > 1)
		return add_group(links, target, attach_points + count / 2, count - count / 2);
	if (links->tracing_has_begun)
		return code;
	if (!*attach_points->why_untraceable)
		*attach_points->why_untraceable = explain_errno(attach_points, code);
	return 0;
}

struct error *links_add(struct links *links, const struct link_target *target,
			const struct attach_point *attach_points, size_t count)
{
	bool shares_links = target->is_multi || target->events;
	scoped_free struct attach_point *group = xcalloc(count, sizeof(*group));
	size_t kretprobes = 0;
	for (size_t i = 0; i < count; i++)
		kretprobes += !shares_links && is_kretprobe(&attach_points[i]);
	if (kretprobes)
		links->pool_size = kretprobe_pool_size(links->kretprobe_count += kretprobes);
	int code = 0;
	for (size_t at = 0; at < count && !code;) {
		size_t group_count = 0;
		for (const struct attach_point *first = &attach_points[at];
		     at < count && (shares_links || first == &attach_points[at]) &&
		     !compare_attach_points(first, &attach_points[at]);
		     at++)
			if (!*attach_points[at].why_untraceable)
				group[group_count++] = attach_points[at];
		code = group_count ? add_group(links, target, group, group_count) : 0;
	}
	// A refused site's exit stays attached if it shares a link. It finds no entry, and so makes
	// no event.
	drop_untraceable(links);
	return code && code != ESRCH ? error_os(code, "cannot place a probe") : NULL;
}

bool links_add_kprobe(struct links *links, int program_fd, const char *function)
{
	struct perf_event_attr attributes = { .type = probe_perf_type(false),
					      .size = sizeof(attributes),
					      .config1 = (uintptr_t)function,
					      .disabled = 1 };
	scoped_fd int event_fd = perf_open(&attributes, -1, sched_getcpu());
	int fd = event_fd < 0 ? -1 : bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, NULL);
	if (fd >= 0)
		*array_push(links->items, links->count) =
			(struct link){ fd, .is_slow_to_close = true };
	return fd >= 0;
}

void links_destroy(struct links *links)
{
	free(links->items);
	if (links->kretprobe_count)
		kretprobe_pools_remove_unused();
}

static void *close_all(void *argument)
{
	struct number_list *fds = argument;
	for (size_t i = 0; i < fds->count; i++)
		close((int)fds->items[i]);
	free(fds->items);
	free(fds);
	return NULL;
}

void links_drop_ended(struct links *links)
{
	struct number_list *fds = xcalloc(1, sizeof(*fds));
	size_t kept = 0;
	for (struct link *link = links->items; link < links->items + links->count; link++) {
		if (link->pid && kill((pid_t)link->pid, 0) < 0 && errno == ESRCH)
			*array_push(fds->items, fds->count) = link->fd;
		else
			links->items[kept++] = *link;
	}
	links->count = kept;
	pthread_t thread;
	if (fds->count && pthread_create(&thread, NULL, close_all, fds) == 0)
		pthread_detach(thread);
	else
		close_all(fds);
}
