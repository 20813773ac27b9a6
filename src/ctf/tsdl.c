#include "ctf/tsdl.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "ctf/format.h"
#include "ctf/tsdl_lexer.h"

enum { DEPTH_MAX = 32, NAMED_TYPES_MAX = 4096, ALIGN_MAX = 1 << 15 };

struct parser {
	struct lexer lexer;
	struct tsdl_document *document;
	struct tsdl_entries named; /* aliases, and "struct NAME" and its like */
	unsigned depth;
};

static const struct tsdl_type *parse_type(struct parser *parser);

static const struct tsdl_entry *tsdl_find(const struct tsdl_entries *entries, const char *key)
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

const struct tsdl_type *tsdl_type(const struct tsdl_entries *entries, const char *key)
{
	const struct tsdl_entry *entry = tsdl_find(entries, key);
	return entry ? entry->type : NULL;
}

enum tsdl_order tsdl_byte_order(const struct tsdl_entries *entries)
{
	const char *order = tsdl_text(entries, "byte_order");
	if (strcmp(order, "be") == 0 || strcmp(order, "network") == 0)
		return ORDER_BIG;
	return strcmp(order, "le") == 0 ? ORDER_LITTLE : ORDER_NATIVE;
}

static void *own(struct parser *parser, void *memory)
{
	return *array_push(parser->document->owned, parser->document->owned_count) = memory;
}

static struct tsdl_type *type_create(struct parser *parser, enum tsdl_kind kind)
{
	struct tsdl_type *type = own(parser, xcalloc(1, sizeof(*type)));
	type->kind = kind;
	type->align = kind == TSDL_STRING ? 8 : 1;
	return type;
}

static struct tsdl_type *type_copy(struct parser *parser, const struct tsdl_type *type)
{
	return memcpy(type_create(parser, type->kind), type, sizeof(*type));
}

/* Aliases can nest types without nesting text, so the depth is checked here too. */
static void type_contain(struct parser *parser, struct tsdl_type *outer,
			 const struct tsdl_type *inner)
{
	outer->depth = MAX(outer->depth, inner->depth + 1);
	if (outer->kind != TSDL_VARIANT)
		outer->align = MAX(outer->align, inner->align);
	if (outer->depth > DEPTH_MAX)
		lexer_fail(&parser->lexer, "types nest more than %d deep", DEPTH_MAX);
}

static char *take_text(struct parser *parser, bool or_string)
{
	struct lexer *lexer = &parser->lexer;
	if (lexer->kind != TOKEN_WORD && !(or_string && lexer->kind == TOKEN_STRING))
		lexer_fail(lexer, "expected a name");
	char *text = own(parser, xstrdup(text_string(&lexer->text)));
	lexer_next(lexer);
	return text;
}

static uint64_t take_number(struct parser *parser)
{
	uint64_t number = parser->lexer.number;
	if (parser->lexer.kind != TOKEN_NUMBER)
		lexer_fail(&parser->lexer, "expected a number");
	lexer_next(&parser->lexer);
	return number;
}

static bool more_until(struct parser *parser, const char *closing)
{
	if (parser->lexer.kind == TOKEN_END)
		lexer_fail(&parser->lexer, "expected '%s'", closing);
	return !parser->lexer.err && !lexer_accept(&parser->lexer, closing);
}

static void name_type(struct parser *parser, const char *name, const struct tsdl_type *type)
{
	if (parser->named.count == NAMED_TYPES_MAX)
		lexer_fail(&parser->lexer, "more than %d types have names", NAMED_TYPES_MAX);
	*array_push(parser->named.items, parser->named.count) =
		(struct tsdl_entry){ .key = name, .type = type };
}

static const struct tsdl_type *named_type(struct parser *parser, const char *name)
{
	const struct tsdl_type *type = tsdl_type(&parser->named, name);
	if (!type)
		lexer_fail(&parser->lexer, "the type '%.80s' is not defined", name);
	return type ? type : type_create(parser, TSDL_STRUCT);
}

