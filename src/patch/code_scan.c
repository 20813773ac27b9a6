#include "patch/code_scan.h"

#include <stdlib.h>

#include "base/memory.h"
#include "binary/instruction.h"
#include "patch/code_pointers.h"
#include "patch/fragments.h"

/* How many instructions can lie between setting a register and a jump or system call with it. */
enum { SETTING_AGE_MAX = 16, RT_SIGRETURN = 15 };

/* An address that an instruction names, other than by jumping to it. */
struct reference {
	uint32_t source;
	uint32_t target;
};

struct indirect_jump {
	uint32_t address;
	uint32_t absolute_table;
	bool is_computed; /* its register has just been set to a sum */
};

/* What decoding collects, in the order of the instructions' addresses. */
struct scan {
	struct code_map *map;
	bool is_at_fixed_address; /* constants in instructions may be addresses */
	struct reference *references;
	size_t reference_count;
	struct indirect_jump *jumps;
	size_t jump_count;
	/* The addresses after instructions that do not fall through. */
	uint32_t *dead_ends;
	size_t dead_end_count;
	uint32_t *referenced; /* the targets of `references` and the tables of `jumps`, sorted */
	size_t referenced_count;
	uint32_t *pointers; /* the addresses of code that data holds, sorted */
	size_t pointer_count;
};

/* The latest instruction that is known to have set a register. */
struct setting {
	uint32_t address;
	uint32_t serial; /* its position among the instructions that are being decoded */
	uint32_t value;
	uint8_t effect;
};

static const struct fragment *fragment_at(const struct code_map *map, uint64_t address)
{
	return fragments_find(map->fragments, map->fragment_count, address);
}

static bool is_inside(const struct fragment *fragment, uint64_t address)
{
	return address > fragment->start && address < fragment->end;
}

static void add_transfer(struct code_map *map, uint32_t address, uint32_t target,
			 enum transfer_kind kind)
{
	*array_push(map->transfers, map->transfer_count) =
		(struct transfer){ address, target, kind };
}

/* Notes that control passes from `source`, in `fragment`, to `target` without a call. */
static void add_link(struct code_map *map, const struct fragment *fragment, uint32_t source,
		     uint64_t target)
{
	if (target < fragment->start || target >= fragment->end)
		add_transfer(map, source, target,
			     fragment_at(map, target) ? TRANSFER_LINK : TRANSFER_LEAVE);
}

/* Returns where a function's own code begins, which is after any endbr64. */
static uint32_t body_of(const struct code_map *map, const struct fragment *fragment)
{
	struct x86_instruction first;
	return fragment->start +
	       (code_map_decode(map, fragment->start, &first) && first.is_endbr ? first.length : 0);
}

static void note_branch(struct code_map *map, const struct fragment *fragment, uint32_t address,
			uint64_t target)
{
	code_mark(map, target, 1, fragment ? MARK_BRANCHED_TO : MARK_ENTERED);
	if (!fragment)
		return;
	*array_push(map->branches, map->branch_count) = (struct branch){ target, address };
	add_link(map, fragment, address, target);
	if (target == fragment->start ||
	    (target - fragment->start <= 4 && target == body_of(map, fragment)))
		add_transfer(map, address, target, TRANSFER_LOOP);
}

static void note_reference(struct scan *scan, uint32_t address, uint64_t target, bool is_read)
{
	// An operand that reads code shows that the bytes there are data.
	code_mark(scan->map, target, 1, MARK_ENTERED | (is_read ? MARK_PINNED : 0));
	if (!is_read && target <= UINT32_MAX)
		*array_push(scan->references, scan->reference_count) =
			(struct reference){ address, target };
}

static void note_syscall(struct code_map *map, uint32_t address, const struct setting *number)
{
	// Unwinders know a signal frame by the bytes of the code that returns from it.
	if (number->effect == X86_EFFECT_CONSTANT && number->value == RT_SIGRETURN)
		code_mark(map, number->address, address - number->address, MARK_PINNED);
	else if (number->effect == X86_EFFECT_CONSTANT)
		add_transfer(map, address, number->value, TRANSFER_SYSCALL);
}

