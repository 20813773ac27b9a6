#include "kernel/sources/block_layer.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "bpf/generator.h"

/* The bits of LTTng's rwbs. */
enum {
	RWBS_WRITE = 1 << 0,
	RWBS_DISCARD = 1 << 1,
	RWBS_READ = 1 << 2,
	RWBS_READAHEAD = 1 << 3,
	RWBS_SYNC = 1 << 5,
	RWBS_META = 1 << 6,
	RWBS_SECURE = 1 << 7,
	RWBS_FLUSH = 1 << 8,
	RWBS_FUA = 1 << 9,
	RWBS_PREFLUSH = 1 << 10,
};

struct letter {
	char letter;
	int flag;
};

static const struct letter operations[] = {
	{ 'W', RWBS_WRITE }, { 'D', RWBS_DISCARD }, { 'R', RWBS_READ }, { 'F', RWBS_FLUSH },
	{ 'N', 0 },
};

static const struct letter modifiers[] = {
	{ 'E', RWBS_SECURE }, { 'F', RWBS_FUA },  { 'A', RWBS_READAHEAD },
	{ 'S', RWBS_SYNC },   { 'M', RWBS_META },
};

/* Takes the next letter from R1, which holds those that are left with the next in its low byte. */
static void emit_take_letter(struct assembly *code, struct reg into)
{
	asm_move(code, into, R1);
	asm_op(code, BPF_AND, into, 0xff);
	asm_op(code, BPF_RSH, R1, 8);
}

/* Adds to R0 the flag of the letter in R2. It has no branch, which keeps the verifier quick. */
static void emit_add_flag(struct assembly *code, const struct letter *letters, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		// Only if the letters are equal does the subtraction wrap, and set the top bit.
		asm_move(code, R3, R2);
		asm_op(code, BPF_XOR, R3, letters[i].letter);
		asm_op(code, BPF_SUB, R3, 1);
		asm_op(code, BPF_RSH, R3, 63);
		asm_op(code, BPF_MUL, R3, letters[i].flag);
		asm_op(code, BPF_OR, R0, R3);
	}
}

/*
 * R0 has the first eight letters, as in "FWFS": an F if a flush comes first, then the operation,
 * then the modifiers. An operation on a zone is a Z and a second letter, and LTTng has no bit for
 * it.
 */
static void finish_request_flags(struct generator *gen, const struct fetch *fetch UNUSED,
				 label failed UNUSED)
{
	enum { MODIFIERS_MAX = 6 };
	struct assembly *code = &gen->code;
	label preflush = asm_label(code), operation = asm_label(code);
	label not_zoned = asm_label(code), after = asm_label(code);
	asm_move(code, R1, R0);
	asm_move(code, R0, 0);
	emit_take_letter(code, R2);
	asm_if(code, R2, BPF_JNE, 'F', operation);
	asm_move(code, R3, R1);
	asm_op(code, BPF_AND, R3, 0xff);
	for (size_t i = 0; i < COUNT_OF(operations); i++)
		asm_if(code, R3, BPF_JEQ, operations[i].letter, preflush);
	asm_goto(code, operation);
	asm_place(code, preflush);
	asm_move(code, R0, RWBS_PREFLUSH);
	emit_take_letter(code, R2);

	asm_place(code, operation);
	emit_add_flag(code, operations, COUNT_OF(operations));
	asm_if(code, R2, BPF_JNE, 'Z', not_zoned);
	emit_take_letter(code, R2);
	asm_place(code, not_zoned);
	for (int i = 0; i < MODIFIERS_MAX; i++) {
		asm_if(code, R2, BPF_JEQ, 0, after);
		emit_take_letter(code, R2);
		emit_add_flag(code, modifiers, COUNT_OF(modifiers));
	}
	asm_place(code, after);
}

bool block_add_request_flags(const struct format_field *format, struct kernel_event *event)
{
	if (strcmp(format->name, "rwbs") != 0 || format->kind != FORMAT_ARRAY ||
	    format->size < sizeof(uint64_t))
		return false;
	kernel_event_add_number(event, format->name, (struct field_type)TYPE_U32,
				(struct fetch){ FROM_BASE,
						.derefs = { { (int32_t)format->offset,
							      sizeof(uint64_t), ACCESS_KERNEL } },
						.deref_count = 1, .finish = finish_request_flags });
	return true;
}

struct device_fields {
	uint64_t number;
	char name[48];
};

void block_describe_device(struct kernel_event *event)
{
	kernel_event_add_number(event, "dev", (struct field_type)TYPE_U32, (struct fetch){ 0 });
	kernel_event_add(event, &(struct field){ .name = (char *)"diskname", .type = TYPE_STRING },
			 &(struct field_fetch){ .storage = STORE_FIXED_BYTES,
						.size = sizeof((struct device_fields){ 0 }.name) });
}

void block_dump_devices(uint16_t type, size_t fields_at, struct text *records)
{
	// Tracepoints have the kernel's own form of a device's number, and not that of stat().
	enum { MINOR_BITS = 20 };
	size_t size = fields_at + sizeof(struct device_fields);
	scoped_free char *table = file_read_system("/proc/partitions");
	for (char *rest = table; rest;) {
		// A row has the major and minor numbers, the size and the name. The heading has no
		// number.
		char *row = strsep(&rest, "\n"), *end;
		uint64_t major = strtoul(row, &end, 10);
		const char *name = strrchr(row, ' ');
		if (end == row || !name)
			continue;
		struct device_fields fields = { major << MINOR_BITS | strtoul(end, NULL, 10), "" };
		memcpy(fields.name, name + 1, strnlen(name + 1, sizeof(fields.name) - 1));

		char *record = memset(text_reserve(records, size), 0, size);
		*(struct kernel_record *)record =
			(struct kernel_record){ .type = type, .words = size / 8 };
		memcpy(record + fields_at, &fields, sizeof(fields));
		records->length += size;
	}
}
