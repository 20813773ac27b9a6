#include "probe/fetch_syntax.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/nearest_name.h"
#include "kernel/attach/registers.h"
#include "probe/saved_call.h"

#define IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { ELEMENTS_MAX = 64, STACK_WORDS_MAX = 2048 };

static enum access access_of(const struct fetch_place *place)
{
	return place->probe->object ? ACCESS_USER : ACCESS_EITHER;
}

struct fetch fetch_register(int offset)
{
	return (struct fetch){ FROM_BASE, .hops = { { offset, 8, ACCESS_DIRECT } },
			       .hop_count = 1 };
}

struct fetch fetch_kept(size_t offset)
{
	return (struct fetch){
		FROM_FRAME, FRAME_STATE, { { offset, 8, ACCESS_DIRECT } }, .hop_count = 1
	};
}

int register_find(struct word name)
{
	for (size_t i = 0; i < COUNT_OF(named_registers); i++)
		for (const char *at = named_registers[i].names; *at;
		     at += strcspn(at, " "), at += *at == ' ')
			if (strcspn(at, " ") == name.length &&
			    strncmp(at, name.text, name.length) == 0)
				return named_registers[i].offset;
	return -1;
}

static const int *registers_of(const struct probe *probe)
{
	return probe_is_of_go(probe) ? go_argument_registers : argument_registers;
}

/* Reading the word at address 0 always fails, so the value is shown as unreadable. */
static struct fetch fetch_nothing(const struct fetch_place *place)
{
	return (struct fetch){ FROM_CONSTANT, .hops = { { 0, 8, access_of(place) } },
			       .hop_count = 1 };
}

static struct fetch fetch_copied_parameter(const struct fetch_place *place,
					   const struct parameter *parameter)
{
	if (parameter->form == PARAMETER_GONE || (place->is_return && !parameter->argument))
		return fetch_nothing(place);
	if (place->is_return)
		return fetch_kept(offsetof(struct call_frame, arguments[parameter->argument - 1]));
	if (parameter->form == PARAMETER_CONSTANT)
		return (struct fetch){ .index = parameter->offset };
	if (parameter->form == PARAMETER_ADDRESS)
		return fetch_in_object(place, parameter->offset);
	struct fetch fetch = fetch_register(named_registers[parameter->dwarf_register].offset);
	if (parameter->form == PARAMETER_IN_MEMORY)
		fetch.hops[fetch.hop_count++] =
			(struct hop){ (int32_t)parameter->offset, 8, ACCESS_USER };
	else
		fetch.addend = (int32_t)parameter->offset;
	return fetch;
}

/* The parameter that a call passes as its nth word, counted from 0, or NULL. */
static const struct parameter *find_parameter(const struct probe *probe, unsigned nth)
{
	const struct prototype *prototype = &probe->prototype;
	for (const struct parameter *at = prototype->parameters;
	     nth < ARGUMENT_REGISTERS && at < prototype->parameters + prototype->count; at++)
		if (probe->is_copy ? at->argument == nth + 1 :
				     at->dwarf_register == registers_of(probe)[nth])
			return at;
	return NULL;
}

bool fetch_parameter(const struct fetch_place *place, const struct parameter *parameter,
		     struct fetch *ret)
{
	if (place->probe->is_copy) {
		*ret = fetch_copied_parameter(place, parameter);
		return true;
	}
	for (int i = 0; place->is_return && i < ARGUMENT_REGISTERS; i++) {
		*ret = fetch_kept(offsetof(struct call_frame, arguments[i]));
		if (registers_of(place->probe)[i] == parameter->dwarf_register)
			return true;
	}
	*ret = fetch_register(parameter->dwarf_register < 0 ?
				      REGISTER_SP :
				      named_registers[parameter->dwarf_register].offset);
	if (parameter->dwarf_register < 0)
		ret->hops[ret->hop_count++] =
			(struct hop){ parameter->stack_offset -
					      (place->is_return ? RETURN_ADDRESS_SIZE : 0),
				      8, access_of(place) };
	return !place->is_return;
}

