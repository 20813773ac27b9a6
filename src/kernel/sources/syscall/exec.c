#include "kernel/sources/syscall/exec.h"

#include "kernel/sources/syscall/saved_fields.h"

static bool needs_program(const struct traced_call *call)
{
	bool reads_again = call->may_reread || call->saves_fields;
	return reads_again && text_has_prefix(call->site->name, "execve");
}

static void emit_enter_state(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	scope_emit_prologue(&builder->hooks->scope, gen);
	emit_find_state(builder, 0);
	asm_if(&gen->code, R0, BPF_JEQ, 0, gen->done);
	frame_store(&gen->code, FRAME_STATE, R0);
}

/*
 * If the thread is in `builder->call`, reads what its entry could not, and exits. Otherwise it
 * falls through.
 */
static void emit_read_again(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct traced_call *call = builder->call;
	label other_call = asm_label(code), all_saved = asm_label(code);
	use_saved_arguments(builder);
	asm_load(code, 8, R1, BASE, STATE(row));
	asm_if(code, R1, BPF_JNE, syscall_row(call->site) + 1, other_call);
	frame_store(code, FRAME_TYPE, call->type);
	if (call->saves_fields) {
		asm_load(code, 8, R1, BASE, STATE(saved_unread_bits));
		asm_if(code, R1, BPF_JEQ, 0, all_saved);
		emit_save_fields(gen, &call->site->events[PHASE_ENTRY], builder->overflow_fd);
	}
	asm_place(code, all_saved);
	if (call->may_reread) {
		emit_reread_entry(builder);
		emit_change_state_flags(code, BPF_AND,
					~(STATE_ENTRY_PENDING | STATE_EXIT_UNSURE |
					  STATE_ENTRY_UNSURE));
	}
	asm_goto(code, gen->done);
	asm_place(code, other_call);
}

/* Sets the state's flags for the strings that the new program's stack has in another form. */
static void emit_note_replacements(struct syscall_builder *builder)
{
	enum { BINPRM_ARGUMENT = 2 };
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct kernel_types *types = &builder->hooks->kernel->types;
	label has_own_path = asm_label(code);
	emit_argument(gen, BASE, BINPRM_ARGUMENT);
	// For a path that is relative to a descriptor, the kernel makes up one in /dev/fd.
	asm_load(code, 8, R1, BASE, kernel_types_offset(types, "linux_binprm.fdpath"));
	asm_if(code, R1, BPF_JEQ, 0, has_own_path);
	emit_change_state_flags(code, BPF_OR, STATE_PATH_REPLACED);
	asm_place(code, has_own_path);
	// For a script, the kernel replaces the first argument with the interpreter's.
	asm_load(code, 8, R1, BASE, kernel_types_offset(types, "linux_binprm.filename"));
	asm_load(code, 8, R2, BASE, kernel_types_offset(types, "linux_binprm.interp"));
	asm_if(code, R1, BPF_JEQ, R2, gen->done);
	emit_change_state_flags(code, BPF_OR, STATE_ARGUMENTS_REPLACED);
}

struct error *exec_program_attach(struct syscall_builder *builder, const struct traced_call *calls,
				  size_t count)
{
	bool is_needed = false;
	for (size_t i = 0; i < count; i++)
		is_needed |= needs_program(&calls[i]);
	if (!is_needed)
		return NULL;

	struct generator *gen = &builder->gen;
	bool can_read_early = raw_tracepoint_find(builder->hooks->kernel, "sched_prepare_exec");
	generator_init(gen, &builder->hooks->config);
	gen->interruptible = gen->preemptible = true;
	emit_enter_state(builder);
	if (!can_read_early)
		emit_note_replacements(builder);
	for (builder->call = calls; can_read_early && builder->call < calls + count;
	     builder->call++)
		if (needs_program(builder->call))
			emit_read_again(builder);
	struct error *err = hooks_add_raw_tracepoint(
		builder->hooks, gen, can_read_early ? "sched_prepare_exec" : "sched_process_exec",
		(struct hook){ .title = "system calls" });
	generator_destroy(gen);
	return err;
}