static void track_registers(struct setting *registers, const struct x86_instruction *instruction,
			    uint32_t address, uint32_t serial)
{
	struct setting setting = { address, serial, instruction->immediate, instruction->effect };
	if (instruction->effect == X86_EFFECT_COPY) {
		const struct setting *source = &registers[instruction->source];
		setting.effect = source->effect;
		setting.value = source->value;
		setting.serial = source->effect == X86_EFFECT_SUM ? source->serial : serial;
	}
	if (instruction->effect)
		registers[instruction->destination] = setting;
	if (instruction->flow == X86_CALL || instruction->is_syscall)
		registers[X86_RAX].effect = X86_EFFECT_LOAD;
}

static void note_instruction(struct scan *scan, const struct fragment *fragment, uint32_t address,
			     const struct x86_instruction *instruction)
{
	struct code_map *map = scan->map;
	uint32_t next = address + instruction->length;
	if (x86_jumps_directly(instruction))
		note_branch(map, fragment, address, instruction->target);
	else if (instruction->flow == X86_CALL && !instruction->is_indirect)
		code_mark(map, instruction->target, 1, MARK_ENTERED);
	else if (instruction->field_at)
		note_reference(scan, address, instruction->target, !instruction->is_lea);
	if (scan->is_at_fixed_address && instruction->immediate >= map->low &&
	    instruction->immediate < map->high)
		note_reference(scan, address, instruction->immediate, false);
	if (instruction->flow == X86_CALL || instruction->is_syscall)
		code_mark(map, next, 1, MARK_ENTERED);
	if (fragment && instruction->flow == X86_RETURN)
		add_transfer(map, address, 0, TRANSFER_RETURN);
	if (fragment && !x86_falls_through(instruction))
		*array_push(scan->dead_ends, scan->dead_end_count) = next;
}

static void raise_doubt(struct fragment *fragment, enum doubt doubt)
{
	fragment->doubt = fragment->doubt > doubt ? fragment->doubt : doubt;
}

/* A retpoline hides an indirect jump. It calls a `mov REGISTER, (%rsp)`, which then returns. */
static bool is_retpoline(const struct code_map *map, const struct fragment *fragment,
			 const struct x86_instruction *instruction)
{
	if (instruction->flow != X86_CALL || instruction->is_indirect ||
	    !is_inside(fragment, instruction->target) || instruction->target + 4 > fragment->end)
		return false;
	const uint8_t *code = map->bytes + (instruction->target - map->low);
	return (code[0] & ~4) == 0x48 && code[1] == 0x89 && (code[2] & 0xc7) == 4 &&
	       code[3] == 0x24;
}

/* Notes where a fragment goes on if its last instruction, at `last`, falls through. */
static void link_to_next(struct code_map *map, struct fragment *fragment, uint32_t last)
{
	uint32_t at = fragment->end;
	for (struct x86_instruction next;
	     at < map->high && !fragment_at(map, at) &&
	     x86_decode(map->bytes + (at - map->low), map->high - at, at, &next) &&
	     next.is_padding;)
		at += next.length;
	code_mark(map, fragment->end, 1, MARK_ENTERED);
	if (fragment_at(map, at))
		add_transfer(map, last, at, TRANSFER_LINK);
}

/*
 * Decodes the code from `start` to `end`. `fragment` is NULL between fragments, where there may be
 * anything. Such code is decoded only for the ways in that it has.
 */
