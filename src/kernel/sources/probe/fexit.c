#include "kernel/sources/probe/fexit.h"

#include <bpf/bpf.h>
#include <unistd.h>

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/attach/registers.h"
#include "runtime/event/name_match.h"

/* The trampoline calls these, so it would recurse until the stack overflows. */
static const char *const trampoline_functions[] = {
	"rcu_*",
	"__rcu_*",
	"migrate_*",
	"*bpf_*",
	"*percpu_ref_*",
	"*sched_clock*",
	"*smp_processor_id",
	"*preempt_check",
	"*preemption_disabled",
	NULL,
};

/* The exit's own program calls these, and the kernel would skip the nested run. */
static const char *const helper_functions[] = {
	"*htab_*", "lookup_*elem_raw", "*_nofault*", "ktime_get*", "memcpy*",
	"memset*", "memcmp",	       "jhash*",     NULL,
};

/* The functions that never return, so that fexit's trampolines on them could never be freed. */
static const char *const final_functions[] = {
	"do_exit",	  "do_group_exit", "do_task_dead",
	"make_task_dead", "*_sys_exit",	   "*_sys_exit_group",
	"*kthread_exit",  "*_and_exit",	   NULL,
};

/* The functions that run while the table of calls has its list of free rows locked. */
static const char *const locking_functions[] = {
	"_raw_spin_*",	    "do_raw_spin_*",   "*queued_spin_*",
	"*pcpu_freelist_*", "preempt_count_*", "lock_acquire*",
	"lock_release",	    "lock_contended",  NULL,
};

/* These run before and after the program of a link for many functions. */
static const char *const link_functions[] = {
	"*fprobe*", "*rethook*", "*kprobe_multi*", "*ftrace*", "*objpool*", NULL,
};

static bool is_among(const char *const *patterns, const char *name)
{
	while (*patterns && !pattern_matches_name(substring_of(*patterns), substring_of(name)))
		patterns++;
	return *patterns;
}

static bool is_unsafe(const char *name)
{
	return is_among(trampoline_functions, name) || is_among(helper_functions, name) ||
	       is_among(final_functions, name);
}

bool function_serves_tracing(const char *name)
{
	return is_among(trampoline_functions, name) || is_among(helper_functions, name) ||
	       is_among(locking_functions, name) || is_among(link_functions, name);
}

bool fexit_could_deadlock(const struct event_site *sites, size_t count)
{
	for (const struct event_site *site = sites; site < sites + count; site++) {
		const struct probe *probe = probe_of(site);
		if (site->is_selected && !probe->object && probe->form != PROBE_HIT &&
		    is_among(locking_functions, probe->symbol->name))
			return true;
	}
	return false;
}

/* Returns false unless each argument takes one word of the trampoline's frame. */
static bool count_arguments(const struct btf *btf, uint32_t id, unsigned *ret)
{
	const struct btf_type *prototype = btf__type_by_id(btf, btf__type_by_id(btf, id)->type);
	*ret = btf_vlen(prototype);
	for (unsigned i = 0; i < *ret; i++) {
		int64_t size = btf__resolve_size(btf, btf_params(prototype)[i].type);
		if (size <= 0 || size > 8)
			return false;
	}
	return true;
}

static int open_module_btf(const char *module)
{
	for (uint32_t id = 0; bpf_btf_get_next_id(id, &id) == 0;) {
		scoped_fd int fd = bpf_btf_get_fd_by_id(id);
		char name[64] = "";
		struct bpf_btf_info info = { .name = (uintptr_t)name, .name_len = sizeof(name) };
		if (fd >= 0 &&
		    bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){ sizeof(info) }) == 0 &&
		    info.kernel_btf && strcmp(name, module) == 0)
			return take_fd(&fd);
	}
	return -1;
}

static bool find_in_module(const struct running_kernel *kernel, const struct symbol *symbol,
			   struct fexit_target *ret)
{
	scoped_free char *path = xasprintf("/sys/kernel/btf/%s", symbol->version);
	struct btf *btf = btf__parse_raw_split(path, kernel->types.btf);
	int id = btf ? btf__find_by_name_kind(btf, symbol->name, BTF_KIND_FUNC) : 0;
	bool is_found = id >= (int)btf__type_cnt(kernel->types.btf) &&
			count_arguments(btf, id, &ret->argument_count);
	btf__free(btf);
	ret->btf_id = id;
	return is_found && (ret->module_btf_fd = open_module_btf(symbol->version)) >= 0;
}

bool fexit_target_find(const struct running_kernel *kernel, const struct probe *probe,
		       struct fexit_target *ret)
{
	*ret = (struct fexit_target){ .module_btf_fd = -1 };
	// Only x86-64's trampoline has a layout that fexit_emit_entry_sp() knows. The kernel finds
	// the function by its name, and its trampoline preserves only the arguments that BTF lists,
	// so BTF must not be describing another function of that name.
	if (!RETURN_ADDRESS_SIZE || probe->object || probe->has_namesakes || probe->has_clones ||
	    probe->lacks_ftrace || is_unsafe(probe->symbol->name))
		return false;
	if (probe->symbol->version)
		return find_in_module(kernel, probe->symbol, ret);
	ret->btf_id = probe->btf_name ?
			      kernel_types_find(&kernel->types, BTF_KIND_FUNC, probe->btf_name) :
			      0;
	return ret->btf_id && count_arguments(kernel->types.btf, ret->btf_id, &ret->argument_count);
}

void fexit_emit_entry_sp(struct generator *gen, const struct fexit_target *target,
			 uint64_t function)
{
	// Above the arguments come the result and the saved frame pointer. If the function calls
	// its trampoline instead of jumping to it, the address after that call comes next.
	enum { PROLOGUE_SIZE = 16 };
	struct assembly *code = &gen->code;
	int above_frame = 8 * ((int)target->argument_count + 2);
	label found = asm_label(code);
	asm_move(code, R0, BASE);
	emit_deref(gen, (struct deref){ above_frame, 8, ACCESS_KERNEL }, 0);
	asm_move(code, R1, R0);
	asm_op(code, BPF_SUB, R1, function);
	asm_address(code, R0, BASE, above_frame);
	asm_if(code, R1, BPF_JGE, PROLOGUE_SIZE, found);
	asm_address(code, R0, R0, RETURN_ADDRESS_SIZE);
	asm_place(code, found);
}

void fexit_emit_result(struct generator *gen, int frame_word)
{
	struct assembly *code = &gen->code;
	frame_store(code, frame_word, 0);
	asm_move(code, R1, BASE);
	asm_address(code, R2, FRAME, frame_word);
	asm_call(code, BPF_FUNC_get_func_ret);
	asm_address(code, BASE, FRAME, frame_word - REGISTER_RETURN);
}

int fexit_attach(struct generator *gen, const struct fexit_target *target)
{
	struct program_image image;
	scoped_fd int program_fd = -1;
	struct error *err = program_image_make(gen, PROGRAM_FUNCTION_EXIT, target->btf_id, &image);
	image.target_btf_fd = target->module_btf_fd < 0 ? 0 : target->module_btf_fd;
	if (!err)
		err = program_image_load(&image, &program_fd);
	machine_code_destroy(&image.code);
	error_destroy(err);
	return program_fd < 0 ? -1 : bpf_raw_tracepoint_open(NULL, program_fd);
}
