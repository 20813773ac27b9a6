#include "bpf/generator.h"

#include "base/memory.h"

size_t kernel_record_fields_at(const struct program_config *config)
{
	size_t size = sizeof(struct kernel_record) + config->counter_count * sizeof(uint64_t);
	for (uint64_t set = config->recorded_contexts; set;)
		size += field_fetch_slot_size(&config->contexts[contexts_take(&set)]);
	return size;
}

void generator_init(struct generator *gen, const struct program_config *config)
{
	*gen = (struct generator){ .config = config,
				   .argument_size = 8,
				   .interruptible = FLAG_UNKNOWN,
				   .preemptible = FLAG_UNKNOWN };
	gen->done = asm_label(&gen->code);
	for (int routine = 0; routine < ROUTINES; routine++)
		gen->routines[routine] = asm_label(&gen->code);
	for (int i = 0; i < ARGUMENTS_MAX; i++)
		gen->arguments[i] = (int16_t)(8 * i);
	asm_move(&gen->code, BASE, R1);
	frame_store(&gen->code, FRAME_SCRATCH, 0);
	if (config->stacks)
		frame_store(&gen->code, FRAME_PROGRAM_CONTEXT, R1);
}

void generator_destroy(struct generator *gen)
{
	asm_destroy(&gen->code);
	error_destroy(gen->error);
}

/* Emits the step functions that the program uses. They must follow the main program. */
static void emit_routines(struct generator *gen)
{
	for (int routine = 0; routine < ROUTINES; routine++) {
		if (!gen->step_emitters[routine])
			continue;
		asm_place(&gen->code, gen->routines[routine]);
		asm_load(&gen->code, 8, LOOP_SCRATCH, R2, 0);
		gen->step_emitters[routine](gen);
	}
}

struct error *generator_finish(struct generator *gen, int result, struct machine_code *ret)
{
	struct assembly *code = &gen->code;
	label released = asm_label(code);
	asm_place(code, gen->done);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_if(code, R1, BPF_JEQ, 0, released);
	asm_store(code, 8, R1, offsetof(struct scratch, is_taken), 0);
	asm_place(code, released);
	asm_return(code, result);
	emit_routines(gen);

	if (!asm_finish(code, ret))
		error_keep_first(&gen->error, error_usage("the filters make too long a program; "
							  "shorten them, or select fewer events"));
	return take_ptr(&gen->error);
}

void emit_current_task(struct generator *gen)
{
	asm_call(&gen->code, BPF_FUNC_get_current_task_btf);
	asm_move(&gen->code, TASK, R0);
}

void emit_enter_cpu(struct generator *gen)
{
	struct assembly *code = &gen->code;
	int globals = gen->config->memory->globals_fd;
	label has_ring = asm_label(code);
	asm_call(code, BPF_FUNC_get_smp_processor_id);
	asm_op(code, BPF_AND, R0, CPU_LIMIT - 1);
	asm_op(code, BPF_LSH, R0, 1);
	asm_map_value(code, R1, globals, offsetof(struct globals, cpus));
	asm_op(code, BPF_ADD, R1, R0);
	asm_load(code, 2, R0, R1, 0);
	asm_if(code, R0, BPF_JGE, CPU_FIRST_RING, has_ring);
	asm_if(code, R0, BPF_JEQ, CPU_OFF, gen->done);
	asm_map_value(code, R1, globals, offsetof(struct globals, without_ring));
	asm_atomic(code, BPF_ADD, R1, 0, R0);
	asm_goto(code, gen->done);

	asm_place(code, has_ring);
	asm_op(code, BPF_SUB, R0, CPU_FIRST_RING);
	emit_enter_ring(gen);
}

void emit_enter_ring(struct generator *gen)
{
	struct assembly *code = &gen->code;
	frame_store(code, FRAME_RING, R0);
	frame_store(code, FRAME_UNREAD, 0);
	asm_map(code, R1, gen->config->memory->areas_fd);
	asm_address(code, R2, FRAME, FRAME_RING);
	asm_call(code, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, gen->done);
	asm_move(code, AREA, R0);
}

