#include "session/sideband.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/memory.h"
#include "base/units.h"

#define DATA_SIZE (256 * KIB)

struct sideband_ring {
	int fd;
	struct perf_event_mmap_page *page;
};

struct error *sideband_open(struct sideband *sideband, pid_t pid, uint32_t cpu_count, int poll_fd)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_DUMMY,
		.sample_type = PERF_SAMPLE_TIME,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
		.inherit = pid > 0,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.task = 1,
		.watermark = 1,
		.wakeup_watermark = DATA_SIZE / 2,
	};
	for (uint32_t cpu = 0; cpu < cpu_count; cpu++) {
		scoped_fd int fd = (int)syscall(SYS_perf_event_open, &attributes, pid, cpu, -1,
						PERF_FLAG_FD_CLOEXEC);
		if (fd < 0 && errno == ENODEV)
			continue;
		void *page = fd < 0 ? MAP_FAILED :
				      mmap(NULL, getpagesize() + DATA_SIZE, PROT_READ | PROT_WRITE,
					   MAP_SHARED, fd, 0);
		if (page == MAP_FAILED)
			return error_os(errno, "cannot follow what processes map");
		epoll_ctl(poll_fd, EPOLL_CTL_ADD, fd,
			  &(struct epoll_event){ .events = EPOLLIN | EPOLLET });
		*array_push(sideband->rings, sideband->ring_count) =
			(struct sideband_ring){ take_fd(&fd), page };
	}
	return NULL;
}

void sideband_close(struct sideband *sideband)
{
	for (size_t i = 0; i < sideband->ring_count; i++) {
		munmap(sideband->rings[i].page, getpagesize() + DATA_SIZE);
		close(sideband->rings[i].fd);
	}
	free(sideband->rings);
}

/* False if it is of no interest. Each ends with its time. */
static bool parse(const struct perf_event_header *header, struct tiding *ret)
{
	struct cursor body = cursor_over(header + 1, header->size - sizeof(*header));
	*ret = (struct tiding){ .pid = cursor_u32(&body), .parent = cursor_u32(&body) };
	memcpy(&ret->time, body.end - sizeof(ret->time), sizeof(ret->time));
	if (header->type == PERF_RECORD_MMAP2) {
		ret->start = cursor_u64(&body);
		ret->end = ret->start + cursor_u64(&body);
		ret->offset = cursor_u64(&body);
		cursor_u64(&body);
		ret->inode = cursor_u64(&body);
		cursor_take(&body, 2 * sizeof(uint64_t));
		const char *path = cursor_string(&body);
		ret->path = path ? xstrdup(path) : NULL;
		return path;
	}
	ret->kind = header->type == PERF_RECORD_COMM ? TIDING_EXECUTED :
		    header->type == PERF_RECORD_FORK ? TIDING_FORKED :
		    header->type == PERF_RECORD_EXIT ? TIDING_ENDED :
						       TIDING_LOST;
	if (header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT)
		return cursor_u32(&body) == ret->pid;
	return header->type == PERF_RECORD_LOST ||
	       (header->type == PERF_RECORD_COMM && header->misc & PERF_RECORD_MISC_COMM_EXEC);
}

static int compare_tidings(const void *a, const void *b)
{
	const struct tiding *x = a, *y = b;
	return x->time != y->time ? (x->time < y->time ? -1 : 1) : (int)y->kind - (int)x->kind;
}

struct tiding *sideband_read(struct sideband *sideband, size_t *ret_count)
{
	struct tiding *tidings = NULL, tiding;
	*ret_count = 0;
	for (const struct sideband_ring *ring = sideband->rings;
	     ring < sideband->rings + sideband->ring_count; ring++) {
		const char *data = (const char *)ring->page + ring->page->data_offset;
		uint64_t tail = ring->page->data_tail,
			 head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
		while (tail < head) {
			size_t at = tail % DATA_SIZE,
			       size = ((const struct perf_event_header *)(data + at))->size;
			size_t first = MIN(size, DATA_SIZE - at);
			scoped_free char *whole = xcalloc(size, 1);
			memcpy(mempcpy(whole, data + at, first), data, size - first);
			if (parse((const struct perf_event_header *)whole, &tiding))
				*array_push(tidings, *ret_count) = tiding;
			tail += size;
		}
		__atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
	}
	if (tidings)
		qsort(tidings, *ret_count, sizeof(*tidings), compare_tidings);
	return tidings;
}
