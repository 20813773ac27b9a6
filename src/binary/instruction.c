#include "binary/instruction.h"

#include <dwarf.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "binary/x86_decode.h"

enum { INSTRUCTION_MAX = 15 };

#ifdef __x86_64__

enum { DWARF_RBP = 6, DWARF_RSP = 7, DWARF_RIP = 16, TABLE_LOAD_DISTANCE_MAX = 8 };

/*
 * Finds the register and the offset from it at which the return address is stored at `address`.
 * Returns false if the unwinding table does not describe it in that way.
 */
static bool find_return_slot(const struct elf_object *object, uint64_t address, x86_reg *base,
			     int64_t *offset)
{
	scoped_free Dwarf_Frame *frame = NULL;
	Dwarf_Op *steps, room[3];
	size_t count;
	if (!object->cfi || dwarf_cfi_addrframe(object->cfi, address, &frame) != 0 ||
	    dwarf_frame_register(frame, DWARF_RIP, room, &steps, &count) != 0 || count != 2 ||
	    (int64_t)steps[1].number != -8 || dwarf_frame_cfa(frame, &steps, &count) != 0 ||
	    count != 1 || steps->atom != DW_OP_bregx)
		return false;
	*base = steps->number == DWARF_RSP ? X86_REG_RSP : X86_REG_RBP;
	*offset = (int64_t)steps->number2 - 8;
	return steps->number == DWARF_RSP || steps->number == DWARF_RBP;
}

bool code_has_frame(const struct elf_object *object, uint64_t address)
{
	x86_reg base;
	int64_t offset;
	return find_return_slot(object, address, &base, &offset) && (base != X86_REG_RSP || offset);
}

static bool may_disturb_return(const struct elf_object *object, const cs_insn *instruction)
{
	const cs_x86 *x86 = &instruction->detail->x86;
	const cs_x86_op *first = x86->operands, *second = first + 1;
	x86_reg base;
	int64_t offset;
	if (instruction->id == X86_INS_NOP || instruction->id == X86_INS_INT3)
		return false;
	if (!find_return_slot(object, instruction->address, &base, &offset) ||
	    instruction->id == X86_INS_SYSCALL || instruction->id == X86_INS_INT ||
	    (instruction->id == X86_INS_POP && base == X86_REG_RSP && offset <= 0))
		return true;
	for (const cs_x86_op *operand = first; operand < first + x86->op_count; operand++)
		if (operand->type == X86_OP_MEM && operand->mem.base == base &&
		    operand->mem.disp == offset && !operand->mem.index)
			return true;
	// Setting the stack pointer may switch stacks, unless it only moves by a constant or is
	// being restored in a function that has a frame pointer.
	return x86->op_count == 2 && first->type == X86_OP_REG && first->reg == X86_REG_RSP &&
	       instruction->id != X86_INS_CMP && second->type != X86_OP_IMM && base != X86_REG_RBP;
}

/*
 * Returns whether an indirect jump stays within its function, and so is no tail call. That holds if
 * the frame is still set up, or if the jump goes through a switch statement's table.
 */
static bool jumps_within(struct code_decoder *decoder, const cs_x86_op *operand)
{
	if (code_has_frame(decoder->object, decoder->instruction->address))
		return true;
	if (operand->type == X86_OP_REG)
		return decoder->since_table_load < TABLE_LOAD_DISTANCE_MAX &&
		       operand->reg == decoder->table_target;
	if (operand->mem.scale != 8 ||
	    (operand->mem.base &&
	     !object_has_go_at(decoder->object, decoder->instruction->address)))
		return false;
	// A table of function pointers looks the same, but its targets are the starts of functions.
	uint64_t first = 0;
	const uint8_t *table = object_bytes(decoder->object, operand->mem.disp, sizeof(first));
	struct address_range extent;
	if (table)
		memcpy(&first, table, sizeof(first));
	return object_has_go_at(decoder->object, decoder->instruction->address) ||
	       (object_function_at(decoder->object, first, &extent) && extent.start != first);
}

