#include "ctf/read/tsdl/tsdl_parser.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "ctf/common/format.h"
#include "ctf/read/tsdl/tsdl_lexer.h"

enum {
	DEPTH_MAX = 128,
	NAMED_TYPES_MAX = 1 << 14,
	MEMBERS_MAX = 1 << 14,
	ALIGN_MAX = 1 << 15,
	NUMBER_BITS_MAX = 1 << 16,
	EXPONENT_BITS_MAX = 30,
};

/* In CTF 1.8, it is a field's name that gives the field a role. */
static const char *const role_names[ROLE_COUNT] = {
	[ROLE_MAGIC] = "magic",
	[ROLE_STREAM_ID] = "stream_id",
	[ROLE_INSTANCE_ID] = "stream_instance_id",
	[ROLE_BEGIN] = "timestamp_begin",
	[ROLE_END] = "timestamp_end",
	[ROLE_CONTENT_SIZE] = "content_size",
	[ROLE_PACKET_SIZE] = "packet_size",
	[ROLE_SEQUENCE] = "packet_seq_num",
	[ROLE_DISCARDED] = "events_discarded",
	[ROLE_ID] = "id",
	[ROLE_TIME] = "timestamp",
};

/* How an absolute path to a field begins. */
static const char *const scope_prefixes[CTF_SCOPE_COUNT] = {
	[CTF_PACKET_HEADER] = "trace.packet.header.",
	[CTF_PACKET_CONTEXT] = "stream.packet.context.",
	[CTF_EVENT_HEADER] = "stream.event.header.",
	[CTF_STREAM_CONTEXT] = "stream.event.context.",
	[CTF_EVENT_CONTEXT] = "event.context.",
	[CTF_PAYLOAD] = "event.fields.",
};

struct parser {
	struct lexer lexer;
	struct trace_class *owner;
	struct tsdl_document *document;
	unsigned depth;
};

/*
 * What a declaration begins with: a type that is spelled out, or else the name of one. The name is
 * looked up later, because stars in front of the declared name belong to it.
 */
struct specifier {
	const struct field_class *type;
	const char *name;
};

static struct specifier parse_specifier(struct parser *parser);
static const struct field_class *parse_type(struct parser *parser);
static bool parse_definition(struct parser *parser);

const struct tsdl_entry *tsdl_find(const struct tsdl_entries *entries, const char *key)
{
	for (size_t i = entries->count; i-- > 0;)
		if (strcmp(entries->items[i].key, key) == 0)
			return &entries->items[i];
	return NULL;
}

uint64_t tsdl_number(const struct tsdl_entries *entries, const char *key, uint64_t otherwise)
{
	const struct tsdl_entry *entry = tsdl_find(entries, key);
	return entry && !entry->text && !entry->type ? entry->number : otherwise;
}

const char *tsdl_text(const struct tsdl_entries *entries, const char *key)
{
	const struct tsdl_entry *entry = tsdl_find(entries, key);
	return entry && entry->text ? entry->text : "";
}

const struct field_class *tsdl_type(const struct tsdl_entries *entries, const char *key)
{
	const struct tsdl_entry *entry = tsdl_find(entries, key);
	return entry ? entry->type : NULL;
}

enum byte_order tsdl_byte_order(const struct tsdl_entries *entries)
{
	const char *order = tsdl_text(entries, "byte_order");
	if (strcmp(order, "be") == 0 || strcmp(order, "network") == 0)
		return ORDER_BIG;
	return strcmp(order, "le") == 0 ? ORDER_LITTLE : ORDER_NATIVE;
}

static void *keep_allocation(struct parser *parser, void *memory)
{
	return trace_class_keep(parser->owner, memory);
}

static struct field_class *type_create(struct parser *parser, enum field_class_kind kind)
{
	struct field_class *type = keep_allocation(parser, xcalloc(1, sizeof(*type)));
	type->kind = kind;
	type->align = kind == FIELD_CLASS_STRING ? 8 : 1;
	return type;
}

static struct field_class *type_copy(struct parser *parser, const struct field_class *type)
{
	return memcpy(type_create(parser, type->kind), type, sizeof(*type));
}