void emit_count_loss(struct generator *gen, enum loss cause)
{
	asm_move(&gen->code, R1, 1);
	asm_atomic(&gen->code, BPF_ADD, AREA, offsetof(struct cpu_area, lost) + 8 * cause, R1);
}

void emit_claim_scratch(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label next = asm_label(code), claimed = asm_label(code), ready = asm_label(code);
	frame_load(code, R0, FRAME_SCRATCH);
	asm_if(code, R0, BPF_JNE, 0, ready);

	// Adding `zero` hides the slot's number from the verifier, which would otherwise check all
	// the code that follows once for each slot.
	asm_move(code, R2, 0);
	asm_place(code, next);
	asm_load(code, 8, R1, AREA, offsetof(struct cpu_area, zero));
	asm_op(code, BPF_ADD, R1, R2);
	asm_op(code, BPF_AND, R1, SCRATCH_SLOTS - 1);
	asm_op(code, BPF_MUL, R1, gen->config->memory->scratch_size);
	asm_address(code, R0, AREA, (int)gen->config->memory->scratch_at);
	asm_op(code, BPF_ADD, R0, R1);
	asm_move(code, R1, 1);
	asm_atomic(code, BPF_XCHG, R0, offsetof(struct scratch, is_taken), R1);
	asm_if(code, R1, BPF_JEQ, 0, claimed);
	asm_op(code, BPF_ADD, R2, 1);
	asm_if(code, R2, BPF_JLT, SCRATCH_SLOTS, next);
	emit_count_loss(gen, LOSS_BUSY);
	asm_goto(code, gen->done);

	asm_place(code, claimed);
	frame_store(code, FRAME_SCRATCH, R0);
	asm_place(code, ready);
}

void emit_loop(struct generator *gen, enum routine routine,
	       void (*emit_step)(struct generator *gen), unsigned steps_max)
{
	struct assembly *code = &gen->code;
	gen->step_emitters[routine] = emit_step;
	asm_move(code, R1, steps_max);
	asm_function(code, R2, gen->routines[routine]);
	asm_address(code, R3, FRAME, FRAME_SCRATCH);
	asm_move(code, R4, 0);
	asm_call(code, BPF_FUNC_loop);
	frame_load(code, R1, FRAME_SCRATCH);
	asm_load(code, 8, R0, R1, LOOP_WORD(0));
}

void emit_short_text(struct assembly *code, struct reg base, int offset, const char *text)
{
	uint64_t word = 0;
	memcpy(&word, text, strnlen(text, sizeof(word)));
	asm_store(code, 8, base, offset, word);
	asm_store(code, 1, base, offset + 8, 0);
}

void emit_constant(struct generator *gen, struct reg into, const void *bytes, size_t size)
{
	struct kernel_memory *memory = gen->config->memory;
	uint32_t offset = kernel_memory_add_constant(memory, bytes, size);
	if (!offset)
		error_keep_first(
			&gen->error,
			error_usage(
				"the strings in the filters are too long together; shorten them"));
	asm_map_value(&gen->code, into, memory->globals_fd, offset);
}

static void emit_call_by_access(struct assembly *code, enum access access,
				enum bpf_func_id of_kernel, enum bpf_func_id of_user)
{
	if (access != ACCESS_EITHER) {
		asm_call(code, access == ACCESS_USER ? of_user : of_kernel);
		return;
	}
	label is_kernels = asm_label(code), after = asm_label(code);
	asm_if(code, R3, BPF_JSLT, 0, is_kernels);
	asm_call(code, of_user);
	asm_goto(code, after);
	asm_place(code, is_kernels);
	asm_call(code, of_kernel);
	asm_place(code, after);
}

void emit_read(struct generator *gen, enum access access)
{
	emit_call_by_access(&gen->code, access, BPF_FUNC_probe_read_kernel,
			    gen->reads_may_fault ? BPF_FUNC_copy_from_user :
						   BPF_FUNC_probe_read_user);
}