static void decode_range(struct scan *scan, struct fragment *fragment, uint32_t start, uint32_t end)
{
	struct code_map *map = scan->map;
	// The C library's syscall() takes the call's number as its first argument.
	struct setting registers[X86_REGISTERS] = { [X86_RDI] = { .value = SYSCALL_ANY,
								  .effect = X86_EFFECT_CONSTANT } };
	uint32_t last = 0, serial = 0;
	for (uint32_t at = start; at < end; serial++) {
		struct x86_instruction instruction;
		if (!x86_decode(map->bytes + (at - map->low), end - at, at, &instruction)) {
			if (fragment)
				fragment->doubt = DOUBT_INSTRUCTION;
			at++;
			continue;
		}
		map->marks[at - map->low] |= MARK_START;
		note_instruction(scan, fragment, at, &instruction);
		if (fragment && is_retpoline(map, fragment, &instruction))
			raise_doubt(fragment, DOUBT_JUMPS);
		if (fragment && instruction.flow == X86_JUMP && instruction.is_indirect) {
			const struct setting *set =
				instruction.source < 0 ? NULL : &registers[instruction.source];
			*array_push(scan->jumps, scan->jump_count) =
				(struct indirect_jump){ at, instruction.absolute_table,
							set && set->effect == X86_EFFECT_SUM &&
								serial - set->serial <=
									SETTING_AGE_MAX };
		}
		if (fragment && instruction.is_syscall &&
		    serial - registers[X86_RAX].serial <= SETTING_AGE_MAX)
			note_syscall(map, at, &registers[X86_RAX]);
		track_registers(registers, &instruction, at, serial);
		// A call that ends a function is to one that never returns.
		if (!instruction.is_padding || at == start)
			last = x86_falls_through(&instruction) && instruction.flow != X86_CALL ?
				       at :
				       0;
		at += instruction.length;
	}
	if (fragment && last)
		link_to_next(map, fragment, last);
}

static void decode_sections(struct scan *scan, const struct code_sections *sections)
{
	struct code_map *map = scan->map;
	struct fragment *fragment = map->fragments, *last = fragment + map->fragment_count;
	for (const struct address_range *section = sections->items;
	     section < sections->items + sections->count; section++) {
		uint32_t at = section->start;
		for (; fragment < last && fragment->start < section->end; at = fragment++->end) {
			decode_range(scan, NULL, at, fragment->start);
			decode_range(scan, fragment, fragment->start, fragment->end);
		}
		decode_range(scan, NULL, at, section->end);
	}
}

/* A table of `size`-byte entries. Each is added to `base` to give the target of `jump`. */
struct jump_table {
	uint32_t address;
	uint32_t base;
	unsigned size;
	uint32_t jump;
};

/*
 * Reads data as a jump table of `fragment`, and marks where its entries lead. A table's length is
 * not known, so this goes on for as long as they lead to instructions. Returns how many lead into
 * the fragment, other than to the base itself.
 */
static size_t follow_table(struct scan *scan, const struct fragment *fragment,
			   struct jump_table table)
{
	struct code_map *map = scan->map;
	// Whatever lies beyond the next address that the code names is probably another table.
	size_t next = search_by_address(scan->referenced, scan->referenced_count,
					sizeof(*scan->referenced), (uint64_t)table.address + 1);
	uint64_t likely_end = next < scan->referenced_count ? scan->referenced[next] : UINT32_MAX;
	size_t inside = 0;
	const uint8_t *entry;
	for (uint64_t at = table.address; (entry = object_bytes(map->object, at, table.size));
	     at += table.size) {
		int32_t low_half;
		memcpy(&low_half, entry, sizeof(low_half));
		uint64_t target = table.base + (int64_t)low_half;
		// The entries for cases that cannot occur may lead to the function's end.
		if (target == fragment->end)
			continue;
		const struct fragment *other =
			is_inside(fragment, target) ? fragment : fragment_at(map, target);
		if (!other || !(code_marks(map, target) & MARK_START))
			break;
		// Tables of addresses lie end to end, and the search for pointers marks them all.
		if (!table.base && at >= likely_end && at % 8 == 0 && other != fragment)
			break;
		// A table of addresses may also list functions, to make a tail call.
		bool is_function = !table.base && target == other->start &&
				   !code_has_frame(map->object, target);
		if (is_function && !inside)
			break;
		code_mark(map, target, 1, MARK_ENTERED);
		inside += is_inside(fragment, target) && low_half;
		if (at < likely_end && !is_function)
			add_link(map, fragment, table.jump, target);
	}
	return inside;
}

/* What the addresses that a fragment names say about its indirect jumps. */
struct jump_evidence {
	bool has_table;	      /* it has a table of offsets that lead into it */
	bool names_own_label; /* an instruction has an address within it as an operand */
	bool has_free_label;  /* no table of offsets from such a label was found */
	bool has_label_in_data;
};

