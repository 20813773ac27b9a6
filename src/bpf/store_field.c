#include "bpf/store_field.h"

#include "bpf/string_loops.h"

/* Copies the field's `size` bytes from the address in R0 to its slot. */
static void emit_fixed_bytes(struct generator *gen, const struct field_fetch *field_fetch, int at,
			     label failed)
{
	struct assembly *code = &gen->code;
	if (field_fetch->access == ACCESS_DIRECT) {
		for (int offset = 0; offset < (int)field_fetch->size; offset += 8) {
			asm_load(code, 8, R1, R0, offset);
			asm_store(code, 8, RECORD, at + offset, R1);
		}
		return;
	}
	asm_move(code, R3, R0);
	asm_address(code, R1, RECORD, at);
	asm_move(code, R2, field_fetch->size);
	emit_read(gen, field_fetch->access);
	if (field_fetch->may_fail)
		asm_if(code, R0, BPF_JNE, 0, failed);
}

/* Copies the string at R0 to the field's slot. A string that is too long ends in TRUNCATED_TEXT. */
static void emit_short_string(struct generator *gen, const struct field_fetch *field_fetch, int at,
			      label failed)
{
	struct assembly *code = &gen->code;
	int longest = (int)field_fetch->size - 2 * 8;
	label has_text = asm_label(code), after = asm_label(code);
	asm_if(code, R0, BPF_JNE, 0, has_text);
	emit_short_text(code, RECORD, at, NULL_TEXT);
	asm_goto(code, after);
	asm_place(code, has_text);
	asm_move(code, R3, R0);
	asm_address(code, R1, RECORD, at);
	asm_move(code, R2, longest + 2);
	emit_read_string(code, field_fetch->access);
	asm_if(code, R0, BPF_JSLT, 0, failed);
	asm_if(code, R0, BPF_JNE, longest + 2, after);
	emit_short_text(code, RECORD, at + longest, TRUNCATED_TEXT);
	asm_place(code, after);
}

/* Appends the data at R0 to the staged record, and puts its length in R0. */
static void emit_append(struct generator *gen, const struct field_fetch *field_fetch, label failed,
			label too_large)
{
	struct assembly *code = &gen->code;
	asm_load(code, 8, R1, RECORD, STAGED_SIZE_AT);
	asm_if(code, R1, BPF_JGT, KERNEL_RECORD_MAX, too_large);
	if (field_fetch->storage == STORE_STRING_LIST) {
		asm_op(code, BPF_ADD, R1, STAGED_RECORD_AT);
		emit_copy_string_list(gen, field_fetch, '\0', failed);
		return;
	}

	label after = asm_label(code), is_whole = asm_label(code);
	asm_if(code, R0, BPF_JEQ, 0, after);
	asm_op(code, BPF_ADD, R1, RECORD);
	asm_move(code, R3, R0);
	if (field_fetch->storage == STORE_STRING) {
		asm_move(code, R2, STRING_BUFFER_SIZE);
		emit_read_string(code, field_fetch->access);
		asm_if(code, R0, BPF_JSLE, 0, failed);
	} else {
		frame_load(code, R2, FRAME_LENGTH);
		asm_if(code, R2, BPF_JLE, STRING_MAX, is_whole);
		frame_store(code, FRAME_LENGTH, STRING_MAX | LENGTH_IS_TRUNCATED);
		asm_move(code, R2, STRING_MAX);
		asm_place(code, is_whole);
		emit_read(gen, field_fetch->access);
		asm_if(code, R0, BPF_JNE, 0, failed);
		frame_load(code, R0, FRAME_LENGTH);
	}
	asm_place(code, after);
}

void emit_store_field(struct generator *gen, const struct field_fetch *field_fetch, int at,
		      uint32_t unread_bit, label too_large)
{
	struct assembly *code = &gen->code;
	if (field_fetch->storage <= STORE_ENTRY_TIME && !unread_bit) {
		emit_fetch(gen, &field_fetch->fetch, 0);
		asm_store(code, 8, RECORD, at, R0);
		return;
	}

	label failed = asm_label(code), after = asm_label(code);
	emit_fetch(gen, &field_fetch->fetch, failed);
	if (field_fetch->storage == STORE_FIXED_BYTES)
		emit_fixed_bytes(gen, field_fetch, at, failed);
	else if (field_fetch->storage == STORE_SHORT_STRING)
		emit_short_string(gen, field_fetch, at, failed);
	else if (field_fetch_is_variable(field_fetch))
		emit_append(gen, field_fetch, failed, too_large);
	if (field_fetch->storage != STORE_FIXED_BYTES && field_fetch->storage != STORE_SHORT_STRING)
		asm_store(code, 8, RECORD, at, R0);
	if (field_fetch_is_variable(field_fetch)) {
		asm_load(code, 4, R0, RECORD, at);
		asm_load(code, 8, R1, RECORD, STAGED_SIZE_AT);
		asm_op(code, BPF_ADD, R1, R0);
		asm_store(code, 8, RECORD, STAGED_SIZE_AT, R1);
	}
	asm_goto(code, after);

	asm_place(code, failed);
	asm_store(code, 8, RECORD, at, 0);
	asm_load(code, 4, R1, RECORD, offsetof(struct kernel_record, unread_bits));
	asm_op(code, BPF_OR, R1, unread_bit);
	asm_store(code, 4, RECORD, offsetof(struct kernel_record, unread_bits), R1);
	asm_place(code, after);
}
