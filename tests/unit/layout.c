/* Tests layouts on what only other tracers write: bit fields, alignment and big-endian numbers. */
#include "ctf/read/layout_read.h"
#include "ctf/read/metadata_file.h"
#include "unit.h"

static bool read_struct(const char *members, enum byte_order order, const char *bytes, size_t size,
			struct field_value *values)
{
	static char packet[64];
	memcpy(packet, bytes, size);
	scoped_text struct text metadata = { 0 };
	text_printf(&metadata, "trace { }; event { fields := struct { %s }; };", members);
	scoped(trace_class_destroy) struct trace_class trace = { 0 };
	scoped(layout_destroy) struct layout layout = { 0 };
	size_t budget = 100;
	assert_null(metadata_file_parse(&metadata, &trace));
	assert_null(layout_init(&layout, trace.events->payload, SIZE_MAX, order, &budget));
	return layout_read(&layout, &(struct bit_cursor){ packet, .end = 8 * size }, values);
}

TEST(bit_fields_in_both_orders)
{
	const char members[] = "integer { size = 5; } a; integer { size = 64; align = 1; } b;"
			       "integer { size = 3; signed = true; } c;";
	const char bytes[] = "\x8a\x01\x02\x03\x04\x05\x06\x07\xe5";
	struct field_value values[3] = { 0 };
	assert_true(read_struct(members, ORDER_LITTLE, bytes, 9, values));
	assert_int_equal(values[0].number, 0x0a);
	assert_int_equal(values[1].number, 0x283830282018100c);
	assert_int_equal(values[2].number, -1);
	assert_true(read_struct(members, ORDER_BIG, bytes, 9, values));
	assert_int_equal(values[0].number, 0x11);
	assert_int_equal(values[1].number, 0x4020406080a0c0fc);
	assert_int_equal(values[2].number, -3);
	assert_false(read_struct(members, ORDER_BIG, bytes, 8, values));
}

TEST(aligned_sequence_with_a_hidden_length)
{
	const char members[] = "integer { size = 8; } __v_length;"
			       "integer { size = 16; align = 16; byte_order = be; } "
			       "_v[__v_length];";
	struct field_value values[2] = { 0 };
	assert_true(read_struct(members, ORDER_LITTLE, "\x02?\x01\x02\x03\x04", 6, values));
	assert_int_equal(values[0].count, 2);
	assert_int_equal(value_element(values, (struct field_type){ .size = 2 }, 1), 0x0304);
	assert_false(read_struct(members, ORDER_LITTLE, "\x03?\x01\x02\x03\x04", 6, values));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bit_fields_in_both_orders),
		cmocka_unit_test(aligned_sequence_with_a_hidden_length),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
