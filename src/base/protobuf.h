/* Appends fields in the wire format of Protocol Buffers. `field` is always the field's number. */
#pragma once

#include "base/text.h"

enum { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, VARINT_MAX = 10 };

/* Writes `value` as a varint of at most VARINT_MAX bytes, and returns its size. */
static inline size_t varint_encode(char *into, uint64_t value)
{
	size_t size = 0;
	for (; value > 0x7f; value >>= 7)
		into[size++] = (char)(value | 0x80);
	into[size] = (char)value;
	return size + 1;
}

static inline void proto_varint(struct text *out, uint64_t value)
{
	char *into = text_reserve(out, VARINT_MAX);
	out->length += varint_encode(into, value);
}

static inline void proto_number(struct text *out, unsigned field, uint64_t value)
{
	proto_varint(out, field << 3 | WIRE_VARINT);
	proto_varint(out, value);
}

static inline void proto_double(struct text *out, unsigned field, double value)
{
	proto_varint(out, field << 3 | WIRE_FIXED64);
	text_add(out, &value, sizeof(value));
}

/*
 * Begins a length-delimited field, such as a nested message or a string. Returns the offset of its
 * contents, which the caller passes to proto_close() after appending them.
 */
static inline size_t proto_open(struct text *out, unsigned field)
{
	proto_varint(out, field << 3 | WIRE_BYTES);
	text_putc(out, 0);
	return out->length;
}

/*
 * Ends the field whose contents begin at `start`, by filling in its length. The contents are moved
 * up if the length needs more than the one byte that proto_open() reserved.
 */
static inline void proto_close(struct text *out, size_t start)
{
	char length[VARINT_MAX];
	size_t size = out->length - start, more = varint_encode(length, size) - 1;
	if (more) {
		text_reserve(out, more);
		memmove(out->data + start + more, out->data + start, size);
		out->length += more;
	}
	memcpy(out->data + start - 1, length, more + 1);
}