struct fetch fetch_argument(const struct fetch_place *place, unsigned nth)
{
	if (place->probe->is_copy) {
		const struct parameter *own = find_parameter(place->probe, nth);
		return own ? fetch_copied_parameter(place, own) : fetch_nothing(place);
	}
	struct parameter parameter = parameter_place(nth);
	if (nth < ARGUMENT_REGISTERS)
		parameter.dwarf_register = registers_of(place->probe)[nth];
	struct fetch fetch;
	fetch_parameter(place, &parameter, &fetch);
	return fetch;
}

struct fetch fetch_in_object(const struct fetch_place *place, uint64_t address)
{
	const struct probe *probe = place->probe;
	struct fetch fetch = place->is_return ? fetch_kept(offsetof(struct call_frame, function)) :
						fetch_register(REGISTER_IP);
	fetch.addend =
		(int32_t)(address - (place->is_return ? probe->address : probe->probe_address));
	return fetch;
}

struct field_fetch field_fetch_of_value(const struct fetch_place *place, struct fetch fetch,
					struct field_type type)
{
	struct field_fetch field_fetch = { fetch,
					   type.shape == SHAPE_STRING ? HOLD_STRING : HOLD_NUMBER,
					   .may_fail = type.shape == SHAPE_STRING };
	for (unsigned i = 0; i < fetch.hop_count; i++)
		field_fetch.may_fail |= fetch.hops[i].access != ACCESS_DIRECT;
	field_fetch.access = field_fetch.may_fail ? access_of(place) : ACCESS_DIRECT;
	for (size_t i = 0; fetch.origin == FROM_RESULT && i < place->probe->exit_points.count; i++)
		field_fetch.may_fail |= place->probe->exit_points.items[i].is_jump;
	return field_fetch;
}

void probe_finish_name(struct generator *gen, const struct fetch *fetch UNUSED, label failed UNUSED)
{
	emit_fetch(gen, &gen->environment->contexts[CONTEXT_PROCNAME].fetch, 0);
}

/* The user expects a register to hold what it does in a real call, and in a copy it may not. */
static struct fetch fetch_typed_register(const struct fetch_place *place, int offset)
{
	return place->probe->is_copy && !place->is_return ? fetch_nothing(place) :
							    fetch_register(offset);
}

/* What has been parsed so far. */
struct term {
	struct fetch fetch;
	bool is_in_memory; /* the fetch gives its address, to be read with this access */
	enum access access;
	bool is_name;		     /* of the task */
	const struct c_types *types; /* if it has a type */
	struct c_member member;
	struct word last_name;
};

struct parser {
	const struct fetch_place *place;
	const char *at;
};

static bool accept(struct parser *parser, const char *text)
{
	bool has = text_has_prefix(parser->at, text);
	parser->at += has ? strlen(text) : 0;
	return has;
}

static struct word take_word(struct parser *parser, const char *letters)
{
	struct word word = { parser->at, strspn(parser->at, letters) };
	parser->at += word.length;
	return word;
}

static struct error *take_number(struct parser *parser, int64_t *ret)
{
	char *end;
	errno = 0;
	*ret = (int64_t)strtoull(parser->at, &end, 0);
	if (!isdigit((unsigned char)parser->at[*parser->at == '-' || *parser->at == '+']) || errno)
		return error_usage("expected a number at '%s'", parser->at);
	parser->at = end;
	return NULL;
}

static struct error *add_offset(struct term *term, int64_t offset)
{
	if (offset != (int32_t)offset ||
	    __builtin_add_overflow(term->fetch.addend, offset, &term->fetch.addend))
		return error_usage("an offset is too large");
	return NULL;
}

/* Makes a term that is in memory the value there. */
static struct error *load(struct term *term, unsigned size)
{
	struct fetch *fetch = &term->fetch;
	if (term->is_in_memory && (fetch->hop_count == HOPS_MAX || fetch->finish))
		return error_usage("it follows too many pointers");
	if (term->is_in_memory) {
		fetch->hops[fetch->hop_count++] = (struct hop){ fetch->addend, size, term->access };
		fetch->addend = 0;
	}
	term->is_in_memory = false;
	return term->is_name ? error_usage("$comm can only be a string") : NULL;
}

static struct error *parse_term(struct parser *parser, struct term *term, int depth);