/* Aliases can nest types without nesting text, so the depth is checked here too. */
static void type_contain(struct parser *parser, struct field_class *outer,
			 const struct field_class *inner)
{
	outer->depth = MAX(outer->depth, inner->depth + 1);
	if (outer->kind != FIELD_CLASS_VARIANT)
		outer->align = MAX(outer->align, inner->align);
	if (outer->depth > DEPTH_MAX)
		lexer_fail(&parser->lexer, "types nest more than %d deep", DEPTH_MAX);
}

static char *take_text(struct parser *parser, bool or_string)
{
	struct lexer *lexer = &parser->lexer;
	if (lexer->kind != TOKEN_WORD && !(or_string && lexer->kind == TOKEN_STRING))
		lexer_fail(lexer, "expected a name");
	char *text = keep_allocation(parser, xstrdup(text_string(&lexer->text)));
	lexer_next(lexer);
	return text;
}

/* Reads a name, or several that are joined by dots or arrows. */
static const char *take_path(struct parser *parser)
{
	const char *first = take_text(parser, false);
	if (!lexer_at(&parser->lexer, ".") && !lexer_at(&parser->lexer, "->"))
		return first;
	scoped_text struct text path = { 0 };
	text_puts(&path, first);
	while (lexer_accept(&parser->lexer, ".") || lexer_accept(&parser->lexer, "->"))
		text_printf(&path, ".%s", take_text(parser, false));
	return keep_allocation(parser, text_take(&path));
}

/* Reads a number, a string or a path, with any signs and parentheses around it. */
static struct tsdl_entry take_value(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct tsdl_entry value = { 0 };
	size_t parentheses = 0;
	for (;;) {
		if (lexer_accept(lexer, "("))
			parentheses++;
		else if (lexer_accept(lexer, "-"))
			value.is_negative = !value.is_negative;
		else if (!lexer_accept(lexer, "+"))
			break;
	}
	if (lexer->kind == TOKEN_NUMBER) {
		value.number = value.is_negative ? -lexer->number : lexer->number;
		lexer_next(lexer);
	} else {
		value.text = lexer->kind == TOKEN_STRING ? take_text(parser, true) :
							   take_path(parser);
	}
	while (parentheses--)
		lexer_expect(lexer, ")");
	return value;
}

static uint64_t take_number(struct parser *parser)
{
	struct tsdl_entry value = take_value(parser);
	if (value.text)
		lexer_fail(&parser->lexer, "expected a number");
	return value.number;
}

/* Returns whether a list goes on. Otherwise it moves past the symbol that closes the list. */
static bool more_until(struct parser *parser, const char *closing)
{
	if (parser->lexer.kind == TOKEN_END)
		lexer_fail(&parser->lexer, "expected '%s'", closing);
	return !parser->lexer.err && !lexer_accept(&parser->lexer, closing);
}

/* The name is that of an alias, or "struct NAME" or its like. */
static void name_type(struct parser *parser, const char *name, const struct field_class *type)
{
	struct trace_class *owner = parser->owner;
	if (owner->named_count == NAMED_TYPES_MAX)
		lexer_fail(&parser->lexer, "more than %d types have names", NAMED_TYPES_MAX);
	*array_push(owner->named, owner->named_count) = (struct named_class){ name, type };
}

static const struct field_class *find_named(const struct trace_class *owner, const char *name)
{
	for (size_t i = owner->named_count; i-- > 0;)
		if (strcmp(owner->named[i].name, name) == 0)
			return owner->named[i].class;
	return NULL;
}

static const struct field_class *named_type(struct parser *parser, const char *name)
{
	const struct field_class *type = find_named(parser->owner, name);
	if (!type && text_has_prefix(name, "const "))
		type = find_named(parser->owner, name + strlen("const "));
	if (!type)
		lexer_fail(&parser->lexer, "the type '%.80s' is not defined", name);
	return type ? type : type_create(parser, FIELD_CLASS_STRUCT);
}