static void classify(struct code_decoder *decoder, struct code_instruction *decoded)
{
	const cs_insn *instruction = decoder->instruction;
	const cs_x86_op *first = instruction->detail->x86.operands, *second = first + 1;
	bool has_two = instruction->detail->x86.op_count == 2;
	decoded->may_disturb_return = may_disturb_return(decoder->object, instruction);
	decoded->is_nop = instruction->id == X86_INS_NOP;
	decoded->tests_go_stack = instruction->id == X86_INS_CMP && has_two &&
				  second->type == X86_OP_MEM && second->mem.base == X86_REG_R14;
	// A switch adds a signed offset from its table to that table's address.
	bool loads_table = instruction->id == X86_INS_MOVSXD && second->type == X86_OP_MEM &&
			   second->mem.scale == 4;
	decoder->since_table_load = loads_table ? 0 : decoder->since_table_load + 1;
	if (loads_table) {
		decoder->table_offset = first->reg;
		decoder->table_base = second->mem.base;
		decoder->table_target = X86_REG_INVALID;
	} else if (instruction->id == X86_INS_ADD && first->type == X86_OP_REG &&
		   second->type == X86_OP_REG &&
		   ((first->reg == decoder->table_offset && second->reg == decoder->table_base) ||
		    (first->reg == decoder->table_base && second->reg == decoder->table_offset))) {
		decoder->table_target = first->reg;
	}
	const uint8_t *opcode = instruction->detail->x86.opcode;
	decoded->condition = opcode[0] >> 4 == 7		      ? opcode[0] & 15 :
			     opcode[0] == 0x0f && opcode[1] >> 4 == 8 ? opcode[1] & 15 :
									BRANCH_NO_CONDITION;

	decoded->flow = instruction->id == X86_INS_RET				 ? FLOW_RETURN :
			instruction->id == X86_INS_CALL				 ? FLOW_CALL :
			instruction->id == X86_INS_JMP				 ? FLOW_JUMP :
			cs_insn_group(decoder->handle, instruction, CS_GRP_JUMP) ? FLOW_BRANCH :
										   FLOW_NEXT;
	if (decoded->flow < FLOW_CALL)
		return;
	if (first->type == X86_OP_IMM)
		decoded->target = first->imm;
	else if (first->type == X86_OP_MEM && first->mem.base == X86_REG_RIP)
		decoded->got_slot = decoded->next + first->mem.disp;
	else if (decoded->flow == FLOW_JUMP && jumps_within(decoder, first))
		decoded->flow = FLOW_TABLE;
}

/*
 * Returns the length of a VEX or EVEX vector instruction, or 0 for any other. Capstone may not know
 * these, but none of them jumps, so their length is enough.
 */
static size_t measure_vector(const uint8_t *bytes, size_t size)
{
	struct x86_instruction instruction;
	bool is_vector = *bytes == 0xc5 || *bytes == 0xc4 || *bytes == 0x62;
	return is_vector && x86_decode(bytes, size, 0, &instruction) ? instruction.length : 0;
}

/*
 * Returns whether the kernel accepts a probe on the instruction with this two-byte `opcode`, but
 * then runs it wrongly.
 */
static bool is_stepped_wrongly(const uint8_t *opcode, bool repeats)
{
	// pushf saves the flag that makes the CPU step, and a later popf then raises SIGTRAP.
	bool is_pushf = opcode[0] == 0x9c;
	// These continue at an address near the kernel's copy of the instruction.
	bool is_system_call = opcode[0] == 0x0f && (opcode[1] == 0x05 || opcode[1] == 0x34);
	bool is_xbegin = opcode[0] == 0xc7 && opcode[1] == 0xf8;
	// A repeated string instruction hits the probe again for each element.
	bool is_string = opcode[0] >= 0xa4 && opcode[0] <= 0xaf && (opcode[0] & ~1) != 0xa8;
	return is_pushf || is_system_call || is_xbegin || (repeats && is_string);
}

