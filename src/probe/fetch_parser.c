#include "probe/fetch_parser.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/nearest_name.h"
#include "kernel/attach/registers.h"

#define IDENTIFIER "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum { ELEMENTS_MAX = 64, STACK_WORDS_MAX = 2048 };

/*
 * Returns the fetch of a register that the user has named. The user expects it to hold what it does
 * in a real call. In a clone or an inlined copy it may not, so it is unreadable there.
 */
static struct fetch fetch_typed_register(const struct fetch_place *place, int offset)
{
	return place->probe->is_copy && !place->is_return ? fetch_unreadable(place) :
							    fetch_register(offset);
}

static struct error *refuse_vector(void)
{
	return error_new(
		"the kernel's probes cannot read a floating-point register; only patched code can");
}

/* The part of a fetch that has been parsed so far. */
struct term {
	struct fetch fetch;
	bool is_in_memory; /* `fetch` yields the term's address, to be read with `access` */
	enum access access;
	bool is_name;		     /* the term is $comm, the task's name */
	const struct c_types *types; /* NULL unless the term's C type is known */
	struct c_member member;
	struct substring last_name;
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

static struct substring take_word(struct parser *parser, const char *letters)
{
	struct substring word = { parser->at, strspn(parser->at, letters) };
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

/* If the term is in memory, adds a deref of `size` bytes, so that its fetch yields the value. */
static struct error *load(struct term *term, unsigned size)
{
	struct fetch *fetch = &term->fetch;
	if (term->is_in_memory && (fetch->deref_count == DEREFS_MAX || fetch->finish))
		return error_usage("it follows too many pointers");
	if (term->is_in_memory) {
		fetch->derefs[fetch->deref_count++] =
			(struct deref){ fetch->addend, size, term->access };
		fetch->addend = 0;
	}
	term->is_in_memory = false;
	return term->is_name ? error_usage("$comm can only be a string") : NULL;
}

static struct error *parse_term(struct parser *parser, struct term *term, int depth);

/* Parses "+OFFSET(FETCH)", "-OFFSET(FETCH)" or "+uOFFSET(FETCH)". */
static struct error *parse_dereference(struct parser *parser, struct term *term, int depth)
{
	bool is_negative = *parser->at++ == '-', is_users = accept(parser, "u");
	int64_t offset;
	struct error *err = depth == DEREFS_MAX ? error_usage("it follows too many pointers") :
						  take_number(parser, &offset);
	if (!err && !accept(parser, "("))
		err = error_usage("expected '(' at '%s'", parser->at);
	if (err || (err = parse_term(parser, term, depth + 1)) || (err = load(term, 8)))
		return err;
	*term = (struct term){ term->fetch, true,
			       .access = is_users ? ACCESS_USER :
						    fetch_place_access(parser->place) };
	return accept(parser, ")") ?
		       add_offset(term, is_negative ? -(uint64_t)offset : (uint64_t)offset) :
		       error_usage("')' is missing");
}

/* Parses what follows an @: an address, "+OFFSET" in the file, or a symbol with an offset. */
static struct error *parse_address(struct parser *parser, struct term *term)
{
	const struct elf_object *object = parser->place->probe->object;
	term->is_in_memory = true;
	struct error *err = NULL;
	int64_t number = 0;
	uint64_t address;
	if (isdigit((unsigned char)*parser->at))
		return take_number(parser, &term->fetch.index);
	if (accept(parser, "+")) {
		if ((err = take_number(parser, &number)) || !object ||
		    !object_address_of(object, number, &address))
			return err ? err :
				     error_usage("@+OFFSET must be in a loaded segment of the "
						 "probed file");
	} else {
		struct substring word = take_word(parser, IDENTIFIER ".");
		scoped_free char *name = xstrndup(word.text, word.length);
		const struct symbol *symbol = symbol_table_find(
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

	// Names of members may follow, if the parameter that is passed there has a known type.
	const struct parameter *parameter = probe_find_parameter(place->probe, number - 1);
	if (parameter && *parser->at && strchr("-.", *parser->at)) {
		term->types = place->probe->prototype.types;
		term->member.type = parameter->type;
	}
	return NULL;
}

/* Parses what follows a $. */
static struct error *parse_variable(struct parser *parser, struct term *term)
{
	const struct prototype *prototype = &parser->place->probe->prototype;
	if (accept(parser, "arg"))
		return parse_argument(parser, term);
	if (accept(parser, "retval")) {
		term->fetch = fetch_result(false);
		term->types = prototype->result == RESULT_TYPED && *parser->at == '-' ?
				      prototype->types :
				      NULL;
		term->member.type = prototype->result_type;
		return parser->place->is_return ? NULL :
						  error_usage("only a return probe has $retval");
	}
	if (accept(parser, "comm") || accept(parser, "COMM")) {
		term->fetch = (struct fetch){ .finish = probe_finish_task_name };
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
		     error_usage("the N of $stackN is at most %d", STACK_WORDS_MAX) :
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
	struct nearest_name nearest = { .typed = name };
	for (const struct parameter *at = prototype->parameters;
	     at < prototype->parameters + prototype->count; at++) {
		if (at->name && strcmp(at->name, name) == 0) {
			term->types = prototype->types;
			term->member.type = at->type;
			if (at->dwarf_register >= FIRST_VECTOR_REGISTER &&
			    !parser->place->probe->reads_vectors)
				return refuse_vector();
			return fetch_parameter(parser->place, at, &term->fetch) ?
				       NULL :
				       error_new("'%s' is gone by the time the function returns",
						 name);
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
			return error_new(
				"the type before '%.*s' is not known; write +OFFSET(FETCH)",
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
	*term = (struct term){ .access = fetch_place_access(parser->place) };
	if (*parser->at == '+' || *parser->at == '-')
		return parse_dereference(parser, term, depth);
	if (accept(parser, "@"))
		return parse_address(parser, term);
	if (accept(parser, "\\"))
		return take_number(parser, &term->fetch.index);
	if (accept(parser, "%")) {
		struct substring name = take_word(parser, IDENTIFIER);
		int vector = vector_register_find(name);
		term->fetch = fetch_typed_register(
			parser->place,
			vector < 0 ? register_find(name) : fetch_vector(vector).derefs->offset);
		if (vector >= 0)
			return parser->place->probe->reads_vectors ? NULL : refuse_vector();
		return register_find(name) < 0 ? error_usage("'%%%.*s' is not a register",
							     (int)name.length, name.text) :
						 NULL;
	}
	struct error *err = accept(parser, "$") ? parse_variable(parser, term) :
						  parse_parameter(parser, term);
	return err ? err : parse_members(parser, term);
}

/* Parses the "WIDTH@OFFSET/SIZE" of a bit field's type. */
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
	long bits = letter && strchr("usxf", letter) && isdigit((unsigned char)parser->at[1]) ?
			    strtol(parser->at + 1, &end, 10) :
			    0;
	if (accept(parser, "symbol")) {
		field->type = (struct field_type)TYPE_POINTER;
	} else if (accept(parser, "char")) {
		field->type = (struct field_type)TYPE_U8;
	} else if (bits >= (letter == 'f' ? 32 : 8) && bits <= 64 && powerof2(bits)) {
		field->type = (struct field_type){ SHAPE_NUMBER,
						   letter == 'x' ? STYLE_HEX :
						   letter == 'f' ? STYLE_FLOAT :
								   STYLE_DECIMAL,
						   bits / 8, letter == 's' || letter == 'f' };
		parser->at = end;
	} else {
		return error_usage("'%s' is not a type; use u8 to u64, s8 to s64, x8 to x64, f32, "
				   "f64, char, string or symbol",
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

/* Turns the whole term into a field's fetch. `size` is the size of an array, or 0. */
static struct error *make_field_fetch(const struct fetch_place *place, struct term *term,
				      struct field_type type, uint32_t size,
				      struct field_fetch *ret)
{
	if (term->is_name && type.shape == SHAPE_STRING) {
		*ret = (struct field_fetch){ term->fetch, STORE_FIXED_BYTES, ACCESS_KERNEL,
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
		term->fetch.finish = probe_finish_bits;
		memcpy(term->fetch.finish_args,
		       (int32_t[]){ MIN(term->member.bit_size, 64 - term->member.bit_offset),
				    term->member.bit_offset, type.is_signed },
		       3 * sizeof(int32_t));
	}
	*ret = field_fetch_of_value(place, term->fetch, type);
	if (size)
		*ret = (struct field_fetch){ term->fetch, STORE_FIXED_BYTES, term->access,
					     MIN(size, STRING_MAX), .may_fail = true };
	return err;
}

struct error *fetch_parse(const struct fetch_place *place, const char *text, struct field *field,
			  struct field_fetch *ret)
{
	struct parser parser = { place, text };
	*field = (struct field){ .type = { SHAPE_NUMBER, STYLE_HEX, 8, false } };
	if (strchr(text, '=')) {
		struct substring name = take_word(&parser, IDENTIFIER);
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
		err = error_new("it is not an integer, a pointer or a string; name a member, or "
				"give a type");
	}
	if (!err && field->type.style == STYLE_FLOAT && term.fetch.origin == FROM_RESULT &&
	    !term.is_in_memory && !term.fetch.deref_count) {
		term.fetch = fetch_result(true);
		err = place->probe->reads_vectors ? NULL : refuse_vector();
	}
	// A member that points to a string must be loaded to get the string's address.
	if (!err && term.types && field->type.shape == SHAPE_STRING &&
	    term.types->is_pointer(term.types, term.member.type))
		err = load(&term, 8);
	if (!err && *parser.at)
		err = error_usage("'%s' is left over", parser.at);
	return err ? err : make_field_fetch(place, &term, field->type, size, ret);
}
