#include "binary/function_code.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/memory.h"
#include "binary/instruction.h"
#include "runtime/event/name_match.h"

enum { CALL_DEPTH_MAX = 24, PARTS_MAX = 64, STUB_SIZE = 16, PROLOGUE_MAX = 32 };

/*
 * The C library's functions that never call back into the program, and in which no thread is
 * cancelled. The patterns in the second list apply only within the C library itself: a function
 * that another file imports must have one of the exact names.
 */
static const char *const self_contained[] = {
	"malloc",
	"calloc",
	"realloc",
	"free",
	"aligned_alloc",
	"posix_memalign",
	"memcpy",
	"memmove",
	"memset",
	"memcmp",
	"memchr",
	"strlen",
	"strnlen",
	"strcmp",
	"strncmp",
	"strcpy",
	"strncpy",
	"strcat",
	"strchr",
	"strrchr",
	"strstr",
	"strtol",
	"strtoul",
	"atoi",
	"atol",
	"abs",
	"labs",
	"getpid",
	"getppid",
	"getuid",
	"clock_gettime",
	"__errno_location",
	"__stack_chk_fail",
	"abort",
	"__assert_fail",
};
static const char *const self_contained_in_libc[] = { "mem*", "str*", "stp*", "__mem*", "__str*" };

/*
 * The values of `verdicts`. A function is UNSAFE while it is being read, which catches recursion.
 */
static const char SAFE, UNSAFE;

/* The values of `scanned`. */
static const char CALLS, IS_LEAF;

struct code_reader {
	struct code_decoder decoder;
	bool is_libc;
	bool may_unwind; /* a signal handler may throw, and so unwind through any function */
	struct relocation *relocations;
	struct map imports;	       /* relocations, by the address of their GOT slot */
	struct map verdicts;	       /* &SAFE or &UNSAFE, by the start of a function */
	struct map instruction_starts; /* the set of addresses known to begin an instruction */
	struct map decoded_until; /* how far that set is complete, by the start of a function */
	struct map scanned;	  /* &CALLS or &IS_LEAF, by the start of a function */
	struct map jump_targets;  /* the set of addresses that scanned functions jump to */
};

static void note_if_libc(void *argument, const char *name)
{
	*(bool *)argument = text_has_prefix(name, "libc.so");
}

struct code_reader *code_reader_create(const struct elf_object *object)
{
	struct code_reader *reader = xcalloc(1, sizeof(*reader));
	code_decoder_init(&reader->decoder, object);
	elf_dynamic_strings(object->elf, DT_SONAME, note_if_libc, &reader->is_libc);
	reader->may_unwind = object->go_code.end ||
			     (!reader->is_libc && elf_find_section(object->elf, ".gcc_except_table",
								   &(GElf_Shdr){ 0 }));
	size_t count;
	reader->relocations = elf_relocations(object->elf, &count);
	for (size_t i = 0; i < count; i++)
		if (*reader->relocations[i].name)
			map_put(&reader->imports, reader->relocations[i].address,
				&reader->relocations[i]);
	return reader;
}

void code_reader_destroy(struct code_reader *reader)
{
	code_decoder_destroy(&reader->decoder);
	map_destroy(&reader->imports, NULL);
	map_destroy(&reader->verdicts, NULL);
	map_destroy(&reader->instruction_starts, NULL);
	map_destroy(&reader->decoded_until, NULL);
	map_destroy(&reader->scanned, NULL);
	map_destroy(&reader->jump_targets, NULL);
	free(reader->relocations);
	free(reader);
}

/*
 * Returns whether an instruction begins at `address`. A function may hold many inlined copies to
 * probe, so decoding resumes where it last stopped.
 */
static bool starts_instruction(struct code_reader *reader, struct address_range function,
			       uint64_t address)
{
	uint64_t at = (uintptr_t)map_get(&reader->decoded_until, function.start);
	at = at ? at : function.start;
	for (struct code_instruction instruction;
	     at < address && code_decode(&reader->decoder, at, function.end, &instruction);
	     at = instruction.next)
		map_put(&reader->instruction_starts, at, reader);
	map_put(&reader->decoded_until, function.start, (void *)(uintptr_t)at);
	return at == address || map_get(&reader->instruction_starts, address);
}

