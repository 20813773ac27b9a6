#include "kernel/attach/extra_contexts.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>

#include "base/file.h"
#include "binary/unwind_rules.h"
#include "kernel/attach/registers.h"

#ifdef __x86_64__
#define THREAD_POINTER "thread.fsbase"
#else
#define THREAD_POINTER "thread.uw.tp_value"
#endif

struct error *kernel_check_stacks(unsigned *ret_depth)
{
	scoped_free char *depth = file_read_system("/proc/sys/kernel/perf_event_max_stack");
	*ret_depth = depth ? strtoul(depth, NULL, 10) : 0;
	if (!depth || helper_check(BPF_FUNC_get_stack))
		return error_new("this kernel cannot walk its own stacks; use --stack=user, or one "
				 "built with CONFIG_PERF_EVENTS");
	return *ret_depth ?
		       NULL :
		       error_new("this kernel walks no stacks while kernel.perf_event_max_stack is "
				 "0; raise that, or use --stack=user");
}

static void find_stack_access(const struct running_kernel *kernel, struct stack_access *access)
{
	*access = (struct stack_access){
		kernel->offsets.task_flags,
		kernel->offsets.task_tgid,
		REGISTER_SP,
		named_registers[COLUMN_FP].offset,
		.return_sp = kernel_types_offset(&kernel->types, "return_instance.stack"),
		.return_address = kernel->offsets.return_original,
		.return_next = kernel_types_offset(&kernel->types, "return_instance.next"),
	};
	const char *const paths[] = { "mm->start_stack", THREAD_POINTER,
				      "utask->return_instances" };
	struct fetch *const fetches[] = { &access->stack_tops[0], &access->stack_tops[1],
					  &access->replaced_returns };
	for (size_t i = 0; i < COUNT_OF(paths); i++) {
		fetches[i]->origin = FROM_TASK;
		if (!kernel_add_derefs(kernel, kernel->task_type, paths[i], fetches[i], NULL))
			*fetches[i] = (struct fetch){ .origin = FROM_CONSTANT };
		// The verifier would check each load of a chain again for every path that leads
		// here.
		for (unsigned deref = 1; deref < fetches[i]->deref_count; deref++)
			fetches[i]->derefs[deref].access = ACCESS_KERNEL;
	}
}

/* Reads this CPU's counter from the map in `finish_args[0]`. Yields all ones if that fails. */
static void finish_counter(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	asm_map(code, R1, fetch->finish_args[0]);
	asm_move(code, R2, BPF_F_CURRENT_CPU);
	asm_call(code, BPF_FUNC_perf_event_read);
	asm_if(code, R0, BPF_JSGE, 0, after);
	asm_move(code, R0, -1);
	asm_place(code, after);
}

static struct error *add_counter(struct hooks *hooks, const struct counter_context *counter)
{
	struct program_config *config = &hooks->config;
	const struct kernel_memory *memory = config->memory;
	int map_fd = bpf_map_create(BPF_MAP_TYPE_PERF_EVENT_ARRAY, "weft_counter", sizeof(int),
				    sizeof(int), memory->ring_cpus[memory->ring_count - 1] + 1,
				    NULL);
	if (map_fd < 0)
		return error_os(errno, "cannot count '%s'", counter->name);
	hooks_own_fd(hooks, map_fd);
	for (const uint32_t *cpu = memory->ring_cpus; cpu < memory->ring_cpus + memory->ring_count;
	     cpu++) {
		struct perf_event_attr attributes = perf_event_spec_attributes(&counter->event);
		attributes.pinned = 1;
		scoped_fd int fd = perf_open(&attributes, -1, (int)*cpu);
		if (fd < 0 || bpf_map_update_elem(map_fd, cpu, &fd, BPF_ANY) < 0)
			return perf_open_error(&counter->event, counter->name, errno);
	}
	config->counters[config->counter_count++] =
		(struct fetch){ .finish = finish_counter, .finish_args = { map_fd } };
	return NULL;
}

struct error *extra_contexts_prepare(struct hooks *hooks, const struct extra_contexts *extras)
{
	struct program_config *config = &hooks->config;
	config->stacks = extras->stacks;
	if (extras->stacks)
		find_stack_access(hooks->kernel, &config->stack_access);
	struct error *err = extras->stacks & STACK_KERNEL ?
				    kernel_check_stacks(&config->stack_access.kernel_depth) :
				    NULL;
	for (unsigned i = 0; i < extras->counter_count && !err; i++)
		err = add_counter(hooks, &extras->counters[i]);
	return err;
}
