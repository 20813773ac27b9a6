#include "binary/x86_decode.h"

#include <string.h>

/*
 * What follows each opcode:
 *
 *	.  nothing			M  a ModR/M operand
 *	b  1 byte			B  a ModR/M operand and 1 byte
 *	z  2 or 4 bytes			Z  a ModR/M operand and 2 or 4 bytes
 *	w  2 bytes			f  like B for `test`, and otherwise like M
 *	e  3 bytes			g  like Z for `test`, and otherwise like M
 *	d  4 bytes			D  a ModR/M operand and 4 bytes
 *	v  2, 4 or 8 bytes		o  an absolute address
 *
 * P is a prefix, R a REX prefix, V a vector prefix, and X is invalid.
 */
/* clang-format off */
static const char one_byte_forms[] =
	"MMMMbzXXMMMMbzXX" "MMMMbzXXMMMMbzXX" "MMMMbzPXMMMMbzPX" "MMMMbzPXMMMMbzPX"
	"RRRRRRRRRRRRRRRR" "................" "XXVMPPPPzZbB...." "bbbbbbbbbbbbbbbb"
	"BZXBMMMMMMMMMMMM" "..........X....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
	"BBw.VVBZe.w..bX." "MMMMXXX.MMMMMMMM" "bbbbbbbbddXb...." "P.PP..fg......MM";
static const char two_byte_forms[] =
	"MMMMX.....X.XM.B" "MMMMMMMMMMMMMMMM" "MMMMXXXXMMMMMMMM" "......X.XXXXXXXX"
	"MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM" "BBBBMMM.XXXXMMMM"
	"dddddddddddddddd" "MMMMMMMMMMMMMMMM" "...MBMMM...MBMMM" "MMMMMMMMMMBMMMMM"
	"MMBMBBBM........" "MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM" "MMMMMMMMMMMMMMMM";
/* clang-format on */

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

/* Opcodes after the byte 0x0f are numbered from TWO_BYTE. No other needs to be told apart. */
enum { TWO_BYTE = 0x100, OTHER_OPCODE = 0x200 };

/* An instruction, split into its parts. */
struct encoding {
	unsigned opcode;
	char form;
	uint8_t rex;
	bool has_operand_prefix, has_address_prefix, has_repeat_prefix;
	uint8_t mod, reg, rm, sib;
	uint8_t displacement_at;
	uint8_t immediate_at, immediate_size;
	bool is_rip_relative;
};

/* Reads a VEX, EVEX or XOP prefix and the opcode after it. Returns the bytes that they take. */
static unsigned read_vector_opcode(const uint8_t *bytes, struct encoding *encoding)
{
	unsigned prefix = *bytes == 0xc5 ? 2 : *bytes == 0x62 ? 4 : 3;
	unsigned map = prefix == 2 ? 1 : bytes[1] & (prefix == 4 ? 7 : 31);
	char legacy = two_byte_forms[bytes[prefix]];
	encoding->opcode = OTHER_OPCODE;
	if (*bytes == 0x8f)
		encoding->form = (char)(map == 8 ? 'B' : map == 9 ? 'M' : map == 10 ? 'D' : 'X');
	else if (map == 1)
		encoding->form = (char)(bytes[prefix] == 0x77 ? '.' : legacy == 'B' ? 'B' : 'M');
	else
		encoding->form = (char)(map == 3			 ? 'B' :
					map == 2 || map == 5 || map == 6 ? 'M' :
									   'X');
	return prefix + 1;
}

/* Reads the prefixes and the opcode. Returns the bytes that they take. */
static unsigned read_opcode(const uint8_t *bytes, struct encoding *encoding)
{
	unsigned at = 0;
	for (char form;
	     at < X86_INSTRUCTION_MAX && ((form = one_byte_forms[bytes[at]]) == 'P' || form == 'R');
	     at++) {
		encoding->rex = form == 'R' ? bytes[at] : 0;
		encoding->has_operand_prefix |= bytes[at] == 0x66;
		encoding->has_address_prefix |= bytes[at] == 0x67;
		encoding->has_repeat_prefix |= bytes[at] == 0xf3;
	}
	encoding->opcode = bytes[at];
	encoding->form = one_byte_forms[bytes[at]];
	if (encoding->form == 'V' || (bytes[at] == 0x8f && bytes[at + 1] & 0x38))
		return at + read_vector_opcode(bytes + at, encoding);
	if (bytes[at++] != 0x0f)
		return at;
	if (bytes[at] == 0x38 || bytes[at] == 0x3a) {
		encoding->opcode = OTHER_OPCODE;
		encoding->form = bytes[at] == 0x38 ? 'M' : 'B';
		return at + 2;
	}
	encoding->opcode = TWO_BYTE + bytes[at];
	encoding->form = two_byte_forms[bytes[at]];
	return at + 1;
}