/* Notes where the function's jumps lead, and returns whether it makes no calls. */
static bool scan_jumps(struct code_reader *reader, struct address_range function)
{
	const char *kind = map_get(&reader->scanned, function.start);
	if (kind)
		return kind == &IS_LEAF;
	kind = &IS_LEAF;
	for (struct code_instruction instruction = { .next = function.start };
	     code_decode(&reader->decoder, instruction.next, function.end, &instruction);) {
		if (instruction.flow == FLOW_CALL)
			kind = &CALLS;
		else if (instruction.target)
			map_put(&reader->jump_targets, instruction.target, reader);
	}
	map_put(&reader->scanned, function.start, (void *)kind);
	return kind == &IS_LEAF;
}

/*
 * Some kernels put a call in place of a probed no-op of the same size. A function that makes no
 * calls of its own may keep its variables where that call writes, below the stack pointer.
 */
static bool may_overwrite_variables(struct code_reader *reader, struct address_range function,
				    uint64_t address)
{
	enum { CALL_SIZE = 5 };
	struct code_instruction instruction;
	return code_decode(&reader->decoder, address, function.end, &instruction) &&
	       instruction.is_nop && instruction.next - address == CALL_SIZE &&
	       scan_jumps(reader, function);
}

uint64_t code_next_safe_address(struct code_reader *reader, uint64_t address)
{
	const struct elf_object *object = reader->decoder.object;
	struct address_range function;
	if (!object_function_at(object, address, &function) ||
	    !starts_instruction(reader, function, address))
		return address;
	struct code_instruction instruction = { .next = address };
	while (!code_is_steppable(object, instruction.next) ||
	       may_overwrite_variables(reader, function, instruction.next)) {
		scan_jumps(reader, function);
		if (!code_decode(&reader->decoder, instruction.next, function.end, &instruction) ||
		    instruction.flow != FLOW_NEXT || instruction.may_disturb_return ||
		    instruction.next == function.end ||
		    map_get(&reader->jump_targets, instruction.next))
			return address;
	}
	return instruction.next;
}

const char *code_check_probe_address(struct code_reader *reader, uint64_t address, bool is_trusted)
{
	const struct elf_object *object = reader->decoder.object;
	struct address_range extent;
	if (!object_offset_of(object, address, PF_X, &(uint64_t){ 0 }))
		return "it is not in the file's code";
	if (!is_trusted && !object_function_at(object, address, &extent))
		return "it is in no known function, so weft cannot tell whether an instruction "
		       "starts there";
	if (!is_trusted && !starts_instruction(reader, extent, address))
		return "it is not the start of an instruction; 'objdump -d' shows where those are";
	if (!is_trusted && may_overwrite_variables(reader, extent, address))
		return "on some kernels a probe on the no-op there would overwrite the function's "
		       "variables; give the offset of another instruction";
	return code_is_steppable(object, address) ? NULL :
						    "the kernel cannot step over the instruction "
						    "there; give the offset of another instruction";
}

bool code_is_call(struct code_reader *reader, uint64_t address)
{
	struct code_instruction instruction;
	return code_decode(&reader->decoder, address, UINT64_MAX, &instruction) &&
	       instruction.flow == FLOW_CALL;
}

uint64_t code_jump_target(struct code_reader *reader, uint64_t address)
{
	struct code_instruction instruction;
	return code_decode(&reader->decoder, address, UINT64_MAX, &instruction) &&
			       instruction.flow == FLOW_JUMP ?
		       instruction.target :
		       0;
}

uint64_t code_skip_padding(struct code_reader *reader, uint64_t address)
{
	for (struct code_instruction instruction;
	     code_decode(&reader->decoder, address, UINT64_MAX, &instruction) &&
	     instruction.is_nop;)
		address = instruction.next;
	return address;
}

