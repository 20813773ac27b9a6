#include "kernel/sources/syscall/saved_fields.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/memory.h"
#include "base/units.h"
#include "bpf/write_record.h"

#define OVERFLOW_TABLE_SIZE (8 * MIB)
#define OVERFLOW_ROWS_MAX 2048

/* The `finish_args` of a saved field's fetch. */
enum {
	ARG_POSITION, /* the field's index among the saved fields */
	ARG_COUNT,    /* the number of saved fields */
	ARG_VARYING,  /* a bit for each saved field that has bytes after the words */
	ARG_STORAGE,
};

static int word_offset(int position)
{
	return (int)STATE(saved) + 8 * position;
}

/* Turns a field's length in R0 into the address of its bytes, and sets FRAME_LENGTH. */
static void emit_locate_bytes(struct assembly *code, const int32_t *finish_args, label failed)
{
	label after = asm_label(code);
	frame_store(code, FRAME_LENGTH, R0);
	asm_if(code, R0, BPF_JEQ, 0, after);
	asm_load(code, 8, R0, BASE, STATE(saved_address));
	asm_if(code, R0, BPF_JEQ, 0, failed);
	asm_op(code, BPF_ADD, R0, 8 * finish_args[ARG_COUNT]);
	for (int position = 0; position < finish_args[ARG_POSITION]; position++) {
		if (!(finish_args[ARG_VARYING] >> position & 1))
			continue;
		asm_load(code, 4, R1, BASE, word_offset(position));
		asm_op(code, BPF_ADD, R0, R1);
	}
	if (finish_args[ARG_STORAGE] == STORE_STRING_LIST) {
		// A truncated list is made one byte longer, so that reading it finds it truncated
		// again.
		asm_load(code, 4, R1, FRAME, FRAME_LENGTH);
		frame_load(code, R2, FRAME_LENGTH);
		asm_op(code, BPF_RSH, R2, __builtin_ctzll(LENGTH_IS_TRUNCATED));
		asm_op(code, BPF_ADD, R1, R2);
		asm_op(code, BPF_ADD, R1, R0);
		frame_store(code, FRAME_LENGTH, R1);
	}
	asm_place(code, after);
}

/* Yields a saved field, or reads the caller's memory if the entry could not. BASE is the state. */
static void finish_saved(struct generator *gen, const struct fetch *fetch, label failed)
{
	struct assembly *code = &gen->code;
	int position = fetch->finish_args[ARG_POSITION];
	bool is_number = fetch->finish_args[ARG_STORAGE] == STORE_NUMBER;
	label was_unread = asm_label(code), after = asm_label(code);
	asm_load(code, 8, R1, BASE, STATE(saved_unread_bits));
	asm_if(code, R1, BPF_JSET, field_unread_bit(position), was_unread);
	asm_load(code, 8, R0, BASE, word_offset(position));
	if (!is_number)
		emit_locate_bytes(code, fetch->finish_args, failed);
	asm_goto(code, after);

	asm_place(code, was_unread);
	emit_fetch(gen, fetch->fallback, failed);
	// The caller chose this address, which must not lead into the kernel's memory.
	if (!is_number)
		asm_if(code, R0, BPF_JSLT, 0, failed);
	asm_place(code, after);
}

struct field_fetch saved_field_fetch(const struct kernel_event *entry, size_t index)
{
	struct field_fetch field_fetch = entry->field_fetches[index];
	if (!field_fetch.may_fail)
		return field_fetch;
	field_fetch.access = ACCESS_EITHER;
	field_fetch.fetch = (struct fetch){ .finish = finish_saved,
					    .finish_args[ARG_STORAGE] = field_fetch.storage,
					    .fallback = &entry->field_fetches[index].fetch };
	int32_t *finish_args = field_fetch.fetch.finish_args;
	for (size_t i = 0; i < entry->type.field_count; i++) {
		if (!entry->field_fetches[i].may_fail)
			continue;
		finish_args[ARG_POSITION] += i < index;
		finish_args[ARG_VARYING] |= field_fetch_is_variable(&entry->field_fetches[i])
					    << finish_args[ARG_COUNT];
		finish_args[ARG_COUNT]++;
	}
	return field_fetch;
}

