#include "symbolize/sideband.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/memory.h"
#include "base/units.h"
#include "event/perf_event.h"

#define DATA_SIZE (256 * KIB)
#define RECORD_SIZE_MAX (PATH_MAX + 128)

struct sideband_ring {
	struct perf_event_mmap_page *page;
};

/*
 * Opens a perf event for one thread on one CPU. The CPU's first event owns its ring, and the others
 * write there. Returns 0 or an errno.
 */
static int follow(struct sideband *sideband, pid_t thread, int cpu, int poll_fd, int *ring_fd)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.inherit = thread > 0,
		.mmap = 1,
		.mmap2 = 1,
		.build_id = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.watermark = 1,
		.wakeup_watermark = DATA_SIZE / 2,
	};
	int fd = perf_open(&attributes, thread, cpu);
	if (fd < 0)
		return errno == ENODEV || errno == ESRCH ? 0 : errno;
	*array_push(sideband->fds.items, sideband->fds.count) = fd;
	if (*ring_fd >= 0)
		return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, *ring_fd) < 0 ? errno : 0;
	void *page =
		mmap(NULL, getpagesize() + DATA_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return errno;
	epoll_ctl(poll_fd, EPOLL_CTL_ADD, *ring_fd = fd,
		  &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
	array_push(sideband->rings, sideband->ring_count)->page = page;
	return 0;
}

struct error *sideband_open(struct sideband *sideband, const struct number_list *threads,
			    uint32_t cpu_count, int poll_fd)
{
	enum { EVENTS_MAX = 2048 };
	bool is_system_wide = !threads ||
			      (threads->count > 1 && threads->count * cpu_count > EVENTS_MAX);
	int code = 0;
	for (int cpu = 0; cpu < (int)cpu_count && !code; cpu++) {
		int ring_fd = -1;
		for (size_t i = 0; i < (is_system_wide ? 1 : threads->count) && !code; i++)
			code = follow(sideband, is_system_wide ? -1 : (pid_t)threads->items[i], cpu,
				      poll_fd, &ring_fd);
	}
	if (code)
		sideband_close(sideband);
	return code ? error_os(code, "cannot follow which files processes map") : NULL;
}

void sideband_close(struct sideband *sideband)
{
	for (size_t i = 0; i < sideband->ring_count; i++)
		munmap(sideband->rings[i].page, getpagesize() + DATA_SIZE);
	for (size_t i = 0; i < sideband->fds.count; i++)
		close((int)sideband->fds.items[i]);
	free(sideband->rings);
	free(sideband->fds.items);
	*sideband = (struct sideband){ 0 };
}

/* Parses a perf record, which ends with its time. Returns false if it is of no interest. */
static bool parse(const struct perf_event_header *header, struct sideband_record *ret)
{
	struct cursor body = cursor_over(header + 1, header->size - sizeof(*header));
	*ret = (struct sideband_record){ .pid = cursor_u32(&body), .parent = cursor_u32(&body) };
	memcpy(&ret->time, body.end - sizeof(ret->time), sizeof(ret->time));
	if (header->type == PERF_RECORD_MMAP2) {
		ret->start = cursor_u64(&body);
		ret->end = ret->start + cursor_u64(&body);
		ret->offset = cursor_u64(&body);
		struct {
			uint8_t id_size, unused[3], id[20];
			uint32_t protection, flags;
		} identity;
		cursor_copy(&body, &identity, sizeof(identity));
		if (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID)
			memcpy(ret->build_id.bytes, identity.id,
			       ret->build_id.size = MIN(identity.id_size, sizeof(identity.id)));
		else
			memcpy(&ret->inode, (const char *)&identity + 2 * sizeof(uint32_t),
			       sizeof(ret->inode));
		const char *path = cursor_string(&body);
		ret->path = path ? xstrdup(path) : NULL;
		return path;
	}
	ret->kind = header->type == PERF_RECORD_COMM ? SIDEBAND_RECORD_EXECUTED :
						       SIDEBAND_RECORD_FORKED;
	if (header->type == PERF_RECORD_FORK)
		return cursor_u32(&body) == ret->pid;
	if (header->type != PERF_RECORD_COMM || !(header->misc & PERF_RECORD_MISC_COMM_EXEC))
		return false;
	const char *name = cursor_string(&body);
	ret->path = xstrdup(name ? name : "");
	return true;
}

static int compare_sideband_records(const void *a, const void *b)
{
	const struct sideband_record *x = a, *y = b;
	return x->time != y->time ? (x->time < y->time ? -1 : 1) : (int)y->kind - (int)x->kind;
}

struct sideband_record *sideband_read(struct sideband *sideband, size_t *ret_count)
{
	struct sideband_record *records = NULL, record = { 0 };
	*ret_count = 0;
	for (const struct sideband_ring *ring = sideband->rings;
	     ring < sideband->rings + sideband->ring_count; ring++) {
		const char *data = (const char *)ring->page + ring->page->data_offset;
		uint64_t start = ring->page->data_tail, tail = start,
			 head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
		while (tail < head) {
			size_t at = tail % DATA_SIZE,
			       size = ((const struct perf_event_header *)(data + at))->size;
			size_t first = MIN(size, DATA_SIZE - at);
			scoped_free char *whole = xcalloc(size, 1);
			memcpy(mempcpy(whole, data + at, first), data, size - first);
			if (parse((const struct perf_event_header *)whole, &record))
				*array_push(records, *ret_count) = record;
			tail += size;
		}
		__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_SEQ_CST);
		// The kernel reports a loss only with its next record, which may come too late. So
		// a ring that was nearly full counts as a loss.
		if (__atomic_load_n(&ring->page->data_head, __ATOMIC_SEQ_CST) - start >
		    DATA_SIZE - RECORD_SIZE_MAX)
			*array_push(records, *ret_count) =
				(struct sideband_record){ SIDEBAND_RECORD_LOST,
							  .time = record.time + 1 };
	}
	if (records)
		qsort(records, *ret_count, sizeof(*records), compare_sideband_records);
	return records;
}