static struct error *parse_dereference(struct parser *parser, struct term *term, int depth)
{
	bool is_negative = *parser->at++ == '-', is_users = accept(parser, "u");
	int64_t offset;
	struct error *err = depth == HOPS_MAX ? error_usage("it follows too many pointers") :
						take_number(parser, &offset);
	if (!err && !accept(parser, "("))
		err = error_usage("expected '(' at '%s'", parser->at);
	if (err || (err = parse_term(parser, term, depth + 1)) || (err = load(term, 8)))
		return err;
	*term = (struct term){ term->fetch, true,
			       .access = is_users ? ACCESS_USER : access_of(parser->place) };
	return accept(parser, ")") ?
		       add_offset(term, is_negative ? -(uint64_t)offset : (uint64_t)offset) :
		       error_usage("')' is missing");
}

static struct error *parse_address(struct parser *parser, struct term *term)
{
	const struct object *object = parser->place->probe->object;
	term->is_in_memory = true;
	struct error *err = NULL;
	int64_t number = 0;
	uint64_t address;
	if (isdigit((unsigned char)*parser->at))
		return take_number(parser, &term->fetch.index);
	if (accept(parser, "+")) {
		if ((err = take_number(parser, &number)) || !object ||
		    !object_address_of(object, number, &address))
			return err ? err : error_usage("@+OFFSET must be in what a file loads");
	} else {
		struct word word = take_word(parser, IDENTIFIER ".");
		scoped_free char *name = xstrndup(word.text, word.length);
		const struct symbol *symbol = symbol_table_named(
			object ? &object->symbols : &parser->place->catalog->kallsyms, name);
		if (!symbol)
			return error_usage("there is no symbol '%s'", name);
		number = 0;
		if ((*parser->at == '+' || *parser->at == '-') &&
		    (err = take_number(parser, &number)))
			return err;
		address = symbol->address + number;
	}
	term->fetch = object ? fetch_in_object(parser->place, address) :
			       (struct fetch){ .index = (int64_t)address };
	return NULL;
}

static struct error *parse_argument(struct parser *parser, struct term *term)
{
	const struct fetch_place *place = parser->place;
	int64_t number;
	struct error *err = take_number(parser, &number);
	int64_t most = place->arguments ? (int64_t)place->arguments->type.field_count :
					  ARGUMENTS_MAX;
	if (err || number < 1 || number > most)
		return err ? err : error_usage("the arguments are $arg1 to $arg%" PRId64, most);
	term->fetch = place->arguments ? place->arguments->field_fetches[number - 1].fetch :
					 fetch_argument(place, number - 1);

	// Members can follow, if the parameter that is there has a type.
	const struct parameter *parameter = find_parameter(place->probe, number - 1);
	if (parameter && *parser->at && strchr("-.", *parser->at)) {
		term->types = place->probe->prototype.types;
		term->member.type = parameter->type;
	}
	return NULL;
}

static struct error *parse_variable(struct parser *parser, struct term *term)
{
	const struct prototype *prototype = &parser->place->probe->prototype;
	if (accept(parser, "arg"))
		return parse_argument(parser, term);
	if (accept(parser, "retval")) {
		term->fetch = (struct fetch){ FROM_RESULT, .index = REGISTER_RETURN };
		term->types = prototype->result == RESULT_TYPED && *parser->at == '-' ?
				      prototype->types :
				      NULL;
		term->member.type = prototype->result_type;
		return parser->place->is_return ? NULL :
						  error_usage("only a return probe has $retval");
	}
	if (accept(parser, "comm") || accept(parser, "COMM")) {
		term->fetch = (struct fetch){ .finish = probe_finish_name };
		term->is_name = true;
		return NULL;
	}
	if (!accept(parser, "stack"))
		return error_usage("use $argN, $retval, $stack, $stackN or $comm");
	term->fetch = fetch_typed_register(parser->place, REGISTER_SP);
	int64_t number = 0;
	term->is_in_memory = isdigit((unsigned char)*parser->at);
	struct error *err = term->is_in_memory ? take_number(parser, &number) : NULL;
	return err ? err :
	       number < 0 || number > STACK_WORDS_MAX ?
		     error_usage("$stackN reaches to %d", STACK_WORDS_MAX) :
		     add_offset(term, 8 * number);
}

