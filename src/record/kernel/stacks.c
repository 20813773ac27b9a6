#include "record/kernel/stacks.h"

#include "bpf/stacks.h"
#include "kernel/attach/registers.h"

static void unwind_user(struct state_store *state, const struct kernel_record *record,
			const struct kernel_stacks *stacks, struct stack *ret)
{
	const char *replaced = (const char *)(stacks + 1) + stacks->kernel_size,
		   *links = replaced + stacks->replaced_size;
	struct captured_stack captured = {
		.ip = stacks->registers[REGISTER_IP / 8],
		.known = (UINT64_C(1) << COLUMN_COUNT) - 1,
		.copy = links + stacks->links_size,
		.copy_size = stacks->copy_size,
		.by_frame_pointers = stacks->flags & STACKS_BY_FRAME_POINTERS,
		.links = links,
		.link_count = stacks->links_size / sizeof(struct frame_link),
		.replaced = replaced,
		.replaced_count = stacks->replaced_size / sizeof(struct replaced_return),
	};
	for (int column = 0; column < COLUMN_COUNT; column++)
		captured.registers[column] = stacks->registers[named_registers[column].offset / 8];
	struct address_space_view view = address_space_at(&state->symbolizer.spaces, record->writer,
							  REPORTED_BY_KERNEL, stacks->pid,
							  record->time);
	if (!symbolizer_unwind(&state->symbolizer, &view, &captured, ret))
		output_counters(state->output)->lost_stacks++;
}

char *kernel_stacks_put(char *at, struct state_store *state, unsigned kinds,
			const struct kernel_record *record)
{
	static const struct kernel_stacks none;
	uint64_t offset = record ? ((const uint64_t *)record)[record->words - 1] : 0;
	const struct kernel_stacks *stacks =
		offset ? (const void *)((const char *)record + offset) : &none;
	struct stack stack;
	if (kinds & STACK_KERNEL) {
		symbolizer_take_kernel_stack(&state->symbolizer, (const uint64_t *)(stacks + 1),
					     stacks->kernel_size / 8,
					     !(stacks->flags & STACKS_KERNEL_TRUNCATED), &stack);
		at = stack_put(at, &stack);
	}
	stack.count = 0;
	if (record && stacks->flags & STACKS_HAVE_USER)
		unwind_user(state, record, stacks, &stack);
	return kinds & STACK_USER ? stack_put(at, &stack) : at;
}
