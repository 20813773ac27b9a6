#include "binary/unwind.h"

#include <dwarf.h>

#define BIT(column) (UINT64_C(1) << (column))
/*
 * The bits of a return address that are really the address. arm64 may put a signature above them.
 */
#define ADDRESS_BITS (PUSHED_BY_CALL != 0 ? UINT64_MAX : BIT(48) - 1)

struct walk {
	struct captured_stack *stack;
	uint64_t base; /* the stack address at which the copy begins */
	uint64_t cfa;  /* the current frame's canonical frame address */
	size_t links_used;
};

static inline bool read_word(const struct walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - walk->base;
	if (offset >= walk->stack->copy_size || walk->stack->copy_size - offset < sizeof(*ret))
		return false;
	memcpy(ret, walk->stack->copy + offset, sizeof(*ret));
	return true;
}

static inline bool read_register(const struct walk *walk, unsigned column, uint64_t *ret)
{
	if (column >= COLUMN_COUNT || !(walk->stack->known & BIT(column)))
		return false;
	*ret = walk->stack->registers[column];
	return true;
}

static bool combine(uint8_t atom, uint64_t *a, uint64_t b)
{
	*a = atom == DW_OP_plus	 ? *a + b :
	     atom == DW_OP_minus ? *a - b :
	     atom == DW_OP_and	 ? *a & b :
	     atom == DW_OP_mul	 ? *a * b :
	     atom == DW_OP_shl	 ? *a << b % 64 :
				   (int64_t)*a >= (int64_t)b;
	return atom == DW_OP_plus || atom == DW_OP_minus || atom == DW_OP_and ||
	       atom == DW_OP_mul || atom == DW_OP_shl || atom == DW_OP_ge;
}

/*
 * Evaluates a DWARF expression, as far as compilers and linkers use them in CFI. The result is an
 * address, unless `*is_value` is set.
 */
static bool evaluate(const struct walk *walk, const struct frame_value *value, uint64_t *ret,
		     bool *is_value)
{
	uint64_t values[EXPRESSION_STEPS_MAX + 1] = { 0 }, *top = values;
	bool is_valid = true;
	for (const struct expression_step *step = value->steps;
	     step < value->steps + value->step_count && is_valid; step++) {
		uint8_t atom = step->atom;
		*is_value = atom == DW_OP_stack_value || atom == DW_OP_regx;
		if (atom == DW_OP_bregx || atom == DW_OP_regx) {
			is_valid = read_register(walk, step->column, ++top);
			*top += atom == DW_OP_bregx ? step->number : 0;
		} else if (atom == DW_OP_call_frame_cfa) {
			*++top = walk->cfa;
		} else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
			*++top = atom - DW_OP_lit0;
		} else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
			*++top = step->number;
		} else if (atom == DW_OP_deref) {
			is_valid = read_word(walk, *top, top);
		} else if (atom == DW_OP_plus_uconst) {
			*top += step->number;
		} else if (atom != DW_OP_stack_value) {
			is_valid = top > values + 1 && combine(atom, top - 1, *top);
			top -= is_valid;
		}
	}
	*ret = *top;
	return is_valid && top > values;
}

static inline bool restore(const struct walk *walk, const struct frame_value *value, uint64_t *ret)
{
	bool is_value = false;
	*ret = walk->cfa + value->offset;
	if (value->step_count && !evaluate(walk, value, ret, &is_value))
		return false;
	// A register that was saved below the stack pointer has already been popped.
	if (!is_value && *ret < walk->stack->registers[COLUMN_SP] && value->column != COLUMN_RETURN)
		return read_register(walk, value->column, ret);
	return is_value || read_word(walk, *ret, ret);
}

static bool step_by_rule(struct walk *walk, const struct frame_rule *rule)
{
	struct captured_stack *stack = walk->stack;
	if (rule->cfa.step_count ? !evaluate(walk, &rule->cfa, &walk->cfa, &(bool){ false }) :
				   !read_register(walk, rule->cfa.column, &walk->cfa))
		return false;
	walk->cfa += rule->cfa.offset;
	bool is_signal = rule->kind == FRAME_IS_SIGNAL;
	if (!is_signal && walk->cfa < stack->registers[COLUMN_SP] + PUSHED_BY_CALL)
		return false;

	// On arm64 a function that is interrupted may still have its return address in the
	// register.
	uint64_t values[COLUMN_COUNT],
		known = stack->known &
			(stack->is_return_address ? PRESERVED_COLUMNS & ~BIT(COLUMN_RETURN) :
						    PRESERVED_COLUMNS);
	for (unsigned i = 0; i < rule->saved_count; i++) {
		uint64_t bit = BIT(rule->saved[i].column);
		known = restore(walk, &rule->saved[i], &values[i]) ? known | bit : known & ~bit;
	}
	stack->registers[COLUMN_SP] = walk->cfa;
	for (unsigned i = 0; i < rule->saved_count; i++)
		stack->registers[rule->saved[i].column] = values[i];
	stack->known = known | BIT(COLUMN_SP);
	stack->ip = stack->registers[COLUMN_RETURN];
	stack->is_return_address = !is_signal;
	return known & BIT(COLUMN_RETURN);
}

/*
 * The fast path, for nearly every frame but the first: all its registers are saved at fixed offsets
 * that lie within the copy. Returns false, and changes nothing, for any other frame.
 */