/* Follows every table that the `count` `references` of a fragment could be. */
static struct jump_evidence follow_tables(struct scan *scan, const struct fragment *fragment,
					  const struct reference *references, size_t count,
					  uint32_t jump)
{
	// Data can lead to a few instructions by chance.
	enum { CONVINCING_ENTRIES = 8, LABELS_MAX = 8 };
	size_t pointer = search_by_address(scan->pointers, scan->pointer_count,
					   sizeof(*scan->pointers), fragment->start + 1);
	struct jump_evidence evidence = { .has_label_in_data = pointer < scan->pointer_count &&
							       scan->pointers[pointer] <
								       fragment->end };
	uint32_t labels[LABELS_MAX];
	size_t label_count = 0;
	for (size_t i = 0; i < count; i++) {
		uint32_t target = references[i].target;
		if (target < fragment->start || target >= fragment->end ||
		    !(code_marks(scan->map, target) & MARK_START)) {
			evidence.has_table |=
				follow_table(scan, fragment,
					     (struct jump_table){ target, target, 4, jump }) > 0;
			continue;
		}
		evidence.names_own_label |= target != fragment->start;
		size_t known = 0;
		while (known < label_count && labels[known] != target)
			known++;
		evidence.has_free_label |= known == LABELS_MAX;
		if (known == label_count && known < LABELS_MAX)
			labels[label_count++] = target;
	}
	// A computed goto in position-independent code has the differences between labels.
	for (size_t label = 0; label < label_count; label++) {
		bool is_base = false;
		for (size_t i = 0; i < count; i++)
			is_base |= follow_table(scan, fragment,
						(struct jump_table){ references[i].target,
								     labels[label], 4, jump }) >=
				   CONVINCING_ENTRIES;
		evidence.has_table |= is_base;
		evidence.has_free_label |= !is_base;
	}
	return evidence;
}

/* Follows the tables of a fragment that has `count` indirect jumps, and finds which jumps leave. */
static void follow_indirect_jumps(struct scan *scan, struct fragment *fragment,
				  const struct indirect_jump *jumps, size_t count)
{
	struct code_map *map = scan->map;
	size_t first = search_by_address(scan->references, scan->reference_count,
					 sizeof(*scan->references), fragment->start);
	size_t end = search_by_address(scan->references, scan->reference_count,
				       sizeof(*scan->references), fragment->end);
	struct jump_evidence evidence = follow_tables(scan, fragment, scan->references + first,
						      end - first, jumps->address);
	bool has_absolute_table = false, may_leave = false;
	for (const struct indirect_jump *jump = jumps; jump < jumps + count; jump++) {
		// An offset from a label can lead anywhere in the function.
		if (jump->is_computed && (evidence.has_free_label ||
					  (evidence.has_label_in_data && !evidence.has_table)))
			raise_doubt(fragment, DOUBT_JUMPS);
		bool is_switch = jump->absolute_table &&
				 follow_table(scan, fragment,
					      (struct jump_table){ jump->absolute_table, 0, 8,
								   jump->address });
		has_absolute_table |= is_switch;
		if (is_switch || (jump->is_computed && evidence.has_table) ||
		    code_has_frame(map->object, jump->address))
			continue;
		add_transfer(map, jump->address, 0, TRANSFER_LEAVE);
		may_leave = true;
	}
	if (may_leave &&
	    (evidence.names_own_label || (evidence.has_label_in_data && !has_absolute_table)))
		raise_doubt(fragment, DOUBT_EXITS);
}

static bool has_indirect_jump(const struct scan *scan, const struct fragment *fragment)
{
	size_t i = search_by_address(scan->jumps, scan->jump_count, sizeof(*scan->jumps),
				     fragment->start);
	return i < scan->jump_count && scan->jumps[i].address < fragment->end;
}

/*
 * Marks the padding at `address`, which follows an instruction that does not fall through. If code
 * follows to which no way is known, an indirect jump may lead there, and so to other places too.
 */