static bool at_compound(struct lexer *lexer)
{
	return lexer_at(lexer, "struct") || lexer_at(lexer, "variant") || lexer_at(lexer, "enum");
}

static bool at_type_keyword(struct lexer *lexer)
{
	static const char *const words[] = { "unsigned", "signed", "char",     "short",
					     "int",	 "long",   "float",    "double",
					     "void",	 "_Bool",  "_Complex", "_Imaginary" };
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (lexer_at(lexer, words[i]))
			return true;
	return false;
}

/* Reads one name, or several of C's words, as in "unsigned long". Any "const" is put first. */
static const char *take_type_name(struct parser *parser, bool is_const)
{
	struct lexer *lexer = &parser->lexer;
	scoped_text struct text name = { 0 };
	for (;;) {
		if (lexer_accept(lexer, "const"))
			is_const = true;
		else if (at_compound(lexer) && !name.length)
			text_printf(&name, "%s ", take_text(parser, false));
		else if (!name.length || name.data[name.length - 1] == ' ')
			text_puts(&name, take_text(parser, false));
		else if (at_type_keyword(lexer))
			text_printf(&name, " %s", take_text(parser, false));
		else
			break;
		if (lexer->err)
			break;
	}
	return keep_allocation(parser,
			       xasprintf("%s%s", is_const ? "const " : "", text_string(&name)));
}

/* A pointer is a type only where an alias defines it, under a name such as "void *". */
static const char *take_stars(struct parser *parser, const char *name)
{
	if (!lexer_at(&parser->lexer, "*"))
		return name;
	scoped_text struct text pointer = { 0 };
	text_puts(&pointer, name ? name : "");
	while (lexer_accept(&parser->lexer, "*"))
		text_puts(&pointer, lexer_accept(&parser->lexer, "const") ? " * const" : " *");
	return keep_allocation(parser, text_take(&pointer));
}

static const struct field_class *resolve_specifier(struct parser *parser,
						   struct specifier specifier)
{
	if (specifier.type && !lexer_at(&parser->lexer, "*"))
		return specifier.type;
	return named_type(parser, take_stars(parser, specifier.name));
}

static struct tsdl_entries parse_entries(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct tsdl_entries entries = { 0 };
	size_t outer_names = parser->owner->named_count;
	lexer_expect(lexer, "{");
	for (; more_until(parser, "}"); lexer_expect(lexer, ";")) {
		if (parse_definition(parser))
			continue;
		if (at_compound(lexer)) {
			parse_specifier(parser);
			continue;
		}
		const char *key = take_path(parser);
		struct tsdl_entry entry = { 0 };
		if (lexer_accept(lexer, ":=")) {
			entry.type = parse_type(parser);
		} else {
			lexer_expect(lexer, "=");
			entry = take_value(parser);
		}
		entry.key = key;
		*array_push(entries.items, entries.count) = entry;
	}
	parser->owner->named_count = outer_names;
	keep_allocation(parser, entries.items);
	return entries;
}

static unsigned checked_align(struct parser *parser, uint64_t align)
{
	if (align && powerof2(align) && align <= ALIGN_MAX)
		return align;
	lexer_fail(&parser->lexer, "an alignment must be a power of two, at most %d", ALIGN_MAX);
	return 1;
}

