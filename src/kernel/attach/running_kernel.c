#include "kernel/attach/running_kernel.h"

#include <errno.h>
#include <linux/capability.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/attach/tracefs.h"

#define AT(member) offsetof(struct kernel_offsets, member)

static const struct {
	const char *path;
	size_t at;
	bool is_optional;
} wanted[] = {
	{ "task_struct.pid", AT(task_pid), false },
	{ "task_struct.tgid", AT(task_tgid), false },
	{ "task_struct.thread_pid", AT(task_thread_pid), false },
	{ "task_struct.group_leader", AT(task_leader), false },
	{ "task_struct.real_parent", AT(task_parent), false },
	{ "task_struct.mm", AT(task_mm), false },
	{ "task_struct.comm", AT(task_comm), false },
	{ "task_struct.flags", AT(task_flags), false },
	{ "task_struct.thread_info.flags", AT(task_thread_flags), false },
	{ "task_struct.__state", AT(task_state), false },
	{ "task_struct.exit_state", AT(task_exit_state), false },
	{ "task_struct.prio", AT(task_prio), false },
	{ "task_struct.normal_prio", AT(task_normal_prio), false },
	{ "task_struct.nr_cpus_allowed", AT(task_allowed_cpus), false },
	{ "task_struct.migration_disabled", AT(task_migration_disabled), true },
	{ "pid.level", AT(pid_level), false },
	{ "pid.numbers", AT(pid_numbers), false },
	{ "upid.nr", AT(upid_nr), false },
	{ "upid.ns", AT(upid_ns), false },
	{ "pid_namespace.ns.inum", AT(pid_ns_inode), false },
	{ "mm_struct.arg_start", AT(mm_arg_start), false },
	{ "mm_struct.arg_end", AT(mm_arg_end), false },
	{ "mm_struct.env_end", AT(mm_env_end), false },
	{ "task_struct.utask", AT(task_probes), true },
	{ "uprobe_task.return_instances", AT(probes_returns), true },
	{ "return_instance.orig_ret_vaddr", AT(return_original), true },
	{ "mm_struct.uprobes_state.xol_area", AT(mm_trampoline_area), true },
	{ "xol_area.vaddr", AT(area_address), true },
	{ "task_struct.rethooks.first", AT(task_rethooks), true },
	{ "rethook_node.llist.next", AT(rethook_next), true },
	{ "rethook_node.ret_addr", AT(rethook_original), true },
};

static bool has_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[2] = { 0 };
	syscall(SYS_capget, &header, sets);
	uint64_t held = sets[0].effective | (uint64_t)sets[1].effective << 32;
	return held >> CAP_SYS_ADMIN & 1 || (held >> CAP_BPF & held >> CAP_PERFMON & 1);
}

struct error *kernel_check_privileges(void)
{
	if (!has_capabilities())
		return error_new(
			"tracing the kernel needs root, or CAP_BPF and CAP_PERFMON; %s",
			geteuid() ? "use sudo" :
				    "give this container those capabilities, or CAP_SYS_ADMIN");
	int code = helper_check(BPF_FUNC_ktime_get_ns);
	if (code == EPERM)
		return error_new("the kernel does not let this process load eBPF; run weft as the "
				 "machine's root, outside any user namespace or seccomp filter");
	if (code)
		return error_advise(error_os(code, "this kernel cannot trace with eBPF"),
				    "use one built with CONFIG_BPF_SYSCALL and CONFIG_BPF_EVENTS");
	if (helper_check(BPF_FUNC_loop))
		return error_new(
			"this kernel is too old for weft to trace; use Linux 6.1 or later");
	return NULL;
}

struct error *kernel_check_lockdown(void)
{
	if (helper_check(BPF_FUNC_probe_read_kernel))
		return error_new("kernel lockdown (confidentiality) forbids reading the kernel's "
				 "memory; boot with lockdown=integrity or none");
	return NULL;
}

static struct error *find_offsets(struct running_kernel *kernel)
{
	const struct kernel_types *types = &kernel->types;
	for (size_t i = 0; i < COUNT_OF(wanted); i++) {
		int32_t *offset = (int32_t *)((char *)&kernel->offsets + wanted[i].at);
		if ((*offset = kernel_types_offset(types, wanted[i].path)) < 0 &&
		    !wanted[i].is_optional)
			return error_new("this kernel has no %s; use a version of weft that "
					 "supports this kernel",
					 wanted[i].path);
	}
	kernel->offsets.upid_size =
		(int32_t)kernel_types_resolve(types,
					      kernel_types_find(types, BTF_KIND_STRUCT, "upid"))
			->size;
	kernel->task_type = kernel_types_find(types, BTF_KIND_STRUCT, "task_struct");
	return NULL;
}

struct error *kernel_open(struct running_kernel *kernel)
{
	*kernel = (struct running_kernel){ .tracefs_fd = -1 };
	struct error *err = kernel_check_privileges();
	if (!err)
		err = kernel_check_lockdown();
	if (!err)
		err = kernel_types_load(&kernel->types);
	if (!err)
		err = find_offsets(kernel);
	return err ? err : tracefs_open(&kernel->tracefs_fd);
}

void kernel_close(struct running_kernel *kernel)
{
	kernel_types_destroy(&kernel->types);
	close_indirect(&kernel->tracefs_fd);
}

bool kernel_add_derefs(const struct running_kernel *kernel, uint32_t type, const char *path,
		       struct fetch *fetch, struct member_path *ret)
{
	struct member_path found;
	if (!kernel_types_find_member(&kernel->types, type, path, &found) ||
	    fetch->deref_count + found.pointer_count >= DEREFS_MAX)
		return false;
	for (unsigned i = 0; i < found.pointer_count; i++)
		fetch->derefs[fetch->deref_count++] =
			(struct deref){ found.pointers[i], 8, ACCESS_DIRECT };
	const struct btf_type *member = kernel_types_resolve(&kernel->types, found.type);
	if (btf_is_array(member) || btf_is_composite(member))
		fetch->addend = (int32_t)found.offset;
	else if (*path)
		fetch->derefs[fetch->deref_count++] =
			(struct deref){ found.offset, found.size, ACCESS_DIRECT };
	if (ret)
		*ret = found;
	return true;
}

bool kernel_add_reads(const struct running_kernel *kernel, const char *structure, const char *path,
		      struct fetch *fetch)
{
	unsigned first = fetch->deref_count;
	uint32_t type = kernel_types_find(&kernel->types, BTF_KIND_STRUCT, structure);
	if (!type || !kernel_add_derefs(kernel, type, path, fetch, NULL))
		return false;
	for (unsigned i = first; i < fetch->deref_count; i++)
		fetch->derefs[i].access = ACCESS_KERNEL;
	return true;
}