/* One name, or several of C's words, as in "unsigned long". */
static const char *take_type_name(struct parser *parser)
{
	static const char *const words[] = { "unsigned", "signed", "char",   "short", "int",
					     "long",	 "float",  "double", "const" };
	scoped_text struct text name = { 0 };
	for (size_t i = 0; i < COUNT_OF(words);) {
		if (!lexer_accept(&parser->lexer, words[i++]))
			continue;
		text_printf(&name, "%s%s", name.length ? " " : "", words[i - 1]);
		i = 0;
	}
	return name.length ? own(parser, text_take(&name)) : take_text(parser, false);
}

static struct tsdl_entries parse_entries(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct tsdl_entries entries = { 0 };
	lexer_expect(lexer, "{");
	while (more_until(parser, "}")) {
		struct tsdl_entry entry = { .key = take_text(parser, false) };
		if (lexer_accept(lexer, ":=")) {
			entry.type = parse_type(parser);
		} else {
			lexer_expect(lexer, "=");
			if (lexer->kind == TOKEN_NUMBER)
				entry.number = take_number(parser);
			else
				entry.text = take_text(parser, true);
		}
		lexer_expect(lexer, ";");
		*array_push(entries.items, entries.count) = entry;
	}
	own(parser, entries.items);
	return entries;
}

static unsigned checked_align(struct parser *parser, uint64_t align)
{
	if (align && powerof2(align) && align <= ALIGN_MAX)
		return align;
	lexer_fail(&parser->lexer, "an alignment is no power of two up to %d", ALIGN_MAX);
	return 1;
}

static struct tsdl_type *parse_number(struct parser *parser, bool is_float)
{
	struct tsdl_entries entries = parse_entries(parser);
	struct tsdl_type *type = type_create(parser, TSDL_NUMBER);
	uint64_t bits = is_float ? tsdl_number(&entries, "exp_dig", 0) +
					   tsdl_number(&entries, "mant_dig", 0) :
				   tsdl_number(&entries, "size", 0);
	if (is_float ? bits != 32 && bits != 64 : bits < 1 || bits > 64)
		lexer_fail(&parser->lexer, "a number has a size that weft cannot read");
	type->bits = bits;
	type->align = checked_align(parser, tsdl_number(&entries, "align", bits % 8 ? 1 : 8));
	type->order = tsdl_byte_order(&entries);
	type->is_signed = is_float || tsdl_number(&entries, "signed", 0) ||
			  strcasecmp(tsdl_text(&entries, "signed"), "true") == 0;
	const char *encoding = tsdl_text(&entries, "encoding");
	type->is_character = bits == 8 && *encoding && strcasecmp(encoding, "none") != 0;
	bool is_hex = tsdl_number(&entries, "base", 0) == 16 ||
		      strpbrk(tsdl_text(&entries, "base"), "xXp");
	type->style = is_float ? STYLE_FLOAT : is_hex ? STYLE_HEX : STYLE_DECIMAL;
	return type;
}

static struct tsdl_type *parse_labels(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	struct tsdl_type *type = type_copy(
		parser, lexer_accept(lexer, ":") ? parse_type(parser) : named_type(parser, "int"));
	if (type->kind != TSDL_NUMBER || type->style == STYLE_FLOAT)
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
			(struct label){ name, (int64_t)low, (int64_t)high };
		next = high + 1;
		if (!lexer_at(lexer, "}"))
			lexer_expect(lexer, ",");
	}
	own(parser, type->labels);
	return type;
}

/* A name, and the array lengths after it. */
static struct tsdl_entry parse_declarator(struct parser *parser, const struct tsdl_type *type)
{
	struct tsdl_entry entry = { .key = take_text(parser, false), .type = type };
	while (lexer_accept(&parser->lexer, "[")) {
		struct tsdl_type *array = type_create(parser, TSDL_ARRAY);
		array->element = entry.type;
		type_contain(parser, array, entry.type);
		if (parser->lexer.kind == TOKEN_NUMBER)
			array->length = take_number(parser);
		else
			array->path = take_text(parser, false);
		lexer_expect(&parser->lexer, "]");
		entry.type = array;
	}
	return entry;
}

