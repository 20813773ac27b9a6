#include "binary/unwind_rules.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/param.h>

#include "binary/debug_info.h"

/* A rule that is being built. `values` has the CFA first, and then the saved registers. */
struct rule_builder {
	struct frame_value values[1 + COLUMN_COUNT];
	struct expression_step steps[(1 + COLUMN_COUNT) * EXPRESSION_STEPS_MAX];
	size_t value_count;
	size_t step_count;
};

#ifdef __x86_64__

static bool follows_call(const struct elf_object *object, uint64_t address)
{
	enum { DIRECT = 0xe8, DIRECT_SIZE = 5, INDIRECT = 0xff, LONGEST = 7 };
	uint8_t bytes[2];
	for (int size = 2; size <= LONGEST; size++)
		if (object_read_code(object, address - size, bytes, sizeof(bytes)) &&
		    (size == DIRECT_SIZE ? *bytes == DIRECT :
					   *bytes == INDIRECT && (bytes[1] >> 3 & 7) == 2))
			return true;
	return false;
}

/*
 * Returns whether, at `address`, the function has passed "push %rbp" and "mov %rsp,%rbp", and has
 * not reached its return instruction.
 */
static bool has_frame_pointer(const struct elf_object *object, uint64_t start, uint64_t address)
{
	uint8_t bytes[32];
	const uint8_t *move = object_read_code(object, start, bytes, sizeof(bytes)) ?
				      memmem(bytes, sizeof(bytes), "\x48\x89\xe5", 3) :
				      NULL;
	if (!move || !memchr(bytes, 0x55, move - bytes) || address < start + (move - bytes) + 3)
		return false;
	return object_read_code(object, address, bytes, 1) && *bytes != 0xc3;
}

#else

static bool follows_call(const struct elf_object *object, uint64_t address)
{
	uint32_t word;
	return object_read_code(object, address - 4, &word, 4) &&
	       (word >> 26 == 0x25 || (word & 0xfefff000) == 0xd63f0000);
}

/* The calling convention requires a frame pointer in every function that calls another. */
static bool has_frame_pointer(const struct elf_object *object, uint64_t start UNUSED,
			      uint64_t address)
{
	return follows_call(object, address);
}

#endif

static bool add_steps(struct rule_builder *builder, const Dwarf_Op *ops, size_t count,
		      unsigned column)
{
	if (count > EXPRESSION_STEPS_MAX)
		return false;
	builder->values[builder->value_count++] =
		(struct frame_value){ column, count, 0, builder->steps + builder->step_count };
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		bool is_short = op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31;
		Dwarf_Word from = is_short ? (Dwarf_Word)op->atom - DW_OP_breg0 : op->number;
		int64_t number = (int64_t)(op->atom == DW_OP_bregx ? op->number2 : op->number);
		if (number != (int32_t)number)
			return false;
		builder->steps[builder->step_count++] =
			(struct expression_step){ is_short ? DW_OP_bregx : op->atom,
						  from < COLUMN_COUNT ? from : COLUMN_COUNT,
						  (int32_t)number };
	}
	return true;
}

static bool add_offset(struct rule_builder *builder, Dwarf_Word column, Dwarf_Word offset)
{
	builder->values[builder->value_count++] =
		(struct frame_value){ column, .offset = (int32_t)offset };
	return column < COLUMN_COUNT && (int64_t)offset == (int32_t)offset;
}

static enum frame_kind read_frame(Dwarf_Frame *frame, struct rule_builder *builder)
{
	bool is_signal = false;
	Dwarf_Op *ops, room[3];
	size_t count;
	if (dwarf_frame_info(frame, NULL, NULL, &is_signal) != COLUMN_RETURN ||
	    dwarf_frame_cfa(frame, &ops, &count) != 0 || !count ||
	    !(count == 1 && ops->atom == DW_OP_bregx ?
		      add_offset(builder, ops->number, ops->number2) :
		      add_steps(builder, ops, count, COLUMN_COUNT)))
		return FRAME_IS_UNKNOWN;
	for (unsigned column = 0; column < COLUMN_COUNT; column++) {
		if (dwarf_frame_register(frame, (int)column, room, &ops, &count) != 0)
			return FRAME_IS_UNKNOWN;
		if (!count && ops && column == COLUMN_RETURN)
			return FRAME_IS_OUTERMOST;
		// Except in a signal's frame, the caller's stack pointer is simply the CFA.
		if (!count || (column == COLUMN_SP && !is_signal))
			continue;
		bool is_offset = ops->atom == DW_OP_call_frame_cfa &&
				 (count == 1 || (count == 2 && ops[1].atom == DW_OP_plus_uconst));
		if (!(is_offset ? add_offset(builder, column, count == 2 ? ops[1].number : 0) :
				  add_steps(builder, ops, count, column)))
			return FRAME_IS_UNKNOWN;
	}
	return is_signal ? FRAME_IS_SIGNAL : FRAME_HAS_CFI;
}

