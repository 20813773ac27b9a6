/* The running kernel: whether it can be traced, and what it says of itself. */
#pragma once

#include "binary/btf.h"
#include "bpf/field_fetch.h"

/* Offsets in the kernel's structures. */
struct kernel_offsets {
	int32_t task_pid, task_tgid, task_thread_pid, task_leader, task_parent, task_mm;
	int32_t task_comm, task_flags, task_thread_flags, task_state, task_exit_state;
	int32_t task_prio, task_normal_prio, task_allowed_cpus, task_migration_disabled;
	int32_t pid_level, pid_numbers, upid_nr, upid_ns, pid_ns_inode;
	int32_t mm_arg_start, mm_arg_end, mm_env_end;
	int32_t upid_size;
	/* Where the kernel has user probes, and otherwise -1. */
	int32_t task_probes, probes_returns, return_original, mm_trampoline_area, area_address;
};

struct running_kernel {
	struct kernel_types types;
	struct kernel_offsets offsets;
	uint32_t task_type;
	int tracefs_fd;
};

/* Each says what is missing, and how to get it. */
struct error *kernel_check_privileges(void);
struct error *kernel_check_lockdown(void);

/* It must be closed after a failure too. */
struct error *kernel_open(struct running_kernel *kernel);
void kernel_close(struct running_kernel *kernel);

/*
 * Adds hops that lead from a pointer of this type to a number or a pointer, or to the address of
 * anything else. False if this kernel has no such member. ret may be NULL.
 */
bool kernel_add_derefs(const struct running_kernel *kernel, uint32_t type, const char *path,
		       struct fetch *fetch, struct member_path *ret);