uint64_t code_entry_probe_address(struct code_reader *reader, uint64_t function)
{
	struct code_instruction instruction = { .next = function };
	bool is_go = object_has_go_at(reader->decoder.object, function);
	for (bool has_tested = false; code_decode(&reader->decoder, instruction.next,
						  function + PROLOGUE_MAX, &instruction) &&
				      instruction.flow != FLOW_RETURN;
	     has_tested = instruction.tests_go_stack) {
		if (!is_go && !instruction.is_vector)
			return instruction.address;
		if (has_tested)
			return instruction.flow == FLOW_BRANCH ? instruction.next : function;
	}
	return function;
}

void code_find_back_edges(struct code_reader *reader, uint64_t function, uint64_t probe_address,
			  struct back_edges *ret)
{
	*ret = (struct back_edges){ 0 };
	struct address_range extent;
	if (object_has_go_at(reader->decoder.object, function) ||
	    !object_function_at(reader->decoder.object, function, &extent))
		return;
	for (struct code_instruction instruction = { .next = probe_address };
	     instruction.next < extent.end &&
	     code_decode(&reader->decoder, instruction.next, extent.end, &instruction);)
		if (instruction.target >= function && instruction.target <= probe_address &&
		    code_is_steppable(reader->decoder.object, instruction.address) &&
		    instruction.address != probe_address &&
		    (instruction.flow == FLOW_JUMP ||
		     (instruction.flow == FLOW_BRANCH &&
		      instruction.condition != BRANCH_NO_CONDITION)))
			*array_push(ret->items, ret->count) =
				(struct back_edge){ instruction.address,
						    instruction.flow == FLOW_JUMP ?
							    BRANCH_NO_CONDITION :
							    instruction.condition };
}

static bool is_among(const char *const *patterns, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (pattern_matches_name(substring_of(patterns[i]), substring_of(name)))
			return true;
	return false;
}

static bool is_self_contained(const char *name)
{
	return is_among(self_contained, COUNT_OF(self_contained), name);
}

bool code_is_self_contained(const struct code_reader *reader, const char *name)
{
	return reader->is_libc &&
	       (is_self_contained(name) ||
		is_among(self_contained_in_libc, COUNT_OF(self_contained_in_libc), name));
}

/*
 * Returns the GOT slot that a call or jump goes through, directly or by a PLT stub, or 0 if it uses
 * none. Returns UINT64_MAX for a stub whose slot is not known.
 */
static uint64_t find_got_slot(struct code_reader *reader, const struct code_instruction *call)
{
	GElf_Shdr header;
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	for (size_t i = 0; call->target && i < COUNT_OF(sections); i++) {
		if (!elf_find_section(reader->decoder.object->elf, sections[i], &header) ||
		    call->target - header.sh_addr >= header.sh_size)
			continue;
		struct code_instruction instruction = { .next = call->target };
		while (code_decode(&reader->decoder, instruction.next, call->target + STUB_SIZE,
				   &instruction) &&
		       instruction.flow == FLOW_NEXT)
			continue;
		return instruction.got_slot ? instruction.got_slot : UINT64_MAX;
	}
	return call->got_slot;
}

static bool function_is_safe(struct code_reader *reader, uint64_t address, uint64_t from,
			     int depth);

static bool target_is_safe(struct code_reader *reader, const struct code_instruction *instruction,
			   uint64_t from, int depth)
{
	uint64_t got_slot = find_got_slot(reader, instruction);
	const struct relocation *import = got_slot ? map_get(&reader->imports, got_slot) : NULL;
	if (got_slot || !instruction->target)
		return import && !import->symbol_address && is_self_contained(import->name);
	return function_is_safe(reader, instruction->target,
				instruction->flow == FLOW_CALL ? 0 : from, depth + 1);
}

static bool body_is_safe(struct code_reader *reader, struct address_range extent, uint64_t from,
			 int depth)
{
	for (struct code_instruction instruction = { .next = extent.start };
	     instruction.next < extent.end;) {
		if (!code_decode(&reader->decoder, instruction.next, extent.end, &instruction) ||
		    instruction.may_disturb_return)
			return false;
		// A jump stays in the function also if it leads from a cold part back to the rest.
		struct address_range back;
		bool stays =
			instruction.flow != FLOW_CALL && instruction.target &&
			((instruction.target > extent.start && instruction.target < extent.end) ||
			 (object_function_at(reader->decoder.object, instruction.target, &back) &&
			  back.start == from && instruction.target != from));
		if (instruction.flow >= FLOW_CALL && instruction.flow != FLOW_TABLE && !stays &&
		    !target_is_safe(reader, &instruction, extent.start, depth))
			return false;
	}
	return true;
}