static struct error *parse_parameter(struct parser *parser, struct term *term)
{
	const struct prototype *prototype = &parser->place->probe->prototype;
	term->last_name = take_word(parser, IDENTIFIER);
	scoped_free char *name = xstrndup(term->last_name.text, term->last_name.length);
	if (!*name)
		return error_usage("expected %%REGISTER, $argN, +OFFSET(FETCH), @SYMBOL or a "
				   "parameter at '%s'",
				   parser->at);
	struct nearest nearest = { .typed = name };
	for (const struct parameter *at = prototype->parameters;
	     at < prototype->parameters + prototype->count; at++) {
		if (at->name && strcmp(at->name, name) == 0) {
			term->types = prototype->types;
			term->member.type = at->type;
			return fetch_parameter(parser->place, at, &term->fetch) ?
				       NULL :
				       error_new("'%s' is gone by the return", name);
		}
		nearest_consider(&nearest, at->name ? at->name : "");
	}
	if (!prototype->types)
		return error_new("no debug information describes its parameters; install that, or "
				 "write +OFFSET($argN)");
	return nearest_advise(&nearest,
			      error_new("it has no parameter '%s' that can be read", name),
			      "'weft events --fields' lists them");
}

static struct error *parse_members(struct parser *parser, struct term *term)
{
	while (accept(parser, "->") || accept(parser, ".")) {
		term->last_name = take_word(parser, IDENTIFIER);
		if (!term->last_name.length)
			return error_usage("a member's name is missing");
		if (!term->types)
			return error_new("the type before '%.*s' is not known; write "
					 "+OFFSET(FETCH)",
					 (int)term->last_name.length, term->last_name.text);
		bool is_pointer = term->types->is_pointer(term->types, term->member.type);
		struct error *err = is_pointer ? load(term, 8) :
				    term->is_in_memory ?
						 NULL :
						 error_new("members of a structure that is passed "
							   "by value cannot be read");
		if (err)
			return err;
		if (!term->types->find_member(term->types, term->member.type, term->last_name,
					      &term->member))
			return error_new("there is no member '%.*s'", (int)term->last_name.length,
					 term->last_name.text);
		term->is_in_memory = true;
		if ((err = add_offset(term, term->member.offset)))
			return err;
	}
	return NULL;
}

static struct error *parse_term(struct parser *parser, struct term *term, int depth)
{
	*term = (struct term){ .access = access_of(parser->place) };
	if (*parser->at == '+' || *parser->at == '-')
		return parse_dereference(parser, term, depth);
	if (accept(parser, "@"))
		return parse_address(parser, term);
	if (accept(parser, "\\"))
		return take_number(parser, &term->fetch.index);
	if (accept(parser, "%")) {
		struct word name = take_word(parser, IDENTIFIER);
		term->fetch = fetch_typed_register(parser->place, register_find(name));
		return register_find(name) < 0 ? error_usage("'%%%.*s' is not a register",
							     (int)name.length, name.text) :
						 NULL;
	}
	struct error *err = accept(parser, "$") ? parse_variable(parser, term) :
						  parse_parameter(parser, term);
	return err ? err : parse_members(parser, term);
}

/* details: how many bits, from which one, and whether they are signed. */
static void finish_bits(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	asm_op(&gen->code, BPF_LSH, R0, 64 - fetch->details[0] - fetch->details[1]);
	asm_op(&gen->code, fetch->details[2] ? BPF_ARSH : BPF_RSH, R0, 64 - fetch->details[0]);
}

static struct error *parse_bits(struct parser *parser, struct term *term, struct field *field)
{
	int64_t parts[3] = { 0 };
	struct error *err = NULL;
	for (int i = 0; i < 3 && !err; i++)
		err = i && !accept(parser, i == 1 ? "@" : "/") ?
			      error_usage("write bWIDTH@OFFSET/SIZE") :
			      take_number(parser, &parts[i]);
	if (err || parts[2] < 8 || parts[2] > 64 || !powerof2(parts[2]) || parts[0] < 1 ||
	    parts[1] < 0 || parts[0] > parts[2] - parts[1])
		return err ? err : error_usage("the bits must lie within 8, 16, 32 or 64");
	field->type = (struct field_type)TYPE_INTEGER(parts[2] / 8, false);
	term->member = (struct c_member){ .bit_size = parts[0], .bit_offset = parts[1] };
	return NULL;
}

