#include "kernel/attach/context_fetch.h"

#include <sys/utsname.h>

#include "base/memory.h"
#include "kernel/attach/task_fetch.h"

enum { OVERFLOW_ID = 65534, EXTENTS_INLINE = 5, EXTENTS_SEARCHED = 16, NICE_BASE = 120 };

/*
 * Translates the user or group id in R0 to TASK's user namespace. `finish_args` holds four offsets:
 * of the credentials in the task, of the namespace in the credentials, and of the id map's extent
 * count and extents in the namespace.
 */
static void finish_mapped_id(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	enum {
		ID = FRAME_SPILL,
		EXTENT = FRAME_SPILL + 8,
		END = FRAME_SPILL + 16,
		TRIES = FRAME_SPILL + 24
	};
	enum {
		FIRST = FRAME_TEMP,
		LOWER_FIRST = FRAME_TEMP + 4,
		COUNT = FRAME_TEMP + 8,
		EXTENT_SIZE = 12
	};
	struct assembly *code = &gen->code;
	label located = asm_label(code), next = asm_label(code), found = asm_label(code);
	label unmapped = asm_label(code), after = asm_label(code);
	frame_store(code, ID, R0);
	asm_move(code, R0, TASK);
	emit_deref(gen, (struct deref){ fetch->finish_args[0], 8, ACCESS_KERNEL }, 0);
	emit_deref(gen, (struct deref){ fetch->finish_args[1], 8, ACCESS_KERNEL }, 0);
	asm_address(code, R1, R0, fetch->finish_args[3]);
	frame_store(code, EXTENT, R1);
	emit_deref(gen, (struct deref){ fetch->finish_args[2], 4, ACCESS_KERNEL }, 0);
	frame_store(code, END, R0);
	// A map with more extents holds a pointer to them instead.
	asm_if(code, R0, BPF_JLE, EXTENTS_INLINE, located);
	frame_load(code, R0, EXTENT);
	emit_deref(gen, (struct deref){ 0, 8, ACCESS_KERNEL }, 0);
	frame_store(code, EXTENT, R0);
	asm_place(code, located);
	frame_store(code, TRIES, 0);

	asm_place(code, next);
	frame_load(code, R3, TRIES);
	frame_load(code, R1, END);
	asm_if(code, R3, BPF_JGE, EXTENTS_SEARCHED, unmapped);
	asm_op(code, BPF_SUB, R1, R3);
	asm_if(code, R1, BPF_JEQ, 0, unmapped);
	asm_address(code, R1, R3, 1);
	frame_store(code, TRIES, R1);
	asm_op(code, BPF_MUL, R3, EXTENT_SIZE);
	frame_load(code, R1, EXTENT);
	asm_op(code, BPF_ADD, R3, R1);
	asm_address(code, R1, FRAME, FRAME_TEMP);
	asm_move(code, R2, EXTENT_SIZE);
	emit_read(gen, ACCESS_KERNEL);
	frame_load(code, R0, ID);
	asm_load(code, 4, R1, FRAME, LOWER_FIRST);
	asm_op(code, BPF_SUB, R0, R1);
	asm_load(code, 4, R1, FRAME, COUNT);
	asm_if(code, R0, BPF_JLT, R1, found);
	asm_goto(code, next);

	asm_place(code, found);
	asm_load(code, 4, R1, FRAME, FIRST);
	asm_op(code, BPF_ADD, R0, R1);
	asm_goto(code, after);
	asm_place(code, unmapped);
	asm_move(code, R0, OVERFLOW_ID);
	asm_place(code, after);
}

/*
 * eBPF cannot read the processor's flags, so this and the next context are constants of the hook.
 */
static void finish_interruptible(struct generator *gen, const struct fetch *fetch UNUSED,
				 label failed UNUSED)
{
	asm_move(&gen->code, R0, gen->interruptible);
}

static void finish_preemptible(struct generator *gen, const struct fetch *fetch UNUSED,
			       label failed UNUSED)
{
	asm_move(&gen->code, R0, gen->preemptible);
}

/*
 * TIF_NEED_RESCHED is a macro, which BTF lacks, so this one value depends on the kernel's version.
 */
static int need_resched_bit(void)
{
#ifdef __x86_64__
	struct utsname system = { 0 };
	uname(&system);
	return strverscmp(system.release, "6.18") >= 0 ? 4 : 3;
#else
	return 1;
#endif
}

static void finish_need_reschedule(struct generator *gen, const struct fetch *fetch UNUSED,
				   label failed UNUSED)
{
	emit_load_member(gen, task_thread_flags, 8);
	asm_op(&gen->code, BPF_RSH, R0, need_resched_bit());
	asm_op(&gen->code, BPF_AND, R0, 1);
}

static void finish_migratable(struct generator *gen, const struct fetch *fetch UNUSED,
			      label failed UNUSED)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	label after = asm_label(code);
	asm_move(code, R0, 0);
	asm_load(code, 4, R1, TASK, offsets->task_allowed_cpus);
	asm_if(code, R1, BPF_JLE, 1, after);
	if (offsets->task_migration_disabled >= 0) {
		// The kernel may have disabled migration once, just to run this program.
		asm_load(code, 2, R1, TASK, offsets->task_migration_disabled);
		asm_if(code, R1, BPF_JGT, 1, after);
	}
	asm_move(code, R0, 1);
	asm_place(code, after);
}

