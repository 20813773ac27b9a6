#include "kernel/attach/kprobe_multi.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/sysinfo.h>

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/attach/call_table.h"

static int create_link(int program_fd, const unsigned long *addresses, const __u64 *cookies,
		       size_t count, bool is_return)
{
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .kprobe_multi = { .flags = is_return ? BPF_F_KPROBE_MULTI_RETURN : 0,
				      .cnt = count,
				      .addrs = addresses,
				      .cookies = cookies });
	return bpf_link_create(program_fd, 0, BPF_TRACE_KPROBE_MULTI, &options);
}

bool kprobe_multi_is_supported(void)
{
	scoped_fd int program_fd = program_load_empty(PROGRAM_MULTI_KPROBE);
	// Only a kernel that has such links gets as far as reading the addresses.
	const unsigned long *unreadable = (const void *)sizeof(long);
	return create_link(program_fd, unreadable, NULL, 1, false) < 0 && errno == EFAULT;
}

/*
 * The returns of a link share one pool for their calls in progress, with two items for each CPU and
 * each address in the list. Repeating addresses is the only way to enlarge it.
 */
static size_t count_return_addresses(size_t probe_count)
{
	return MAX(probe_count, CALL_TABLE_ROWS_MAX / (2 * (size_t)get_nprocs_conf()));
}

uint64_t kprobe_multi_pool_size(size_t probe_count)
{
	// Each CPU has an array with room for a pointer to every item, rounded up to a power of
	// two.
	uint64_t cpus = get_nprocs_conf(), room = 1;
	while (room < 2 * cpus * count_return_addresses(probe_count))
		room *= 2;
	return cpus * room * sizeof(void *);
}

int kprobe_multi_link(int program_fd, const struct attach_point *attach_points, size_t count)
{
	size_t length = attach_points->is_return ? count_return_addresses(count) : count;
	scoped_free unsigned long *addresses = xcalloc(length, sizeof(*addresses));
	scoped_free __u64 *cookies = xcalloc(length, sizeof(*cookies));
	for (size_t i = 0; i < length; i++) {
		addresses[i] = attach_points[i % count].location;
		cookies[i] = attach_points[i % count].cookie;
	}
	return create_link(program_fd, addresses, cookies, length, attach_points->is_return);
}

uint64_t kprobe_multi_misses(int link_fd)
{
	// This is struct bpf_link_info of Linux 6.7, which the system's headers may predate.
	struct {
		uint32_t type, id, program_id, padding;
		uint64_t addresses;
		uint32_t count, flags;
		uint64_t missed;
	} info = { 0 };
	bpf_obj_get_info_by_fd(link_fd, &info, &(uint32_t){ sizeof(info) });
	return info.missed;
}