static struct error *parse_type(struct parser *parser, struct term *term, struct field *field,
				int64_t *count)
{
	bool is_users = accept(parser, "ustring");
	term->access = is_users ? ACCESS_USER : term->access;
	if (is_users || accept(parser, "string")) {
		field->type = (struct field_type)TYPE_STRING;
		return NULL;
	}
	if (accept(parser, "b"))
		return parse_bits(parser, term, field);

	char letter = *parser->at;
	char *end = NULL;
	long bits = letter && strchr("usx", letter) && isdigit((unsigned char)parser->at[1]) ?
			    strtol(parser->at + 1, &end, 10) :
			    0;
	if (accept(parser, "symbol")) {
		field->type = (struct field_type)TYPE_POINTER;
	} else if (accept(parser, "char")) {
		field->type = (struct field_type)TYPE_U8;
	} else if (bits >= 8 && bits <= 64 && powerof2(bits)) {
		field->type = (struct field_type){ SHAPE_NUMBER,
						   letter == 'x' ? STYLE_HEX : STYLE_DECIMAL,
						   bits / 8, letter == 's' };
		parser->at = end;
	} else {
		return error_usage("'%s' is not a type; use u8 to u64, s8 to s64, x8 to x64, char, "
				   "string or symbol",
				   parser->at);
	}
	if (!accept(parser, "["))
		return NULL;
	struct error *err = take_number(parser, count);
	if (err || *count < 1 || *count > ELEMENTS_MAX || !accept(parser, "]") ||
	    !term->is_in_memory)
		return err ? err :
			     error_usage("an array has 1 to %d elements, and is in memory, as in "
					 "+0($arg1):u8[4]",
					 ELEMENTS_MAX);
	field->type.shape = letter == 'c' ? SHAPE_STRING : SHAPE_ARRAY;
	return NULL;
}

/* size is that of an array, or 0. */
static struct error *conclude(const struct fetch_place *place, struct term *term,
			      struct field_type type, uint32_t size, struct field_fetch *ret)
{
	if (term->is_name && type.shape == SHAPE_STRING) {
		*ret = (struct field_fetch){ term->fetch, HOLD_FIXED, ACCESS_KERNEL,
					     .size = NAME_SIZE };
		return NULL;
	}
	unsigned bits = term->member.bit_size ? term->member.bit_offset + term->member.bit_size :
						8 * type.size,
		 width = 8;
	while (width < bits)
		width *= 2;
	struct error *err = type.shape == SHAPE_NUMBER ? load(term, MIN(width / 8, 8)) : NULL;
	if (term->member.bit_size) {
		term->fetch.finish = finish_bits;
		memcpy(term->fetch.details,
		       (int32_t[]){ MIN(term->member.bit_size, 64 - term->member.bit_offset),
				    term->member.bit_offset, type.is_signed },
		       3 * sizeof(int32_t));
	}
	*ret = field_fetch_of_value(place, term->fetch, type);
	if (size)
		*ret = (struct field_fetch){ term->fetch, HOLD_FIXED, term->access,
					     MIN(size, STRING_MAX), .may_fail = true };
	return err;
}

struct error *fetch_parse(const struct fetch_place *place, const char *text, struct field *field,
			  struct field_fetch *ret)
{
	struct parser parser = { place, text };
	*field = (struct field){ .type = { SHAPE_NUMBER, STYLE_HEX, 8, false } };
	if (strchr(text, '=')) {
		struct word name = take_word(&parser, IDENTIFIER);
		if (!name.length || isdigit((unsigned char)*text) || name.length > EVENT_NAME_MAX ||
		    !accept(&parser, "="))
			return error_usage("a field's name has only letters, digits and _");
		field->name = xstrndup(name.text, name.length);
	}
	struct term term;
	struct error *err = parse_term(&parser, &term, 0);
	if (err)
		return err;
	if (!field->name && term.last_name.length)
		field->name = xstrndup(term.last_name.text, term.last_name.length);