static const struct {
	const char *path; /* the members that lead from the task to the value */
	int32_t addend;
	void (*finish)(struct generator *gen, const struct fetch *fetch, label failed);
} context_paths[CONTEXT_COUNT] = {
	[CONTEXT_VPID] = { "", .finish = task_finish_vpid },
	[CONTEXT_VTID] = { "", .finish = task_finish_vtid },
	[CONTEXT_PROCNAME] = { .path = "comm" },
	[CONTEXT_CPU] = { .path = "thread_info.cpu" },
	[CONTEXT_VUID] = { "cred->uid.val", .finish = finish_mapped_id },
	[CONTEXT_VEUID] = { "cred->euid.val", .finish = finish_mapped_id },
	[CONTEXT_VSUID] = { "cred->suid.val", .finish = finish_mapped_id },
	[CONTEXT_VGID] = { "cred->gid.val", .finish = finish_mapped_id },
	[CONTEXT_VEGID] = { "cred->egid.val", .finish = finish_mapped_id },
	[CONTEXT_VSGID] = { "cred->sgid.val", .finish = finish_mapped_id },
	[CONTEXT_CGROUP_NS] = { .path = "nsproxy->cgroup_ns->ns.inum" },
	[CONTEXT_IPC_NS] = { .path = "nsproxy->ipc_ns->ns.inum" },
	[CONTEXT_MNT_NS] = { .path = "nsproxy->mnt_ns->ns.inum" },
	[CONTEXT_NET_NS] = { .path = "nsproxy->net_ns->ns.inum" },
	[CONTEXT_PID_NS] = { "", .finish = task_finish_pid_ns },
	[CONTEXT_TIME_NS] = { .path = "nsproxy->time_ns->ns.inum" },
	[CONTEXT_USER_NS] = { .path = "cred->user_ns->ns.inum" },
	[CONTEXT_UTS_NS] = { .path = "nsproxy->uts_ns->ns.inum" },
	[CONTEXT_PID] = { .path = "tgid" },
	[CONTEXT_TID] = { .path = "pid" },
	[CONTEXT_PPID] = { .path = "real_parent->tgid" },
	[CONTEXT_VPPID] = { "", .finish = task_finish_vppid },
	[CONTEXT_PRIO] = { "prio", .addend = -PRIORITY_BASE },
	[CONTEXT_NICE] = { "static_prio", .addend = -NICE_BASE },
	[CONTEXT_HOSTNAME] = { .path = "nsproxy->uts_ns->name.nodename" },
	[CONTEXT_INTERRUPTIBLE] = { "", .finish = finish_interruptible },
	[CONTEXT_PREEMPTIBLE] = { "", .finish = finish_preemptible },
	[CONTEXT_NEED_RESCHEDULE] = { "", .finish = finish_need_reschedule },
	[CONTEXT_MIGRATABLE] = { "", .finish = finish_migratable },
	[CONTEXT_UID] = { .path = "cred->uid.val" },
	[CONTEXT_EUID] = { .path = "cred->euid.val" },
	[CONTEXT_SUID] = { .path = "cred->suid.val" },
	[CONTEXT_GID] = { .path = "cred->gid.val" },
	[CONTEXT_EGID] = { .path = "cred->egid.val" },
	[CONTEXT_SGID] = { .path = "cred->sgid.val" },
};

static bool locate_id_map(const struct running_kernel *kernel, bool of_groups, struct fetch *fetch)
{
	const char *const paths[] = {
		"task_struct.cred",
		"cred.user_ns",
		of_groups ? "user_namespace.gid_map.nr_extents" :
			    "user_namespace.uid_map.nr_extents",
		of_groups ? "user_namespace.gid_map.extent" : "user_namespace.uid_map.extent",
	};
	for (size_t i = 0; i < COUNT_OF(paths); i++)
		if ((fetch->finish_args[i] = kernel_types_offset(&kernel->types, paths[i])) < 0)
			return false;
	return true;
}

struct error *context_describe(const struct running_kernel *kernel, enum context context,
			       struct field_fetch *ret)
{
	*ret = (struct field_fetch){ .fetch = { FROM_TASK, .addend = context_paths[context].addend,
						.finish = context_paths[context].finish } };
	struct member_path found;
	if (!kernel_add_derefs(kernel, kernel->task_type, context_paths[context].path, &ret->fetch,
			       &found) ||
	    (ret->fetch.finish == finish_mapped_id &&
	     !locate_id_map(kernel, context >= CONTEXT_VGID, &ret->fetch)))
		return error_usage(
			"this kernel was built without what the context '%s' needs; leave it out",
			context_table[context].name);
	if (context_table[context].type.shape == SHAPE_STRING) {
		ret->storage = STORE_FIXED_BYTES;
		ret->size = context == CONTEXT_PROCNAME ? NAME_SIZE : found.size;
		ret->access = context == CONTEXT_PROCNAME ? ACCESS_DIRECT : ACCESS_KERNEL;
	}
	return NULL;
}
