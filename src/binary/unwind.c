#include "binary/unwind.h"

#include <dwarf.h>

#define BIT(column) (UINT64_C(1) << (column))
/* Above these, arm64 may sign a return address. */
#define ADDRESS_BITS (PUSHED_BY_CALL != 0 ? UINT64_MAX : BIT(48) - 1)

struct walk {
	struct captured_stack *at;
	uint64_t base;	/* of the copy */
	uint64_t frame; /* its address, as CFI defines that */
	size_t links_used;
};

static inline bool read_word(const struct walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t offset = address - walk->base;
	if (offset >= walk->at->copy_size || walk->at->copy_size - offset < sizeof(*ret))
		return false;
	memcpy(ret, walk->at->copy + offset, sizeof(*ret));
	return true;
}

static inline bool read_register(const struct walk *walk, unsigned column, uint64_t *ret)
{
	if (column >= FRAME_COLUMNS || !(walk->at->known & BIT(column)))
		return false;
	*ret = walk->at->registers[column];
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

/* Knows what compilers and linkers write. It may give a value, where otherwise that is an address.
 */
static bool evaluate(const struct walk *walk, const struct frame_place *place, uint64_t *ret,
		     bool *is_value)
{
	uint64_t values[EXPRESSION_STEPS_MAX + 1] = { 0 }, *top = values;
	bool is_sound = true;
	for (const struct expression_step *step = place->steps;
	     step < place->steps + place->step_count && is_sound; step++) {
		uint8_t atom = step->atom;
		*is_value = atom == DW_OP_stack_value || atom == DW_OP_regx;
		if (atom == DW_OP_bregx || atom == DW_OP_regx) {
			is_sound = read_register(walk, step->column, ++top);
			*top += atom == DW_OP_bregx ? step->number : 0;
		} else if (atom == DW_OP_call_frame_cfa) {
			*++top = walk->frame;
		} else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
			*++top = atom - DW_OP_lit0;
		} else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
			*++top = step->number;
		} else if (atom == DW_OP_deref) {
			is_sound = read_word(walk, *top, top);
		} else if (atom == DW_OP_plus_uconst) {
			*top += step->number;
		} else if (atom != DW_OP_stack_value) {
			is_sound = top > values + 1 && combine(atom, top - 1, *top);
			top -= is_sound;
		}
	}
	*ret = *top;
	return is_sound && top > values;
}

static inline bool restore(const struct walk *walk, const struct frame_place *place, uint64_t *ret)
{
	bool is_value = false;
	*ret = walk->frame + place->offset;
	if (place->step_count && !evaluate(walk, place, ret, &is_value))
		return false;
	// Below the stack pointer, it has already been popped.
	if (!is_value && *ret < walk->at->registers[FRAME_SP] &&
	    place->column != FRAME_RETURN_COLUMN)
		return read_register(walk, place->column, ret);
	return is_value || read_word(walk, *ret, ret);
}

static bool step_by_rule(struct walk *walk, const struct frame_rule *rule)
{
	struct captured_stack *at = walk->at;
	if (rule->address.step_count ?
		    !evaluate(walk, &rule->address, &walk->frame, &(bool){ false }) :
		    !read_register(walk, rule->address.column, &walk->frame))
		return false;
	walk->frame += rule->address.offset;
	bool is_signal = rule->kind == FRAME_IS_OF_SIGNAL;
	if (!is_signal && walk->frame < at->registers[FRAME_SP] + PUSHED_BY_CALL)
		return false;

	// On arm64 a function that is interrupted may still have its return address in the
	// register.
	uint64_t values[FRAME_COLUMNS],
		known = at->known &
			(at->is_return_address ? PRESERVED_COLUMNS & ~BIT(FRAME_RETURN_COLUMN) :
						 PRESERVED_COLUMNS);
	for (unsigned i = 0; i < rule->saved_count; i++) {
		uint64_t bit = BIT(rule->saved[i].column);
		known = restore(walk, &rule->saved[i], &values[i]) ? known | bit : known & ~bit;
	}
	at->registers[FRAME_SP] = walk->frame;
	for (unsigned i = 0; i < rule->saved_count; i++)
		at->registers[rule->saved[i].column] = values[i];
	at->known = known | BIT(FRAME_SP);
	at->ip = at->registers[FRAME_RETURN_COLUMN];
	at->is_return_address = !is_signal;
	return known & BIT(FRAME_RETURN_COLUMN);
}

