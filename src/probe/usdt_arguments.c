#include "probe/usdt_arguments.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"
#include "kernel/attach/registers.h"

static int take_register(const char **at)
{
	*at += strspn(*at, " %");
	struct substring name = { *at, 0 };
	while (isalnum((unsigned char)**at))
		++*at;
	name.length = *at - name.text;
	return register_find(name);
}

void marker_finish_indexed(struct generator *gen, const struct fetch *fetch, label failed)
{
	asm_load(&gen->code, 8, R1, BASE, fetch->finish_args[0]);
	asm_op(&gen->code, BPF_MUL, R1, fetch->finish_args[1]);
	asm_op(&gen->code, BPF_ADD, R0, R1);
	emit_deref(gen, (struct deref){ 0, fetch->finish_args[2], ACCESS_USER }, failed);
}

void marker_finish_unreadable(struct generator *gen, const struct fetch *fetch UNUSED, label failed)
{
	if (failed)
		asm_goto(&gen->code, failed);
}

/* Parses a sum of numbers and at most one symbol. */
static bool take_displacement(const struct fetch_place *place, const char **at, int64_t *offset,
			      const struct symbol **symbol)
{
	while (**at && **at != '(') {
		char *end;
		if (__builtin_add_overflow(*offset, strtoll(*at, &end, 0), offset))
			return false;
		if (end == *at) {
			*at += **at == '+';
			scoped_free char *name = xstrndup(*at, strcspn(*at, "+-("));
			if (*symbol ||
			    !(*symbol = symbol_table_find(&place->probe->object->symbols, name)))
				return false;
			end = (char *)*at + strlen(name);
		}
		*at = end;
	}
	return true;
}

/* Parses arm64's "[sp]", "[sp, 8]", "[x0, x1]" or "[x0, x1, lsl 3]", after the bracket. */
static bool parse_bracketed(const char *at, int size, struct fetch *ret)
{
	int base = take_register(&at);
	if (base < 0)
		return false;
	*ret = fetch_register(base);
	char *end = (char *)at;
	if (!text_has_prefix(at, ", x")) {
		int32_t offset =
			*at == ',' ? (int32_t)strtol(at + 1 + strspn(at + 1, " #"), &end, 0) : 0;
		ret->derefs[ret->deref_count++] = (struct deref){ offset, size, ACCESS_USER };
		return *end == ']';
	}
	at++;
	ret->finish = marker_finish_indexed;
	ret->finish_args[0] = take_register(&at);
	end = (char *)at;
	unsigned long shift =
		text_has_prefix(at, ", lsl") ? strtoul(at + strspn(at, ", ls#"), &end, 10) : 0;
	ret->finish_args[1] = 1 << shift % 8;
	ret->finish_args[2] = size;
	return ret->finish_args[0] >= 0 && shift < 8 && *end == ']';
}

/* Parses x86's "-8(%rbp)", "8+table(%rip)" or "(%rax,%rdx,4)". */
static bool parse_memory(const struct fetch_place *place, const char *at, int size,
			 struct fetch *ret)
{
	int64_t offset = 0;
	const struct symbol *symbol = NULL;
	if (!take_displacement(place, &at, &offset, &symbol))
		return false;
	bool has_base = *at && *++at != ',';
	int base = has_base ? take_register(&at) : -1;
	if ((has_base && base < 0) || (symbol && has_base && base != REGISTER_IP))
		return false;
	*ret = symbol	? fetch_in_object(place, symbol->address) :
	       has_base ? fetch_register(base) :
			  (struct fetch){ 0 };
	if (__builtin_add_overflow(ret->addend, offset, &ret->addend))
		return false;
	if (*at++ != ',') {
		ret->derefs[ret->deref_count++] = (struct deref){ ret->addend, size, ACCESS_USER };
		ret->addend = 0;
		return true;
	}
	ret->finish = marker_finish_indexed;
	ret->finish_args[0] = take_register(&at);
	ret->finish_args[1] = *at == ',' ? (int32_t)strtol(at + 1, NULL, 10) : 1;
	ret->finish_args[2] = size;
	return ret->finish_args[0] >= 0;
}

static bool parse_operand(const struct fetch_place *place, const char *at, int size,
			  struct fetch *ret)
{
	char *end;
	const char *rest = at;
	int offset = take_register(&rest),
	    vector = vector_register_find(substring_of(at + (*at == '%')));
	if (vector >= 0 && place->probe->reads_vectors) {
		*ret = fetch_vector(vector);
		return true;
	}
	if (offset >= 0 && !*rest) {
		*ret = fetch_register(offset);
		return true;
	}
	*ret = (struct fetch){ .index = (int64_t)strtoull(at + (*at == '$'), &end, 0) };
	if (!*end && (*at == '$' || !RETURN_ADDRESS_SIZE))
		return true;
	if (*at == '[')
		return parse_bracketed(at + 1, size, ret);
	return *at != '%' && *at != '$' && parse_memory(place, at, size, ret);
}

static void add_argument(const struct fetch_place *place, const char *text,
			 struct kernel_event *event)
{
	char *end;
	long size = strtol(text, &end, 10);
	bool is_float = *end == 'f';
	const char *operand = strchr(text, '@') ? strchr(text, '@') + 1 : text;
	long bytes = operand == text ? 8 : size < -8 ? 0 : labs(size);
	bool is_known = bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
	struct field_type type = TYPE_INTEGER(is_known ? bytes : 8, size < 0);
	type.style = is_float && bytes >= 4 ? STYLE_FLOAT : STYLE_DECIMAL;

	struct fetch fetch;
	if (!is_known || !parse_operand(place, operand, (int)bytes, &fetch))
		fetch = (struct fetch){ .finish = marker_finish_unreadable };
	struct field_fetch field_fetch = field_fetch_of_value(place, fetch, type);
	field_fetch.may_fail |= fetch.finish != NULL;
	scoped_free char *name = xasprintf("arg%zu", event->type.field_count + 1);
	kernel_event_add(event, &(struct field){ .name = name, .type = type }, &field_fetch);
}

void marker_describe_arguments(const struct fetch_place *place, struct kernel_event *event)
{
	for (const char *at = place->probe->marker_arguments;
	     *(at += strspn(at, " ")) && event->type.field_count < ARGUMENTS_MAX;) {
		size_t length = strcspn(at, " [");
		length += at[length] == '[' ? strcspn(at + length, "]") : 0;
		length += at[length] == ']';
		scoped_free char *text = xstrndup(at, length);
		add_argument(place, text, event);
		at += length;
	}
}