/* Reads the operand whose ModR/M byte is at `at`. Returns where it ends. */
static unsigned read_operand(const uint8_t *bytes, unsigned at, struct encoding *encoding)
{
	encoding->mod = bytes[at] >> 6;
	encoding->reg = bytes[at] >> 3 & 7;
	encoding->rm = bytes[at++] & 7;
	if (encoding->mod == 3)
		return at;
	if (encoding->rm == 4)
		encoding->sib = bytes[at++];
	encoding->displacement_at = at;
	encoding->is_rip_relative = !encoding->mod && encoding->rm == 5;
	bool lacks_base = !encoding->mod && (encoding->sib & 7) == 5;
	if (encoding->mod == 2 || encoding->is_rip_relative || lacks_base)
		return at + 4;
	return at + encoding->mod;
}

static unsigned immediate_size(const struct encoding *encoding)
{
	unsigned word = encoding->has_operand_prefix && !(encoding->rex & REX_W) ? 2 : 4;
	switch (encoding->form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'd':
	case 'D':
		return 4;
	case 'z':
	case 'Z':
		return word;
	case 'v':
		return encoding->rex & REX_W ? 8 : word;
	case 'o':
		return encoding->has_address_prefix ? 4 : 8;
	case 'f':
		return encoding->reg < 2;
	case 'g':
		return encoding->reg < 2 ? word : 0;
	default:
		return 0;
	}
}

static int32_t load_i32(const uint8_t *bytes)
{
	int32_t value;
	memcpy(&value, bytes, sizeof(value));
	return value;
}

static void classify_flow(const struct encoding *encoding, struct x86_instruction *ret)
{
	unsigned opcode = encoding->opcode;
	if (opcode >> 4 == 7 || opcode >> 4 == (TWO_BYTE + 0x80) >> 4) {
		ret->flow = X86_BRANCH;
		ret->condition = opcode & 15;
		return;
	}
	switch (opcode) {
	case 0xe0 ... 0xe3: /* loop and jrcxz, which have no long form */
		ret->flow = X86_BRANCH;
		ret->is_fixed = true;
		return;
	case 0xc7: /* xbegin */
		ret->is_fixed = encoding->reg == 7;
		ret->flow = ret->is_fixed ? X86_BRANCH : X86_NEXT;
		return;
	case 0xe8:
		ret->flow = X86_CALL;
		return;
	case 0xe9:
	case 0xeb:
		ret->flow = X86_JUMP;
		return;
	case 0xc2:
	case 0xc3:
		ret->flow = X86_RETURN;
		return;
	case 0xff:
		ret->is_indirect = encoding->reg == 2 || encoding->reg == 4;
		ret->is_fixed = encoding->reg == 3 || encoding->reg == 5;
		ret->flow = encoding->reg == 2 ? X86_CALL :
			    encoding->reg == 4 ? X86_JUMP :
			    encoding->reg == 5 ? X86_STOP :
						 X86_NEXT;
		return;
	case 0xca: /* far returns */
	case 0xcb:
	case 0xcf:
	case 0xf4:	      /* hlt */
	case TWO_BYTE + 0x0b: /* ud2, ud1 and ud0 */
	case TWO_BYTE + 0xb9:
	case TWO_BYTE + 0xff:
		ret->flow = X86_STOP;
		ret->is_fixed = true;
		return;
	case 0xcc: /* traps and system calls, whose addresses handlers and filters see */
	case 0xcd:
	case 0xf1:
	case TWO_BYTE + 0x05:
	case TWO_BYTE + 0x34:
		ret->is_fixed = true;
		return;
	default:
		return;
	}
}

static void classify_effect(const struct encoding *encoding, struct x86_instruction *ret)
{
	uint8_t reg = encoding->reg | (encoding->rex & REX_R ? 8 : 0);
	uint8_t rm = encoding->rm | (encoding->rex & REX_B ? 8 : 0);
	bool is_register = encoding->mod == 3;
	ret->destination = reg;
	switch (encoding->opcode) {
	case 0x58 ... 0x5f: /* pop */
	case 0xb8 ... 0xbf: /* mov of a constant */
		ret->effect = encoding->opcode < 0xb8 ? X86_EFFECT_LOAD : X86_EFFECT_CONSTANT;
		ret->destination = (encoding->opcode & 7) | (encoding->rex & REX_B ? 8 : 0);
		return;
	case 0x8b:
		ret->effect = is_register ? X86_EFFECT_COPY : X86_EFFECT_LOAD;
		ret->source = (int8_t)rm;
		return;
	case 0x33: /* xor, movslq and cmov */
	case 0x63:
	case TWO_BYTE + 0x40 ... TWO_BYTE + 0x4f:
		ret->effect = X86_EFFECT_LOAD;
		return;
	case 0x03:
	case 0x2b:
	case 0x8d:
		ret->effect = ret->is_lea && encoding->is_rip_relative ? X86_EFFECT_LOAD :
									 X86_EFFECT_SUM;
		return;
	default:
		break;
	}
	ret->destination = rm;
	if (!is_register)
		return;
	if (encoding->opcode == 0x89) {
		ret->effect = X86_EFFECT_COPY;
		ret->source = (int8_t)reg;
	} else if (encoding->opcode == 0xc7) {
		ret->effect = X86_EFFECT_CONSTANT;
	} else if (encoding->opcode == 0x01 || encoding->opcode == 0x29 ||
		   ((encoding->opcode | 2) == 0x83 && (!encoding->reg || encoding->reg == 5))) {
		ret->effect = X86_EFFECT_SUM;
	} else if (ret->is_indirect) {
		ret->source = (int8_t)rm;
	}
}