static inline bool step_fast(struct walk *walk, const struct frame_rule *rule)
{
	struct captured_stack *stack = walk->stack;
	uint64_t cfa;
	if (!rule->fast_depth || !stack->is_return_address ||
	    !read_register(walk, rule->cfa.column, &cfa))
		return false;
	cfa += rule->cfa.offset;
	uint64_t end = cfa - walk->base;
	if (end > stack->copy_size || end < rule->fast_depth ||
	    cfa - rule->fast_depth < stack->registers[COLUMN_SP])
		return false;
	for (const struct frame_value *value = rule->saved; value < rule->saved + rule->saved_count;
	     value++)
		memcpy(&stack->registers[value->column], stack->copy + end + value->offset,
		       sizeof(uint64_t));
	stack->registers[COLUMN_SP] = cfa;
	stack->known = (stack->known & PRESERVED_COLUMNS) | rule->fast_columns | BIT(COLUMN_SP);
	stack->ip = stack->registers[COLUMN_RETURN];
	return true;
}

static bool step_by_frame_pointer(struct walk *walk)
{
	struct captured_stack *stack = walk->stack;
	struct frame_link link;
	uint64_t fp;
	if (!read_register(walk, COLUMN_FP, &fp) || fp < stack->registers[COLUMN_SP] || fp % 8)
		return false;
	if (stack->by_frame_pointers && walk->links_used < stack->link_count)
		memcpy(&link, stack->links + walk->links_used++ * sizeof(link), sizeof(link));
	else if (stack->by_frame_pointers || !read_word(walk, fp, &link.next) ||
		 !read_word(walk, fp + 8, &link.return_address))
		return false;
	stack->registers[COLUMN_SP] = fp + sizeof(link);
	stack->registers[COLUMN_FP] = link.next;
	stack->known = BIT(COLUMN_SP) | BIT(COLUMN_FP);
	stack->ip = link.return_address;
	stack->is_return_address = true;
	return true;
}

/*
 * Leaves the innermost frame of a stack that is unwound by frame pointers. If the function has not
 * set up its frame pointer, following that would skip its caller, so its CFI is tried first.
 */
static bool step_to_first_link(struct walk *walk, const struct frame_rule *rule)
{
	struct captured_stack before = *walk->stack;
	if (rule->cfa.column == COLUMN_SP && step_by_rule(walk, rule) &&
	    walk->stack->registers[COLUMN_FP] == before.registers[COLUMN_FP])
		return true;
	*walk->stack = before;
	return step_by_frame_pointer(walk);
}

static void undo_return_probe(struct captured_stack *stack)
{
	// The kernel's trampoline is at the start of a page, so no other address needs checking.
	for (size_t i = 0; i < stack->replaced_count && stack->ip % 4096 == 0; i++) {
		struct replaced_return replaced;
		memcpy(&replaced, stack->replaced + i * sizeof(replaced), sizeof(replaced));
		if (replaced.sp + PUSHED_BY_CALL >= stack->registers[COLUMN_SP])
			stack->ip = replaced.address;
	}
}

static bool step(struct walk *walk, const struct frame_rule *rule)
{
	bool has_cfi = rule->kind >= FRAME_HAS_CFI;
	if (!walk->stack->by_frame_pointers)
		return has_cfi ? step_fast(walk, rule) || step_by_rule(walk, rule) :
				 rule->kind == FRAME_HAS_POINTER && step_by_frame_pointer(walk);
	if (has_cfi && !walk->stack->is_return_address)
		return step_to_first_link(walk, rule);
	// In a function that keeps no frame pointer, the register holds its caller's or something
	// else.
	bool keeps_none = PUSHED_BY_CALL != 0 && has_cfi && rule->cfa.column == COLUMN_SP;
	return !keeps_none && step_by_frame_pointer(walk);
}

void unwind(struct captured_stack *captured, struct code_finder *finder, struct stack *ret)
{
	static const struct frame_rule unknown = { .kind = FRAME_IS_UNKNOWN },
				       by_pointer = { .kind = FRAME_HAS_POINTER };
	struct walk walk = { captured, .base = captured->registers[COLUMN_SP] };
	struct code_location location;
	for (ret->count = 0;
	     ret->count < STACK_DEPTH_MAX &&
	     finder->find(finder, captured->ip, captured->is_return_address, &location);) {
		const struct frame_rule *rule =
			location.cached_rule  ? location.cached_rule :
			location.object	      ? frame_rule_find(location.object, location.address,
								captured->is_return_address) :
			location.is_generated ? &by_pointer :
						&unknown;
		if (rule->kind == FRAME_IS_IMPLAUSIBLE && ret->count)
			break;
		ret->addresses[ret->count++] = captured->ip;
		if (!location.cached_rule)
			finder->accept(finder, rule);
		if (rule->kind == FRAME_IS_OUTERMOST)
			return;
		// Go always keeps frame pointers, even though its CFI does not use them.
		if (!step(&walk,
			  captured->by_frame_pointers && location.object &&
					  object_has_go_at(location.object, location.address) &&
					  captured->is_return_address ?
				  &by_pointer :
				  rule))
			break;
		captured->ip &= ADDRESS_BITS;
		undo_return_probe(captured);
	}
	ret->addresses[ret->count++] = STACK_INCOMPLETE;
}