static void examine_dead_end(struct scan *scan, uint32_t address)
{
	struct code_map *map = scan->map;
	struct fragment *fragment = (struct fragment *)fragment_at(map, address - 1);
	struct x86_instruction next;
	bool is_decoded;
	for (; (is_decoded = code_map_decode(map, address, &next)) && next.is_padding;
	     address += next.length) {
		unsigned marks = 0;
		for (unsigned i = 0; i < next.length; i++)
			marks |= code_marks(map, address + i);
		if (marks & (MARK_WAY_IN | MARK_PINNED))
			return;
		code_mark(map, address, next.length, MARK_PADDING);
	}
	if (!is_decoded || address >= fragment->end || code_marks(map, address) & MARK_WAY_IN)
		return;
	code_mark(map, address, 1, MARK_ENTERED);
	if (next.flow != X86_STOP && has_indirect_jump(scan, fragment))
		raise_doubt(fragment, DOUBT_JUMPS);
}

/* The jumps that cannot be followed in a function may also lead into its cold parts. */
static void spread_doubt(struct code_map *map)
{
	for (const struct transfer *at = map->transfers; at < map->transfers + map->transfer_count;
	     at++) {
		if (at->kind != TRANSFER_LINK || fragment_at(map, at->address)->doubt < DOUBT_JUMPS)
			continue;
		struct fragment *part = (struct fragment *)fragment_at(map, at->target);
		if (code_has_frame(map->object, part->start))
			raise_doubt(part, DOUBT_JUMPS);
	}
	for (const struct fragment *at = map->fragments; at < map->fragments + map->fragment_count;
	     at++)
		if (at->doubt >= DOUBT_JUMPS)
			code_mark(map, at->start, at->end - at->start, MARK_PINNED);
}

static void follow_indirect_ways(struct scan *scan, const struct exception_tables *tables)
{
	struct code_map *map = scan->map;
	for (const struct landing_pad *pad = tables->pads; pad < tables->pads + tables->pad_count;
	     pad++) {
		const struct fragment *fragment = fragment_at(map, pad->function);
		code_mark(map, pad->address, 1, MARK_ENTERED);
		if (fragment && fragment_at(map, pad->address))
			add_link(map, fragment, fragment->start, pad->address);
	}
	scan->pointers = code_map_mark_pointers(map, &scan->pointer_count);
	scan->referenced =
		xcalloc(scan->reference_count + scan->jump_count, sizeof(*scan->referenced));
	for (size_t i = 0; i < scan->reference_count; i++)
		scan->referenced[scan->referenced_count++] = scan->references[i].target;
	for (size_t i = 0; i < scan->jump_count; i++)
		if (scan->jumps[i].absolute_table)
			scan->referenced[scan->referenced_count++] = scan->jumps[i].absolute_table;
	qsort(scan->referenced, scan->referenced_count, sizeof(*scan->referenced),
	      compare_by_address);

	for (size_t first = 0, end = 0; first < scan->jump_count; first = end) {
		struct fragment *fragment =
			(struct fragment *)fragment_at(map, scan->jumps[first].address);
		while (end < scan->jump_count && scan->jumps[end].address < fragment->end)
			end++;
		follow_indirect_jumps(scan, fragment, scan->jumps + first, end - first);
	}
	for (size_t i = 0; i < scan->dead_end_count; i++)
		examine_dead_end(scan, scan->dead_ends[i]);
}

const char *code_scan(struct code_map *map, const struct elf_object *object)
{
	struct code_sections sections;
	scoped(exception_tables_destroy) struct exception_tables tables = { 0 };
	const char *refusal = code_map_load(map, object, &sections);
	if (!refusal && !exception_tables_read(object, &tables))
		refusal = "its file's exception tables cannot be understood";
	GElf_Ehdr header;
	struct scan scan = { map, .is_at_fixed_address = gelf_getehdr(object->elf, &header) &&
							 header.e_type == ET_EXEC };
	if (!refusal) {
		code_map_find_fragments(map, &sections, &tables);
		decode_sections(&scan, &sections);
		follow_indirect_ways(&scan, &tables);
		spread_doubt(map);
	}
	if (map->transfer_count)
		qsort(map->transfers, map->transfer_count, sizeof(*map->transfers),
		      compare_by_address);
	if (map->branch_count)
		qsort(map->branches, map->branch_count, sizeof(*map->branches), compare_by_address);
	free(sections.items);
	free(scan.references);
	free(scan.jumps);
	free(scan.dead_ends);
	free(scan.referenced);
	free(scan.pointers);
	return refusal;
}