size_t saved_size_max(const struct kernel_event *entry)
{
	static const size_t sizes[] = {
		[STORE_STRING] = STRING_BUFFER_SIZE,
		[STORE_SIZED_BYTES] = sizeof(struct sockaddr_storage),
		[STORE_STRING_LIST] = STRINGS_SIZE_MAX + STRING_BUFFER_SIZE,
	};
	size_t size = 0;
	for (size_t i = 0; i < entry->type.field_count; i++)
		if (entry->field_fetches[i].may_fail)
			size += 8 + sizes[entry->field_fetches[i].storage];
	return align_up(size, 8);
}

struct error *saved_overflow_create(size_t size_max, int *ret_fd)
{
	size_t rows = MIN(OVERFLOW_ROWS_MAX, OVERFLOW_TABLE_SIZE / size_max);
	*ret_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "weft_kept", sizeof(uint64_t), size_max,
				 size_max > SAVED_INLINE_SIZE ? rows : 1, NULL);
	return *ret_fd < 0 ?
		       error_os(errno, "cannot create the eBPF map for system calls' strings") :
		       NULL;
}

static void emit_overflow_call(struct assembly *code, int overflow_fd, enum bpf_func_id helper)
{
	asm_map(code, R1, overflow_fd);
	frame_load(code, R2, FRAME_STATE);
	asm_op(code, BPF_ADD, R2, STATE(overflow_key));
	asm_call(code, helper);
}

/* Copies the staged fields to an overflow row, and leaves the row's address or 0 in R0. */
static void emit_overflow(struct generator *gen, size_t count, int overflow_fd)
{
	struct assembly *code = &gen->code;
	int fields_at = (int)kernel_record_fields_at(gen->config);
	label is_stored = asm_label(code), after = asm_label(code);
	frame_load(code, R2, FRAME_STATE);
	for (int position = 0; position < (int)count; position++) {
		asm_load(code, 8, R1, RECORD, fields_at + 8 * position);
		asm_store(code, 8, R2, word_offset(position), R1);
	}
	// Unlike a thread's id, the address of its state does not change in an exec.
	asm_store(code, 8, R2, STATE(overflow_key), R2);
	asm_address(code, R3, RECORD, fields_at);
	asm_move(code, R4, BPF_ANY);
	emit_overflow_call(code, overflow_fd, BPF_FUNC_map_update_elem);
	asm_if(code, R0, BPF_JEQ, 0, is_stored);
	asm_move(code, R0, 0);
	asm_goto(code, after);
	asm_place(code, is_stored);
	emit_overflow_call(code, overflow_fd, BPF_FUNC_map_lookup_elem);
	asm_place(code, after);
}

void emit_save_fields(struct generator *gen, const struct kernel_event *entry, int overflow_fd)
{
	struct assembly *code = &gen->code;
	scoped_free struct field_fetch *field_fetches = NULL;
	size_t count = 0;
	for (size_t i = 0; i < entry->type.field_count; i++)
		if (entry->field_fetches[i].may_fail)
			*array_push(field_fetches, count) = entry->field_fetches[i];
	emit_claim_scratch(gen);
	emit_stage_record(gen,
			  &(struct kernel_event){ .type.field_count = count,
						  .field_fetches = field_fetches },
			  false);

	int fields_at = (int)kernel_record_fields_at(gen->config);
	label is_large = asm_label(code), copied = asm_label(code);
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 4, R2, RECORD, offsetof(struct kernel_record, unread_bits));
	asm_store(code, 8, R1, STATE(saved_unread_bits), R2);
	frame_load(code, R2, FRAME_SIZE);
	asm_op(code, BPF_SUB, R2, fields_at);
	asm_if(code, R2, BPF_JGT, SAVED_INLINE_SIZE, is_large);
	asm_op(code, BPF_ADD, R1, STATE(saved));
	asm_address(code, R3, RECORD, fields_at);
	emit_read(gen, ACCESS_KERNEL);
	frame_load(code, R0, FRAME_STATE);
	asm_op(code, BPF_ADD, R0, STATE(saved));
	asm_goto(code, copied);

	asm_place(code, is_large);
	emit_overflow(gen, count, overflow_fd);
	asm_place(code, copied);
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 8, R1, STATE(saved_address), R0);
}

void emit_release_saved(struct generator *gen, int overflow_fd)
{
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	asm_load(code, 8, R1, R0, STATE(overflow_key));
	asm_if(code, R1, BPF_JEQ, 0, after);
	asm_move(code, BASE, R0);
	asm_map(code, R1, overflow_fd);
	asm_address(code, R2, BASE, STATE(overflow_key));
	asm_call(code, BPF_FUNC_map_delete_elem);
	asm_store(code, 8, BASE, STATE(overflow_key), 0);
	asm_place(code, after);
}