	uint32_t size = 0;
	int64_t count = 0;
	bool has_type = accept(&parser, ":");
	if (has_type) {
		err = parse_type(&parser, &term, field, &count);
		size = count * field->type.size;
	} else if (term.is_name) {
		field->type = (struct field_type)TYPE_STRING;
	} else if (term.types &&
		   !term.types->describe(term.types, term.member.type, field, &size)) {
		err = error_new("it is no integer, pointer or string; name a member, or give a "
				"type");
	}
	// A member that points to a string is not where the string is.
	if (!err && term.types && field->type.shape == SHAPE_STRING &&
	    term.types->is_pointer(term.types, term.member.type))
		err = load(&term, 8);
	if (!err && *parser.at)
		err = error_usage("'%s' is left over", parser.at);
	return err ? err : conclude(place, &term, field->type, size, ret);
}

/* With so many of its hops. */
static bool print_value(struct text *out, const struct probe *probe, const struct fetch *fetch,
			unsigned hops, int64_t offset, bool is_in_memory)
{
	const struct hop *last = hops ? &fetch->hops[hops - 1] : NULL;
	bool is_direct = last && last->access == ACCESS_DIRECT;
	bool is_own_address = is_direct &&
			      (fetch->origin == FROM_BASE ?
				       last->offset == REGISTER_IP :
				       last->offset == offsetof(struct call_frame, function));
	uint64_t place;
	if (is_in_memory && !last && fetch->origin == FROM_CONSTANT) {
		text_printf(out, "@0x%" PRIx64, (uint64_t)fetch->index + offset);
	} else if (is_in_memory && is_own_address && probe->object &&
		   object_offset_of(probe->object,
				    (fetch->origin == FROM_BASE ? probe->probe_address :
								  probe->address) +
					    offset,
				    0, &place)) {
		text_printf(out, "@+0x%" PRIx64, place);
	} else if (is_in_memory) {
		text_printf(out, "%+" PRId64 "(", offset);
		bool is_sayable = print_value(out, probe, fetch, hops, 0, false);
		text_putc(out, ')');
		return is_sayable;
	} else if (last && !is_direct) {
		return print_value(out, probe, fetch, hops - 1, last->offset, true);
	} else if (!last) {
		text_printf(out, fetch->origin == FROM_RESULT ? "$retval" : "\\%" PRId64,
			    fetch->index);
	} else if (fetch->origin == FROM_FRAME) {
		text_printf(out, "$arg%zu",
			    (last->offset - offsetof(struct call_frame, arguments)) / 8 + 1);
		return !is_own_address;
	}
	for (size_t i = 0; is_direct && !is_in_memory && i < COUNT_OF(named_registers); i++)
		if (named_registers[i].offset == last->offset)
			text_printf(out, "%%%.*s", (int)strcspn(named_registers[i].names, " "),
				    named_registers[i].names);
	return true;
}

bool fetch_print(struct text *out, const struct probe *probe, const struct field *field,
		 const struct field_fetch *field_fetch)
{
	const struct fetch *fetch = &field_fetch->fetch;
	struct field_type type = field->type;
	if (fetch->finish == probe_finish_name) {
		text_puts(out, "$comm");
		return true;
	}
	bool is_sayable = print_value(out, probe, fetch, fetch->hop_count, fetch->addend,
				      field_fetch->storage != HOLD_NUMBER);
	if (fetch->finish == finish_bits)
		text_printf(out, ":b%d@%d/%d", fetch->details[0], fetch->details[1],
			    8 * fetch->hops[fetch->hop_count - !!fetch->hop_count].size);
	else if (type.shape == SHAPE_STRING)
		text_puts(out, ":string");
	else
		text_printf(out, ":%c%d",
			    type.style == STYLE_HEX || type.style == STYLE_POINTER ? 'x' :
			    type.is_signed					   ? 's' :
										     'u',
			    8 * type.size);
	if (type.shape == SHAPE_ARRAY)
		text_printf(out, "[%u]", field_fetch->size / type.size);
	is_sayable &= field_fetch->storage != HOLD_NUMBER || !fetch->addend;
	return is_sayable && (!fetch->finish || fetch->finish == finish_bits);
}