void emit_read_string(struct assembly *code, enum access access)
{
	emit_call_by_access(code, access, BPF_FUNC_probe_read_kernel_str,
			    BPF_FUNC_probe_read_user_str);
	// Older kernels leave out the NUL of an empty string in user memory.
	label after = asm_label(code);
	asm_if(code, R0, BPF_JNE, 0, after);
	asm_move(code, R0, 1);
	asm_place(code, after);
}

void emit_deref(struct generator *gen, struct deref deref, label failed)
{
	struct assembly *code = &gen->code;
	if (deref.access == ACCESS_DIRECT) {
		label after = asm_label(code);
		// The verifier still treats a pointer that tested as NULL as a pointer, so R0 gets
		// a plain 0.
		asm_move(code, R5, R0);
		asm_move(code, R0, 0);
		asm_if(code, R5, BPF_JEQ, 0, after);
		asm_load(code, deref.size, R0, R5, deref.offset);
		asm_place(code, after);
		return;
	}
	// A read that fails leaves zeros.
	asm_address(code, R3, R0, deref.offset);
	asm_address(code, R1, FRAME, FRAME_TEMP);
	asm_move(code, R2, deref.size);
	emit_read(gen, deref.access);
	if (failed)
		asm_if(code, R0, BPF_JNE, 0, failed);
	asm_load(code, deref.size, R0, FRAME, FRAME_TEMP);
}

void emit_argument(struct generator *gen, struct reg into, unsigned index)
{
	asm_load(&gen->code, gen->argument_size, into, BASE, gen->arguments[index]);
}

void emit_fetch(struct generator *gen, const struct fetch *fetch, label failed)
{
	struct assembly *code = &gen->code;
	const struct deref *deref = fetch->derefs, *end = deref + fetch->deref_count;
	struct reg start = fetch->origin == FROM_BASE ? BASE : TASK;
	if (fetch->origin == FROM_CONSTANT) {
		asm_move(code, R0, fetch->index);
	} else if (fetch->origin == FROM_ARGUMENT) {
		if (gen->arguments_unread_at && failed) {
			asm_load(code, 8, R0, BASE, gen->arguments_unread_at);
			asm_if(code, R0, BPF_JNE, 0, failed);
		}
		emit_argument(gen, R0, fetch->index);
	} else if (fetch->origin == FROM_FRAME) {
		frame_load(code, R0, fetch->index);
	} else if (fetch->origin == FROM_RESULT) {
		asm_load(code, 8, R0, BASE, fetch->index);
		if (gen->lacks_result && failed)
			asm_goto(code, failed);
	} else if (deref < end && deref->access == ACCESS_DIRECT) {
		asm_load(code, deref->size, R0, start, deref->offset);
		deref++;
	} else {
		asm_move(code, R0, start);
	}

	for (; deref < end; deref++)
		emit_deref(gen, *deref, failed);
	asm_address(code, R0, R0, fetch->addend);
	if (fetch->finish)
		fetch->finish(gen, fetch, failed);
}

void emit_prefault(struct generator *gen, const struct kernel_event *event)
{
	// Most strings end within this distance, so the page after theirs is rarely touched.
	enum { STRING_PREFAULT_SPAN = 255 };
	// A program that may sleep cannot read perf counters.
	if (gen->config->counter_count)
		return;
	gen->reads_may_fault = true;
	for (const struct field_fetch *field_fetch = event->field_fetches;
	     field_fetch < event->field_fetches + event->type.field_count; field_fetch++) {
		if (!field_fetch->may_fail || field_fetch->access != ACCESS_USER)
			continue;
		label next = asm_label(&gen->code);
		gen->is_sleepable = true;
		emit_fetch(gen, &field_fetch->fetch, next);
		if (field_fetch->storage != STORE_NUMBER) {
			frame_store(&gen->code, FRAME_SPILL, R0);
			emit_deref(gen, (struct deref){ 0, 1, ACCESS_USER }, next);
			frame_load(&gen->code, R0, FRAME_SPILL);
			emit_deref(gen,
				   (struct deref){ field_fetch->size ? field_fetch->size - 1 :
								       STRING_PREFAULT_SPAN,
						   1, ACCESS_USER },
				   next);
		}
		asm_place(&gen->code, next);
	}
	gen->reads_may_fault = false;
}