/*
 * Returns whether the function at `address`, and all that it calls, leaves return addresses alone.
 * `from` is the function that jumped there, or 0. Recursion is unsafe, since the kernel follows
 * only 64 nested returns.
 */
static bool function_is_safe(struct code_reader *reader, uint64_t address, uint64_t from, int depth)
{
	const struct elf_object *object = reader->decoder.object;
	const struct symbol *symbol = symbol_table_at(&object->symbols, address);
	struct address_range extent;
	if (symbol && symbol->address == address && code_is_self_contained(reader, symbol->name))
		return true;
	if (reader->may_unwind || depth > CALL_DEPTH_MAX ||
	    !object_function_at(object, address, &extent))
		return false;
	const char *verdict = map_get(&reader->verdicts, extent.start);
	if (!verdict) {
		map_put(&reader->verdicts, extent.start, (void *)&UNSAFE);
		verdict = body_is_safe(reader, extent, from, depth) ? &SAFE : &UNSAFE;
		map_put(&reader->verdicts, extent.start, (void *)verdict);
	}
	return verdict == &SAFE;
}

/*
 * The code that a call may return from: the function, its cold parts, and its tail calls' targets.
 */
struct parts {
	struct address_range items[PARTS_MAX];
	size_t count;
};

static bool add_part(const struct elf_object *object, struct parts *parts, uint64_t address)
{
	for (size_t i = 0; i < parts->count; i++)
		if (address >= parts->items[i].start && address < parts->items[i].end)
			return true;
	if (parts->count == PARTS_MAX ||
	    !object_function_at(object, address, &parts->items[parts->count]))
		return false;
	parts->count++;
	return true;
}

static const char *find_exits_of_part(struct code_reader *reader, struct parts *parts, size_t index,
				      struct exit_points *exits)
{
	const struct elf_object *object = reader->decoder.object;
	struct address_range extent = parts->items[index];
	for (struct code_instruction instruction = { .next = extent.start };
	     instruction.next < extent.end;) {
		if (!code_decode(&reader->decoder, instruction.next, extent.end, &instruction))
			return "replacing its return address is unsafe, and it has an instruction "
			       "that weft does not know";
		bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
		bool is_own = instruction.target >= extent.start && instruction.target < extent.end;
		bool leaves = jumps && !is_own &&
			      (!instruction.target || find_got_slot(reader, &instruction) ||
			       !add_part(object, parts, instruction.target));
		if (leaves && instruction.flow == FLOW_BRANCH)
			return "replacing its return address is unsafe, and it leaves by a "
			       "conditional jump to unknown code";
		if (!leaves && instruction.flow != FLOW_RETURN)
			continue;
		if (!code_is_steppable(object, instruction.address))
			return "replacing its return address is unsafe, and the kernel cannot step "
			       "over one of the instructions that leave it";
		*array_push(exits->items, exits->count) =
			(struct exit_point){ instruction.address, leaves };
	}
	return NULL;
}

bool code_allows_uretprobe(struct code_reader *reader, uint64_t function)
{
	return function_is_safe(reader, function, 0, 0);
}

const char *code_find_exit_points(struct code_reader *reader, uint64_t function,
				  struct exit_points *ret)
{
	*ret = (struct exit_points){ 0 };
#ifndef __x86_64__
	if (object_has_go_at(reader->decoder.object, function))
		return "weft follows Go's returns only on x86-64";
#endif
	struct parts parts = { .count = 0 };
	if (!add_part(reader->decoder.object, &parts, function))
		return "neither a symbol nor an unwinding table says where it ends";
	const char *refusal = NULL;
	for (size_t i = 0; i < parts.count && !refusal; i++)
		refusal = find_exits_of_part(reader, &parts, i, ret);
	return refusal;
}