bool code_is_steppable(const struct elf_object *object, uint64_t address)
{
	// The first bytes of instructions that cannot be probed. The kernel refuses most of them,
	// and older kernels mistake some vector instructions for jumps.
	static const uint8_t refused[] = { 0xf0, 0x26, 0x2e, 0x36, 0x3e, 0xc4,
					   0xc5, 0x62, 0xcc, 0xcd, 0xf4 };
	static const uint8_t prefixes[] = { 0xf2, 0xf3, 0x64, 0x65, 0x66, 0x67 };
	bool repeats = false;
	for (uint64_t at = address; at < address + INSTRUCTION_MAX; at++) {
		const uint8_t *byte = object_bytes(object, at, 1);
		if (!byte || memchr(refused, *byte, sizeof(refused)))
			return false;
		bool is_rex = *byte >> 4 == 4;
		if (!is_rex && !memchr(prefixes, *byte, sizeof(prefixes))) {
			const uint8_t *next = object_bytes(object, at + 1, 1);
			return !is_stepped_wrongly((uint8_t[]){ *byte, next ? *next : 0 }, repeats);
		}
		repeats |= *byte == 0xf2 || *byte == 0xf3;
	}
	return false;
}

static bool decode(struct code_decoder *decoder, const uint8_t *bytes, size_t size,
		   struct code_instruction *decoded)
{
	if (!decoder->instruction)
		return false;
	decoded->is_vector = measure_vector(bytes, size) > 0 &&
			     !code_is_steppable(decoder->object, decoded->address);
	if (cs_disasm_iter(decoder->handle, &bytes, &size, &decoded->next, decoder->instruction))
		classify(decoder, decoded);
	else
		decoded->next += measure_vector(bytes, size);
	return decoded->next > decoded->address;
}

#else

/*
 * An instruction has an encoding if it equals `bits` under `mask`. arm64 is decoded by hand,
 * because Capstone 4 predates pointer authentication.
 */
struct encoding {
	uint32_t mask, bits;
};

bool code_has_frame(UNUSED const struct elf_object *object, UNUSED uint64_t address)
{
	return false;
}

static bool is_of(uint32_t word, struct encoding kind)
{
	return (word & kind.mask) == kind.bits;
}

static const struct transfer {
	struct encoding encoding;
	enum flow flow;
	int offset_at, offset_bits;
} transfers[] = {
	{ { 0xfc000000, 0x14000000 }, FLOW_JUMP, 0, 26 },   /* b */
	{ { 0xfc000000, 0x94000000 }, FLOW_CALL, 0, 26 },   /* bl */
	{ { 0xff000000, 0x54000000 }, FLOW_BRANCH, 5, 19 }, /* b.cond */
	{ { 0x7e000000, 0x34000000 }, FLOW_BRANCH, 5, 19 }, /* cbz, cbnz */
	{ { 0x7e000000, 0x36000000 }, FLOW_BRANCH, 5, 14 }, /* tbz, tbnz */
	{ { 0xfefff000, 0xd61f0000 }, FLOW_JUMP, 0, 0 },    /* br, and its signed forms */
	{ { 0xfefff000, 0xd63f0000 }, FLOW_CALL, 0, 0 },    /* blr */
	{ { 0xfffff000, 0xd65f0000 }, FLOW_RETURN, 0, 0 },  /* ret */
};

/*
 * The return address is in a register whose uses are not followed, so no instruction counts as
 * safe.
 */
