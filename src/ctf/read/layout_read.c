#include "ctf/read/layout_read.h"

static void swap_elements(char *data, size_t count, size_t size)
{
	for (char *element = data; count--; element += size) {
		for (size_t i = 0; i < size / 2; i++) {
			char byte = element[i];
			element[i] = element[size - 1 - i];
			element[size - 1 - i] = byte;
		}
	}
}

/* Returns the size of `count` strings, which is more than `left` if they are not all there. */
static size_t measure_strings(const char *data, size_t left, uint64_t count)
{
	size_t size = 0;
	for (; count && size <= left; count--)
		size += strnlen(data + size, left - size) + 1;
	return size;
}

uint64_t layout_read_rest(const struct layout *layout, const struct bit_cursor *cursor, uint64_t at,
			  struct field_value *values)
{
	for (size_t i = layout->fixed_count; i < layout->step_count; i++) {
		const struct layout_step *step = &layout->steps[i];
		struct field_value *value = &values[step->index];
		at = bits_align(at, step->align);
		if (at > cursor->end)
			break;
		if (step->type.shape == SHAPE_NUMBER) {
			value->number =
				bits_read(cursor->data, at, step->bits, step->big_endian,
					  step->type.is_signed && step->type.style != STYLE_FLOAT);
			at += step->bits;
			continue;
		}
		if (step->nested) {
			at = nested_read(layout, step, cursor, at, values);
			continue;
		}

		size_t left = (cursor->end - at) / 8;
		char *data = cursor->data + at / 8;
		value->data = data;
		if (step->type.shape == SHAPE_STRING || step->type.shape == SHAPE_MISSING) {
			value->count = strnlen(data, left);
			at += 8 * (value->count + 1);
			continue;
		}
		value->count = step->is_counted ? values[step->length].number : step->length;
		if (step->type.shape == SHAPE_STRINGS) {
			value->count = measure_strings(data, left, value->count);
			at += 8 * value->count;
			continue;
		}
		if (value->count > left || value->count * step->type.size > left)
			return cursor->end + 1;
		at += value->count * step->bits;
		if (step->big_endian)
			swap_elements(data, value->count, step->type.size);
		if (step->type.shape == SHAPE_TEXT)
			value->count = strnlen(data, value->count);
	}
	return at;
}