static struct field_class *parse_number(struct parser *parser, bool is_float)
{
	struct tsdl_entries entries = parse_entries(parser);
	struct field_class *type = type_create(parser, FIELD_CLASS_NUMBER);
	uint64_t exponent = is_float ? tsdl_number(&entries, "exp_dig", 0) : 0;
	uint64_t bits = exponent + tsdl_number(&entries, is_float ? "mant_dig" : "size", 0);
	if (bits <= exponent || bits > NUMBER_BITS_MAX || exponent > EXPONENT_BITS_MAX ||
	    (is_float && !exponent))
		lexer_fail(&parser->lexer, "a number has a size that weft cannot read");
	type->bits = bits;
	type->exponent_bits = exponent;
	const char *map = tsdl_text(&entries, "map");
	if (text_has_prefix(map, "clock.") && !is_float) {
		map += strlen("clock.");
		type->clock = keep_allocation(parser, xstrndup(map, strcspn(map, ".")));
	}
	type->align = checked_align(parser, tsdl_number(&entries, "align", bits % 8 ? 1 : 8));
	type->order = tsdl_byte_order(&entries);
	type->is_signed = is_float || tsdl_number(&entries, "signed", 0) ||
			  strcasecmp(tsdl_text(&entries, "signed"), "true") == 0;
	const char *encoding = tsdl_text(&entries, "encoding");
	type->is_character = !is_float && bits == 8 && *encoding &&
			     strcasecmp(encoding, "none") != 0;
	bool is_hex = tsdl_number(&entries, "base", 0) == 16 ||
		      strpbrk(tsdl_text(&entries, "base"), "xXp");
	type->style = is_float ? STYLE_FLOAT : is_hex ? STYLE_HEX : STYLE_DECIMAL;
	return type;
}

static struct field_class *parse_labels(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct field_class *type = type_copy(
		parser, lexer_accept(lexer, ":") ? parse_type(parser) : named_type(parser, "int"));
	if (type->kind != FIELD_CLASS_NUMBER || type->style == STYLE_FLOAT)
		lexer_fail(lexer, "an enum must be an integer");
	type->style = STYLE_ENUM;
	type->labels = NULL;
	type->label_count = 0;
	lexer_expect(lexer, "{");
	for (uint64_t next = 0; more_until(parser, "}");) {
		char *name = take_text(parser, true);
		uint64_t low = lexer_accept(lexer, "=") ? take_number(parser) : next;
		uint64_t high = lexer_accept(lexer, "...") ? take_number(parser) : low;
		*array_push(type->labels, type->label_count) =
			(struct enum_label){ name, (int64_t)low, (int64_t)high };
		next = high + 1;
		if (!lexer_at(lexer, "}"))
			lexer_expect(lexer, ",");
	}
	keep_allocation(parser, type->labels);
	return type;
}

static struct field_location locate(const char *path)
{
	for (enum ctf_scope scope = 0; scope < CTF_SCOPE_COUNT; scope++)
		if (text_has_prefix(path, scope_prefixes[scope]))
			return (struct field_location){ path + strlen(scope_prefixes[scope]), true,
							scope };
	return (struct field_location){ .path = path };
}

/* Returns the number in the environment that a path such as "env.count" names, or NULL. */
static const struct tsdl_entry *find_in_environment(const struct parser *parser, const char *path)
{
	const struct tsdl_document *document = parser->document;
	for (size_t i = 0; text_has_prefix(path, "env.") && i < document->block_count; i++) {
		const struct tsdl_block *block = &document->blocks[i];
		const struct tsdl_entry *entry = tsdl_find(&block->entries, path + strlen("env."));
		if (strcmp(block->kind, "env") == 0 && entry && !entry->text)
			return entry;
	}
	return NULL;
}

/* Reads any array lengths. As in C, the first is that of the outermost array. */
static const struct field_class *parse_lengths(struct parser *parser,
					       const struct field_class *element,
					       size_t parentheses)
{
	struct lexer *lexer = &parser->lexer;
	scoped_free struct tsdl_entry *lengths = NULL;
	size_t count = 0;
	for (;;) {
		if (lexer_accept(lexer, "[")) {
			*array_push(lengths, count) = take_value(parser);
			lexer_expect(lexer, "]");
		} else if (parentheses) {
			parentheses--;
			lexer_expect(lexer, ")");
		} else {
			break;
		}
	}
	while (count--) {
		const struct tsdl_entry *length = &lengths[count];
		const struct tsdl_entry *constant =
			length->text ? find_in_environment(parser, length->text) : length;
		struct field_class *array = type_create(parser, FIELD_CLASS_ARRAY);
		array->element = element;
		if (constant)
			array->length = constant->number;
		else
			array->location = locate(length->text);
		type_contain(parser, array, element);
		element = array;
	}
	return element;
}