/* Nearly every frame but the first: its registers are saved at offsets, all within the copy. */
static inline bool step_plainly(struct walk *walk, const struct frame_rule *rule)
{
	struct captured_stack *at = walk->at;
	uint64_t frame;
	if (!rule->plain_depth || !at->is_return_address ||
	    !read_register(walk, rule->address.column, &frame))
		return false;
	frame += rule->address.offset;
	uint64_t end = frame - walk->base;
	if (end > at->copy_size || end < rule->plain_depth ||
	    frame - rule->plain_depth < at->registers[FRAME_SP])
		return false;
	for (const struct frame_place *place = rule->saved; place < rule->saved + rule->saved_count;
	     place++)
		memcpy(&at->registers[place->column], at->copy + end + place->offset,
		       sizeof(uint64_t));
	at->registers[FRAME_SP] = frame;
	at->known = (at->known & PRESERVED_COLUMNS) | rule->plain_columns | BIT(FRAME_SP);
	at->ip = at->registers[FRAME_RETURN_COLUMN];
	return true;
}

static bool step_by_link(struct walk *walk)
{
	struct captured_stack *at = walk->at;
	struct frame_link link;
	uint64_t fp;
	if (!read_register(walk, FRAME_FP, &fp) || fp < at->registers[FRAME_SP] || fp % 8)
		return false;
	if (at->is_linked && walk->links_used < at->link_count)
		memcpy(&link, at->links + walk->links_used++ * sizeof(link), sizeof(link));
	else if (at->is_linked || !read_word(walk, fp, &link.next) ||
		 !read_word(walk, fp + 8, &link.return_address))
		return false;
	at->registers[FRAME_SP] = fp + sizeof(link);
	at->registers[FRAME_FP] = link.next;
	at->known = BIT(FRAME_SP) | BIT(FRAME_FP);
	at->ip = link.return_address;
	at->is_return_address = true;
	return true;
}

/* Where a function has yet to set up its frame pointer, or never does, that would skip its caller.
 */
static bool step_to_first_link(struct walk *walk, const struct frame_rule *rule)
{
	struct captured_stack before = *walk->at;
	if (rule->address.column == FRAME_SP && step_by_rule(walk, rule) &&
	    walk->at->registers[FRAME_FP] == before.registers[FRAME_FP])
		return true;
	*walk->at = before;
	return step_by_link(walk);
}

static void undo_return_probe(struct captured_stack *at)
{
	// The kernel's trampoline begins a page.
	for (size_t i = 0; i < at->replaced_count && at->ip % 4096 == 0; i++) {
		struct replaced_return replaced;
		memcpy(&replaced, at->replaced + i * sizeof(replaced), sizeof(replaced));
		if (replaced.sp + PUSHED_BY_CALL >= at->registers[FRAME_SP])
			at->ip = replaced.address;
	}
}

static bool step(struct walk *walk, const struct frame_rule *rule)
{
	bool is_described = rule->kind >= FRAME_IS_DESCRIBED;
	if (!walk->at->is_linked)
		return is_described ? step_plainly(walk, rule) || step_by_rule(walk, rule) :
				      rule->kind == FRAME_IS_LINKED && step_by_link(walk);
	if (is_described && !walk->at->is_return_address)
		return step_to_first_link(walk, rule);
	// A function that keeps no frame pointer has its caller's, or none.
	bool keeps_none = PUSHED_BY_CALL != 0 && is_described && rule->address.column == FRAME_SP;
	return !keeps_none && step_by_link(walk);
}

void unwind(struct captured_stack *captured, struct code_finder *finder, struct stack *ret)
{
	static const struct frame_rule unknown = { .kind = FRAME_IS_UNKNOWN },
				       linked = { .kind = FRAME_IS_LINKED };
	struct walk walk = { captured, .base = captured->registers[FRAME_SP] };
	struct code_place place;
	for (ret->count = 0;
	     ret->count < STACK_DEPTH_MAX &&
	     finder->find(finder, captured->ip, captured->is_return_address, &place);) {
		const struct frame_rule *rule =
			place.accepted	   ? place.accepted :
			place.object	   ? frame_rule_find(place.object, place.address,
							     captured->is_return_address) :
			place.is_generated ? &linked :
					     &unknown;
		if (rule->kind == FRAME_IS_IMPLAUSIBLE && ret->count)
			break;
		ret->addresses[ret->count++] = captured->ip;
		if (!place.accepted)
			finder->accept(finder, rule);
		if (rule->kind == FRAME_IS_OUTERMOST)
			return;
		// Go always keeps frame pointers, though its tables do not go by them.
		if (!step(&walk, captured->is_linked && place.object &&
						 object_has_go_at(place.object, place.address) &&
						 captured->is_return_address ?
					 &linked :
					 rule))
			break;
		captured->ip &= ADDRESS_BITS;
		undo_return_probe(captured);
	}
	ret->addresses[ret->count++] = STACK_INCOMPLETE;
}
