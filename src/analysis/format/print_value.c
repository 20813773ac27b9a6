#include "analysis/format/print_value.h"

#include <math.h>

#include "base/escape.h"
#include "base/float_text.h"

static void put_quote(struct text *out, bool json)
{
	if (json)
		text_putc(out, '"');
}

static void put_float(struct text *out, uint64_t bits, struct field_type type, bool json)
{
	double number = value_float(bits, type);
	if (!isfinite(number)) {
		put_quote(out, json);
		text_puts(out, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
		put_quote(out, json);
		return;
	}
	text_float(out, number, type.size == sizeof(float));
}

static void put_integer(struct text *out, uint64_t number, struct field_type type)
{
	if (type.is_signed)
		text_signed(out, (int64_t)number);
	else
		text_unsigned(out, number, 0);
}

static void put_enum(struct text *out, const struct field *field, uint64_t number, bool json)
{
	const char *label = field_label(field, number);
	if (json) {
		text_puts(out, "{\"value\": ");
		put_integer(out, number, field->type);
		text_puts(out, label ? ", \"label\": " : ", \"label\": null");
		if (label)
			escape_json(out, label, strlen(label));
		text_putc(out, '}');
	} else if (label) {
		escape_terminal(out, label, strlen(label));
		text_putc(out, '(');
		put_integer(out, number, field->type);
		text_putc(out, ')');
	} else {
		put_integer(out, number, field->type);
	}
}

static void put_number(struct text *out, const struct field *field, uint64_t number, bool json)
{
	struct field_type type = field->type;
	if (type.style == STYLE_POINTER || (type.style == STYLE_HEX && !json)) {
		put_quote(out, json);
		text_puts(out, "0x");
		text_hex(out, number & UINT64_MAX >> (64 - 8 * type.size), 0);
		put_quote(out, json);
	} else if (type.style == STYLE_BOOL) {
		text_puts(out, number ? "true" : "false");
	} else if (type.style == STYLE_FLOAT) {
		put_float(out, number, type, json);
	} else if (type.style == STYLE_ENUM) {
		put_enum(out, field, number, json);
	} else {
		put_integer(out, number, type);
	}
}

void value_print_any(struct text *out, const struct field *field, const struct field_value *value,
		     bool json)
{
	switch (field->type.shape) {
	case SHAPE_NUMBER:
		put_number(out, field, value->number, json);
		break;
	case SHAPE_BYTES:
		text_putc(out, json ? '"' : '<');
		for (size_t i = 0; i < value->count; i++)
			text_hex(out, (unsigned char)value->data[i], 2);
		text_putc(out, json ? '"' : '>');
		break;
	case SHAPE_ARRAY:
		text_putc(out, '[');
		for (size_t i = 0; i < value->count; i++) {
			text_puts(out, !i ? "" : json ? ", " : ",");
			put_number(out, field, value_element(value, field->type, i), json);
		}
		text_putc(out, ']');
		break;
	case SHAPE_STRINGS:
		text_putc(out, '[');
		for (const char *at = value->data; at < value->data + value->count;
		     at += strlen(at) + 1) {
			text_puts(out, at == value->data ? "" : json ? ", " : ",");
			(json ? escape_json : escape_quoted)(out, at, strlen(at));
		}
		text_putc(out, ']');
		break;
	case SHAPE_MISSING:
		if (json)
			text_puts(out, "null");
		else
			escape_terminal(out, value->data, value->count);
		break;
	default:
		(json ? escape_json : escape_quoted)(out, value->data, value->count);
	}
}