/* Reads a name, with the stars before it and the array lengths after it. */
static struct field_member parse_declarator(struct parser *parser, struct specifier specifier)
{
	size_t parentheses = 0;
	while (lexer_accept(&parser->lexer, "("))
		parentheses++;
	const struct field_class *type = resolve_specifier(parser, specifier);
	const char *key = take_text(parser, false);
	return (struct field_member){ .key = key,
				      .class = parse_lengths(parser, type, parentheses) };
}

/* Gives a member the width that follows it, as in C's "int flag:1". */
static const struct field_class *parse_bit_field(struct parser *parser,
						 const struct field_class *whole)
{
	struct field_class *type = type_copy(parser, whole);
	uint64_t bits = take_number(parser);
	if (type->kind != FIELD_CLASS_NUMBER || type->style == STYLE_FLOAT || !bits ||
	    bits > type->bits)
		lexer_fail(&parser->lexer, "a bit field does not fit its type");
	type->bits = bits;
	type->align = 1;
	type->is_character = type->is_byte = false;
	return type;
}

/* A member keeps its leading underscore only if it would otherwise have another member's name. */
static void name_members(struct field_members *members)
{
	for (size_t i = 0; i < members->count; i++)
		members->items[i].name = name_without_underscore(members->items[i].key);
	for (size_t i = 0; i < members->count; i++) {
		const char *taken = *members->items[i].key == '_' ? NULL : members->items[i].key;
		while (taken) {
			struct field_member *clash = NULL;
			for (struct field_member *other = members->items;
			     !clash && other < members->items + members->count; other++)
				if (other->name != other->key && strcmp(other->name, taken) == 0)
					clash = other;
			taken = clash ? clash->name = clash->key : NULL;
		}
	}
}

static void assign_roles(struct field_members *members)
{
	for (size_t i = 0; i < members->count; i++)
		for (enum field_role role = 0; role < ROLE_COUNT; role++)
			if (role_names[role] &&
			    strcmp(members->items[i].name, role_names[role]) == 0)
				members->items[i].role = role;
}

static struct field_class *parse_members(struct parser *parser, enum field_class_kind kind)
{
	struct lexer *lexer = &parser->lexer;
	struct field_class *type = type_create(parser, kind);
	size_t outer_names = parser->owner->named_count;
	lexer_expect(lexer, "{");
	for (; more_until(parser, "}"); lexer_expect(lexer, ";")) {
		if (parse_definition(parser))
			continue;
		struct specifier specifier = parse_specifier(parser);
		// A struct, variant or enum may be defined here without being a member.
		for (bool more = !lexer_at(lexer, ";"); more; more = lexer_accept(lexer, ",")) {
			struct field_member member = parse_declarator(parser, specifier);
			if (lexer_accept(lexer, ":"))
				member.class = parse_bit_field(parser, member.class);
			type_contain(parser, type, member.class);
			if (type->members.count == MEMBERS_MAX)
				lexer_fail(lexer, "it describes too many fields");
			*array_push(type->members.items, type->members.count) = member;
		}
	}
	parser->owner->named_count = outer_names;
	name_members(&type->members);
	assign_roles(&type->members);
	keep_allocation(parser, type->members.items);
	return type;
}

/* Reads a struct, variant or enum, which may give itself a name or use one. */
static struct specifier parse_compound(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	const char *keyword = take_text(parser, false);
	bool is_enum = strcmp(keyword, "enum") == 0, is_struct = strcmp(keyword, "struct") == 0;
	const char *name = NULL, *tag = NULL;
	if (lexer->kind == TOKEN_WORD)
		name = keep_allocation(parser,
				       xasprintf("%s %s", keyword, take_text(parser, false)));
	if (!is_enum && !is_struct && lexer_accept(lexer, "<")) {
		tag = take_path(parser);
		lexer_expect(lexer, ">");
	}
	bool has_body = !name || lexer_at(lexer, "{") || (is_enum && lexer_at(lexer, ":"));
	if (!has_body && !tag && !lexer_at(lexer, "align"))
		return (struct specifier){ .name = name };

	struct field_class *type = !has_body ? type_copy(parser, named_type(parser, name)) :
				   is_enum   ? parse_labels(parser) :
					       parse_members(parser, is_struct ? FIELD_CLASS_STRUCT :
										 FIELD_CLASS_VARIANT);
	if (tag)
		type->location = locate(tag);
	if (is_struct && lexer_accept(lexer, "align")) {
		unsigned align = checked_align(parser, take_number(parser));
		type->align = MAX(type->align, align);
	}
	if (name && has_body)
		name_type(parser, name, type);
	return (struct specifier){ type, name };
}

