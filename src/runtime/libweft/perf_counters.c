#include "runtime/libweft/perf_counters.h"

#include <sys/resource.h>

#include "runtime/libweft/thread.h"
#include "runtime/shm/perf_counters.h"
#include "runtime/shm/raw_syscalls.h"

enum { PAGES_MAX = 512, CLAIMED = 1 };

/*
 * One thread's perf event, which its mapped page keeps alive without a descriptor. libweft runs no
 * code when a thread ends, so later threads reclaim the entries of dead ones.
 */
struct counter_page {
	_Atomic uint64_t writer;
	struct published_counter counter;
	/* NULL if the event could not be opened. */
	const volatile struct perf_event_mmap_page *page;
};

/* A forked child does not have its parent's pages, so it must find this table empty. */
static struct counter_page *find_table(void)
{
	static struct counter_page *_Atomic published;
	const size_t size = PAGES_MAX * sizeof(struct counter_page);
	struct counter_page *none = NULL, *table = atomic_load(&published);
	if (table || !(table = sys_map(-1, size, PROT_READ | PROT_WRITE)))
		return table;
	if (sys_advise(table, size, MADV_WIPEONFORK) < 0 ||
	    !atomic_compare_exchange_strong(&published, &none, table))
		sys_unmap(table, size);
	return atomic_load(&published);
}

static const volatile struct perf_event_mmap_page *map_counter(
	const struct published_counter *counter)
{
	struct perf_event_attr attributes = { .type = counter->type,
					      .size = sizeof(attributes),
					      .config = counter->config };
	scoped_sys_fd int fd =
		(int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	attributes.exclude_kernel = attributes.exclude_hv = 1;
	if (fd < 0)
		fd = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1,
				  PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? NULL : sys_map(fd, getpagesize(), PROT_READ);
}

static bool claim(struct counter_page *slot)
{
	uint64_t owner = atomic_load(&slot->writer);
	if (owner == CLAIMED ||
	    (owner && syscall(SYS_tgkill, writer_pid(owner), writer_tid(owner), 0) == 0) ||
	    !atomic_compare_exchange_strong(&slot->writer, &owner, CLAIMED))
		return false;
	if (slot->page)
		sys_unmap((const void *)slot->page, getpagesize());
	return true;
}

static const volatile struct perf_event_mmap_page *find_page(
	const struct published_counter *counter)
{
	struct counter_page *pages = find_table();
	for (int may_claim = 0; pages && may_claim <= 1; may_claim++) {
		for (size_t i = 0; i < PAGES_MAX; i++) {
			struct counter_page *slot =
				&pages[(writer_tid(this_thread.writer) + i) % PAGES_MAX];
			if (may_claim && claim(slot)) {
				slot->counter = *counter;
				slot->page = map_counter(counter);
				atomic_store(&slot->writer, this_thread.writer);
			}
			if (atomic_load(&slot->writer) == this_thread.writer &&
			    slot->counter.type == counter->type &&
			    slot->counter.config == counter->config)
				return slot->page;
		}
	}
	return NULL;
}

/*
 * Reads a counter by the protocol of linux/perf_event.h. If `index` is 0, the page has the whole
 * count.
 */
static uint64_t read_page(const volatile struct perf_event_mmap_page *page)
{
	uint32_t sequence;
	uint64_t count;
	do {
		sequence = page->lock;
		uint32_t index = page->index;
		count = index ? UINT64_MAX : (uint64_t)page->offset;
#ifdef __x86_64__
		unsigned spare = 64 - page->pmc_width;
		if (index && page->cap_user_rdpmc)
			count = page->offset +
				((int64_t)(__builtin_ia32_rdpmc((int)index - 1) << spare) >> spare);
#endif
	} while (page->lock != sequence);
	return count;
}

static uint64_t read_accounted(uint64_t config)
{
	struct timespec time;
	struct rusage usage;
	if (config <= PERF_COUNT_SW_TASK_CLOCK)
		return syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time) < 0 ?
			       UINT64_MAX :
			       time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
	if (syscall(SYS_getrusage, RUSAGE_THREAD, &usage) < 0)
		return UINT64_MAX;
	if (config == PERF_COUNT_SW_CONTEXT_SWITCHES)
		return usage.ru_nvcsw + usage.ru_nivcsw;
	return (config == PERF_COUNT_SW_PAGE_FAULTS_MAJ ? 0 : usage.ru_minflt) +
	       (config == PERF_COUNT_SW_PAGE_FAULTS_MIN ? 0 : usage.ru_majflt);
}

uint64_t perf_counter_read(const struct published_counter *counter)
{
	int saved = errno;
	bool is_accounted = perf_counter_is_accounted(counter->type, counter->config);
	const volatile struct perf_event_mmap_page *page = is_accounted ? NULL : find_page(counter);
	uint64_t count = is_accounted ? read_accounted(counter->config) :
			 page	      ? read_page(page) :
					UINT64_MAX;
	errno = saved;
	return count;
}
