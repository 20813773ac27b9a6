/*
 * Checks that the running kernel can be traced, and opens its descriptions of itself: BTF and
 * tracefs.
 */
#pragma once

#include "binary/btf.h"
#include "bpf/field_fetch.h"

/*
 * The byte offsets of the members of kernel structures that weft's eBPF programs read directly. The
 * table in running_kernel.c gives each one's name in the kernel.
 */
struct kernel_offsets {
	int32_t task_pid, task_tgid, task_thread_pid, task_leader, task_parent, task_mm;
	int32_t task_comm, task_flags, task_thread_flags, task_state, task_exit_state;
	/* `task_migration_disabled` is -1 if the kernel lacks that member. */
	int32_t task_prio, task_normal_prio, task_allowed_cpus, task_migration_disabled;
	int32_t pid_level, pid_numbers, upid_nr, upid_ns, pid_ns_inode;
	int32_t mm_arg_start, mm_arg_end, mm_env_end;
	int32_t upid_size; /* the size of struct upid */
	/*
	 * The offsets that lead from a task to the return addresses that uretprobes have replaced,
	 * and to the trampoline that replaces them. They are -1 if the kernel has no uprobes.
	 */
	int32_t task_probes, probes_returns, return_original, mm_trampoline_area, area_address;
	/*
	 * The same for the return addresses that are replaced in the kernel's own functions. The
	 * trampoline's address is 0 unless a kernel probe needs it.
	 */
	int32_t task_rethooks, rethook_next, rethook_original;
	uint64_t rethook_trampoline;
};

struct running_kernel {
	struct kernel_types types;
	struct kernel_offsets offsets;
	uint32_t task_type; /* the BTF id of struct task_struct */
	int tracefs_fd;
};

/* Returns an error with advice if this process may not use eBPF, or the kernel is too old. */
struct error *kernel_check_privileges(void);
/* Returns an error with advice if lockdown forbids reading the kernel's memory. */
struct error *kernel_check_lockdown(void);

/*
 * Checks privileges and lockdown, and opens BTF and tracefs. The caller closes `kernel` after a
 * failure too.
 */
struct error *kernel_open(struct running_kernel *kernel);
void kernel_close(struct running_kernel *kernel);

/*
 * Extends `fetch`, whose value is a pointer of the BTF type `type`, along a path of members such as
 * "cred->uid.val". The fetch then yields the last member's value or, for an array or a structure,
 * its address. Returns false if this kernel has no such member. `ret` may be NULL, and otherwise
 * gets the member's description.
 */
bool kernel_add_derefs(const struct running_kernel *kernel, uint32_t type, const char *path,
		       struct fetch *fetch, struct member_path *ret);
/*
 * As kernel_add_derefs(), for a pointer to the struct named `structure`. The reads go through a
 * helper, so they may fail, and the verifier need not know the pointer's type.
 */
bool kernel_add_reads(const struct running_kernel *kernel, const char *structure, const char *path,
		      struct fetch *fetch);