static struct tsdl_type *parse_members(struct parser *parser, enum tsdl_kind kind)
{
	struct lexer *lexer = &parser->lexer;
	struct tsdl_type *type = type_create(parser, kind);
	if (kind == TSDL_VARIANT && lexer_accept(lexer, "<")) {
		type->path = take_text(parser, false);
		lexer_expect(lexer, ">");
	}
	lexer_expect(lexer, "{");
	while (more_until(parser, "}")) {
		struct tsdl_entry member = parse_declarator(parser, parse_type(parser));
		type_contain(parser, type, member.type);
		*array_push(type->members.items, type->members.count) = member;
		lexer_expect(lexer, ";");
	}
	own(parser, type->members.items);
	if (kind == TSDL_STRUCT && lexer_accept(lexer, "align")) {
		lexer_expect(lexer, "(");
		unsigned align = checked_align(parser, take_number(parser));
		type->align = MAX(type->align, align);
		lexer_expect(lexer, ")");
	}
	return type;
}

/* A struct, variant or enum, which may give itself a name or use one. */
static const struct tsdl_type *parse_compound(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	const char *keyword = take_text(parser, false);
	const char *name = NULL;
	if (lexer->kind == TOKEN_WORD)
		name = own(parser, xasprintf("%s %s", keyword, take_text(parser, false)));
	if (name && !lexer_at(lexer, "{") && !lexer_at(lexer, ":") && !lexer_at(lexer, "<"))
		return named_type(parser, name);

	const struct tsdl_type *type =
		strcmp(keyword, "enum") == 0 ?
			parse_labels(parser) :
			parse_members(parser, *keyword == 's' ? TSDL_STRUCT : TSDL_VARIANT);
	if (name)
		name_type(parser, name, type);
	return type;
}

static const struct tsdl_type *parse_type(struct parser *parser)
{
	struct lexer *lexer = &parser->lexer;
	if (++parser->depth > DEPTH_MAX)
		lexer_fail(lexer, "types nest more than %d deep", DEPTH_MAX);
	const struct tsdl_type *type;
	if (lexer_accept(lexer, "integer")) {
		type = parse_number(parser, false);
	} else if (lexer_accept(lexer, "floating_point")) {
		type = parse_number(parser, true);
	} else if (lexer_accept(lexer, "string")) {
		if (lexer_at(lexer, "{"))
			parse_entries(parser);
		type = type_create(parser, TSDL_STRING);
	} else if (lexer_at(lexer, "struct") || lexer_at(lexer, "variant") ||
		   lexer_at(lexer, "enum")) {
		type = parse_compound(parser);
	} else {
		type = named_type(parser, take_type_name(parser));
	}
	parser->depth--;
	return type;
}

static void parse_alias(struct parser *parser)
{
	struct tsdl_type *type = type_copy(parser, parse_type(parser));
	lexer_expect(&parser->lexer, ":=");
	const char *name = take_type_name(parser);
	if (strcmp(name, ALIAS_POINTER) == 0)
		type->style = STYLE_POINTER;
	if (strcmp(name, ALIAS_BOOL) == 0)
		type->style = STYLE_BOOL;
	type->is_missing = strcmp(name, ALIAS_MISSING) == 0 && type->kind == TSDL_STRING;
	type->is_byte = strcmp(name, ALIAS_BYTE) == 0 && type->bits == 8;
	name_type(parser, name, type);
}

struct error *tsdl_parse(const char *source, struct tsdl_document *document)
{
	struct parser parser = { .document = document };
	struct lexer *lexer = &parser.lexer;
	*document = (struct tsdl_document){ 0 };
	for (lexer_start(lexer, source); lexer->kind != TOKEN_END; lexer_expect(lexer, ";")) {
		if (lexer_accept(lexer, "typealias")) {
			parse_alias(&parser);
		} else if (lexer_accept(lexer, "typedef")) {
			struct tsdl_entry entry = parse_declarator(&parser, parse_type(&parser));
			name_type(&parser, entry.key, entry.type);
		} else if (lexer_at(lexer, "struct") || lexer_at(lexer, "variant") ||
			   lexer_at(lexer, "enum")) {
			parse_type(&parser);
		} else {
			struct tsdl_block block = { .kind = take_text(&parser, false) };
			block.entries = parse_entries(&parser);
			*array_push(document->blocks, document->block_count) = block;
		}
	}
	free(parser.named.items);
	text_destroy(&lexer->text);
	return lexer->err;
}

void tsdl_destroy(struct tsdl_document *document)
{
	for (size_t i = 0; i < document->owned_count; i++)
		free(document->owned[i]);
	free(document->owned);
	free(document->blocks);
}