static bool decode(struct code_decoder *decoder, const uint8_t *bytes, size_t size,
		   struct code_instruction *decoded)
{
	static const struct encoding adr = { 0x9f000000, 0x10000000 };
	// Go loads its stack's limit into x16.
	static const struct encoding compares_x16 = { 0xffdf001f, 0xeb10001f };
	uint32_t word;
	if (size < sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	decoded->next += sizeof(word);
	decoded->may_disturb_return = true;
	decoded->is_nop = word == 0xd503201f;
	decoded->tests_go_stack = is_of(word, compares_x16);
	decoder->since_table_load = is_of(word, adr) ? 0 : decoder->since_table_load + 1;
	for (const struct transfer *kind = transfers; kind < transfers + COUNT_OF(transfers);
	     kind++) {
		if (!is_of(word, kind->encoding))
			continue;
		decoded->flow = kind->flow;
		if (kind->offset_bits)
			decoded->target = decoded->address +
					  4 * ((int64_t)((uint64_t)word << (64 - kind->offset_at -
									    kind->offset_bits)) >>
					       (64 - kind->offset_bits));
		else if (kind->flow == FLOW_JUMP && decoder->since_table_load < 4)
			decoded->flow = FLOW_TABLE;
	}
	decoded->condition = decoded->flow == FLOW_BRANCH ? word : BRANCH_NO_CONDITION;
	return true;
}

/*
 * weft has to check this itself. If no process has the file mapped yet, the kernel accepts a probe
 * on an instruction that it cannot step, and then never sets the probe.
 */
bool code_is_steppable(const struct elf_object *object, uint64_t address)
{
	static const struct {
		struct encoding encoding;
		bool is_steppable;
	} kinds[] = {
		{ { 0xffffffff, 0xd503201f }, true },  /* nop */
		{ { 0xffffffff, 0xd50320ff }, true },  /* xpaclri */
		{ { 0xffffff9f, 0xd503231f }, true },  /* paciasp and its like */
		{ { 0xffffff3f, 0xd503241f }, true },  /* bti */
		{ { 0xfffff01f, 0xd503201f }, false }, /* other hints */
		{ { 0xfff8f01f, 0xd500401f }, false }, /* msr of a constant */
		{ { 0xfff00000, 0xd5100000 }, false }, /* msr */
		{ { 0xff000000, 0xd4000000 }, false }, /* svc, brk */
		{ { 0xfe000800, 0xd6000800 }, false }, /* branches to a signed pointer */
		{ { 0x3f800000, 0x08000000 }, false }, /* exclusive loads and stores */
		{ { 0x3b000000, 0x18000000 }, false }, /* loads relative to pc */
	};
	uint32_t word;
	const uint8_t *bytes = object_bytes(object, address, sizeof(word));
	if (!bytes || address % sizeof(word))
		return false;
	memcpy(&word, bytes, sizeof(word));
	for (size_t i = 0; i < COUNT_OF(kinds); i++)
		if (is_of(word, kinds[i].encoding))
			return kinds[i].is_steppable;
	return true;
}

#endif

void code_decoder_init(struct code_decoder *decoder, const struct elf_object *object)
{
	*decoder = (struct code_decoder){ object, .since_table_load = UINT16_MAX };
#ifdef __x86_64__
	if (cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->handle) == CS_ERR_OK &&
	    cs_option(decoder->handle, CS_OPT_DETAIL, CS_OPT_ON) == CS_ERR_OK)
		decoder->instruction = cs_malloc(decoder->handle);
#endif
}

void code_decoder_destroy(struct code_decoder *decoder)
{
	if (decoder->instruction)
		cs_free(decoder->instruction, 1);
	cs_close(&decoder->handle);
}

bool code_decode(struct code_decoder *decoder, uint64_t address, uint64_t end,
		 struct code_instruction *ret)
{
	size_t size = MIN(end - address, INSTRUCTION_MAX);
	const uint8_t *bytes = object_bytes(decoder->object, address, size);
	*ret = (struct code_instruction){ .address = address, .next = address };
	if (!bytes || !size)
		return false;
	if (address != decoder->next_address)
		decoder->since_table_load = UINT16_MAX;
	bool is_known = decode(decoder, bytes, size, ret);
	decoder->next_address = ret->next;
	return is_known && ret->next <= end;
}