static bool may_use_rsp(const struct encoding *encoding, const struct x86_instruction *instruction)
{
	unsigned opcode = encoding->opcode;
	if (!instruction->modrm_at)
		return opcode >> 4 == 5 || (opcode | 2) == 0x6a || (opcode | 1) == 0x9d ||
		       (opcode | 1) == 0xc9 || opcode == 0x94 || opcode == 0xbc;
	unsigned base = encoding->mod != 3 && encoding->rm == 4 ? encoding->sib & 7 : encoding->rm;
	return (base == X86_RSP && !(encoding->rex & REX_B)) ||
	       (encoding->reg == X86_RSP && !(encoding->rex & REX_R)) || opcode == 0x8f ||
	       (opcode == 0xff && encoding->reg == 6);
}

static void classify(const uint8_t *bytes, const struct encoding *encoding, uint64_t address,
		     struct x86_instruction *ret)
{
	classify_flow(encoding, ret);
	unsigned opcode = encoding->opcode;
	ret->is_lea = opcode == 0x8d;
	ret->is_syscall = opcode == TWO_BYTE + 0x05;
	ret->is_endbr = opcode == TWO_BYTE + 0x1e && bytes[ret->modrm_at] == 0xfa;
	ret->is_padding =
		opcode == 0xcc || opcode == TWO_BYTE + 0x1f ||
		(opcode == 0x90 && !(encoding->rex & REX_B) && !encoding->has_repeat_prefix);
	ret->may_use_rsp = may_use_rsp(encoding, ret);
	classify_effect(encoding, ret);

	const uint8_t *immediate = bytes + encoding->immediate_at;
	uint64_t next = address + ret->length;
	if (ret->flow > X86_NEXT && ret->flow <= X86_JUMP && !ret->is_indirect) {
		ret->field_at = encoding->immediate_at;
		ret->target = next + (encoding->immediate_size == 1 ? (int8_t)*immediate :
								      load_i32(immediate));
		// Processors disagree on what a 16-bit jump does.
		ret->is_fixed |= encoding->has_operand_prefix && !(encoding->rex & REX_W);
	} else if (encoding->immediate_size >= 4) {
		memcpy(&ret->immediate, immediate, encoding->immediate_size);
	}
	if (encoding->is_rip_relative) {
		ret->field_at = encoding->displacement_at;
		ret->target = next + load_i32(bytes + ret->field_at);
		ret->is_fixed |= encoding->has_address_prefix;
	} else if (ret->is_indirect && !encoding->mod && (encoding->sib & 0xc7) == 0xc5) {
		ret->absolute_table = load_i32(bytes + encoding->displacement_at);
	}
	// A trampoline pushes the return address before it reads a call's operand.
	ret->is_fixed |= ret->is_endbr || (ret->flow == X86_CALL && ret->may_use_rsp);
}

bool x86_decode(const uint8_t *bytes, size_t size, uint64_t address, struct x86_instruction *ret)
{
	// The parts of an instruction are read before its length is known.
	uint8_t padded[2 * X86_INSTRUCTION_MAX + 2];
	if (size < sizeof(padded))
		bytes = memcpy(memset(padded, 0, sizeof(padded)), bytes, size);
	*ret = (struct x86_instruction){ .source = -1 };
	struct encoding encoding = { 0 };
	unsigned at = read_opcode(bytes, &encoding);
	char form = encoding.form;
	if (form == 'X' || form == 'P' || form == 'R')
		return false;
	if ((form >= 'A' && form <= 'Z') || form == 'f' || form == 'g') {
		ret->modrm_at = at;
		at = read_operand(bytes, at, &encoding);
	}
	encoding.immediate_at = at;
	encoding.immediate_size = immediate_size(&encoding);
	ret->length = at + encoding.immediate_size;
	if (ret->length > size || ret->length > X86_INSTRUCTION_MAX)
		return false;
	classify(bytes, &encoding, address, ret);
	return true;
}