static Dwarf_Frame *find_frame(struct elf_object *object, uint64_t address)
{
	Dwarf_Frame *frame = NULL;
	if (object->cfi && dwarf_cfi_addrframe(object->cfi, address, &frame) == 0)
		return frame;
	// Go has its CFI only in the debug information, which is slow to open.
	Elf *elf = object_dwarf_file(object);
	Dwarf *dwarf = elf_find_section(elf, ".debug_frame", &(GElf_Shdr){ 0 }) ||
				       elf_find_section(elf, ".zdebug_frame", &(GElf_Shdr){ 0 }) ?
			       debug_info_dwarf(object_debug_info(object)) :
			       NULL;
	return dwarf && dwarf_cfi_addrframe(dwarf_getcfi(dwarf), address, &frame) == 0 ? frame :
											 NULL;
}

static bool ends_goroutine(const struct symbol *symbol)
{
	return symbol && (text_has_prefix(symbol->name, "runtime.goexit.") ||
			  strcmp(symbol->name, "runtime.goexit") == 0 ||
			  text_has_prefix(symbol->name, "runtime.mstart.") ||
			  text_has_prefix(symbol->name, "runtime.rt0_go"));
}

static enum frame_kind classify(struct elf_object *object, uint64_t address, bool is_return_address,
				struct rule_builder *builder)
{
	if (!object_is_unchanged(object))
		return FRAME_IS_UNKNOWN;
	const struct symbol *symbol =
		symbol_table_at(&object->symbols, address - is_return_address);
	if (object_has_go_at(object, address) && ends_goroutine(symbol))
		return FRAME_IS_OUTERMOST;
	scoped_free Dwarf_Frame *frame = find_frame(object, address - is_return_address);
	// The system call that ends a signal handler is the last instruction of its code.
	scoped_free Dwarf_Frame *before =
		frame || is_return_address ? NULL : find_frame(object, address - 1);
	if (before && read_frame(before, builder) == FRAME_IS_SIGNAL)
		return FRAME_IS_SIGNAL;

	// The dynamic linker's first instructions have no CFI.
	GElf_Ehdr header;
	if (!frame && gelf_getehdr(object->elf, &header) && header.e_entry &&
	    address - header.e_entry < 16)
		return FRAME_IS_OUTERMOST;
	enum frame_kind kind = frame ? read_frame(frame, builder) :
			       symbol && has_frame_pointer(object, symbol->address, address) ?
				       FRAME_HAS_POINTER :
				       FRAME_IS_UNKNOWN;
	return is_return_address && kind != FRAME_IS_SIGNAL && !follows_call(object, address) ?
		       FRAME_IS_IMPLAUSIBLE :
		       kind;
}

static void prepare_fast_path(struct frame_rule *rule)
{
	uint32_t depth = 0, columns = 0;
	for (const struct frame_value *value = rule->saved; value < rule->saved + rule->saved_count;
	     value++) {
		if (value->step_count || value->offset > -8 || value->column == COLUMN_SP)
			return;
		depth = MAX(depth, -(uint32_t)value->offset);
		columns |= UINT32_C(1) << value->column;
	}
	if (rule->kind == FRAME_HAS_CFI && !rule->cfa.step_count && columns >> COLUMN_RETURN & 1) {
		rule->fast_depth = depth;
		rule->fast_columns = columns;
	}
}

const struct frame_rule *frame_rule_find(struct elf_object *object, uint64_t address,
					 bool is_return_address)
{
	struct frame_rule *rule = map_get(&object->frame_rules, address << 1 | is_return_address);
	if (rule)
		return rule;
	struct rule_builder builder = { .value_count = 0 };
	enum frame_kind kind = classify(object, address, is_return_address, &builder);
	rule = xcalloc(1, sizeof(*rule) + builder.value_count * sizeof(*builder.values) +
				  builder.step_count * sizeof(*builder.steps));
	struct expression_step *steps = memcpy(rule->saved + builder.value_count, builder.steps,
					       builder.step_count * sizeof(*steps));
	rule->kind = kind;
	for (size_t i = 0; i < builder.value_count; i++) {
		struct frame_value *value = i ? &rule->saved[rule->saved_count++] : &rule->cfa;
		*value = builder.values[i];
		value->steps = value->steps ? steps + (value->steps - builder.steps) : NULL;
	}
	prepare_fast_path(rule);
	map_put(&object->frame_rules, address << 1 | is_return_address, rule);
	return rule;
}