static bool enter_level(struct parser *parser)
{
	if (++parser->depth > DEPTH_MAX)
		lexer_fail(&parser->lexer, "types nest more than %d deep", DEPTH_MAX);
	return !parser->lexer.err;
}

static struct specifier parse_specifier(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct specifier specifier = { 0 };
	bool is_const = lexer_accept(lexer, "const");
	if (!enter_level(parser)) {
		specifier.type = type_create(parser, FIELD_CLASS_STRUCT);
	} else if (lexer_accept(lexer, "integer")) {
		specifier.type = parse_number(parser, false);
	} else if (lexer_accept(lexer, "floating_point")) {
		specifier.type = parse_number(parser, true);
	} else if (lexer_accept(lexer, "string")) {
		if (lexer_at(lexer, "{"))
			parse_entries(parser);
		specifier.type = type_create(parser, FIELD_CLASS_STRING);
	} else if (at_compound(lexer)) {
		specifier = parse_compound(parser);
	} else {
		specifier.name = take_type_name(parser, is_const);
	}
	lexer_accept(lexer, "const");
	parser->depth--;
	return specifier;
}

static const struct field_class *parse_type(struct parser *parser)
{
	return resolve_specifier(parser, parse_specifier(parser));
}

static void parse_alias(struct parser *parser)
{
	struct field_class *type = type_copy(parser, parse_lengths(parser, parse_type(parser), 0));
	lexer_expect(&parser->lexer, ":=");
	const char *name = take_stars(parser, take_type_name(parser, false));
	bool is_integer = type->kind == FIELD_CLASS_NUMBER && type->style != STYLE_FLOAT;
	if (is_integer && strcmp(name, ALIAS_POINTER) == 0)
		type->style = STYLE_POINTER;
	if (is_integer && strcmp(name, ALIAS_BOOL) == 0)
		type->style = STYLE_BOOL;
	type->is_missing = strcmp(name, ALIAS_MISSING) == 0 && type->kind == FIELD_CLASS_STRING;
	type->is_byte = strcmp(name, ALIAS_BYTE) == 0 && type->bits == 8;
	name_type(parser, name, type);
}

/* Reads a typealias or a typedef, which any scope may have. Returns false if neither is next. */
static bool parse_definition(struct parser *parser)
{
	if (lexer_accept(&parser->lexer, "typealias")) {
		parse_alias(parser);
		return true;
	}
	if (!lexer_accept(&parser->lexer, "typedef"))
		return false;
	struct specifier specifier = parse_specifier(parser);
	do {
		struct field_member declared = parse_declarator(parser, specifier);
		name_type(parser, declared.key, declared.class);
	} while (lexer_accept(&parser->lexer, ","));
	return true;
}

struct error *tsdl_parse(const char *text, struct trace_class *owner, struct tsdl_document *ret)
{
	struct parser parser = { .owner = owner, .document = ret };
	struct lexer *lexer = &parser.lexer;
	*ret = (struct tsdl_document){ 0 };
	for (lexer_start(lexer, text); lexer->kind != TOKEN_END; lexer_expect(lexer, ";")) {
		if (lexer_at(lexer, ";") || parse_definition(&parser))
			continue;
		if (at_compound(lexer)) {
			// Several definitions may share one semicolon.
			while (at_compound(lexer))
				parse_specifier(&parser);
		} else {
			struct tsdl_block block = { .kind = take_text(&parser, false) };
			block.entries = parse_entries(&parser);
			*array_push(ret->blocks, ret->block_count) = block;
		}
	}
	text_destroy(&lexer->text);
	return lexer->err;
}
