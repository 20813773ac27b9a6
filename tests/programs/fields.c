/* Every kind of field, at its extremes. It is both C and C++. */
#include <math.h>

#include "common.h"

WEFT_ENUM_TYPE(door, WEFT_LABEL("open", 1), WEFT_LABEL("half \"shut\"", -2),
	       WEFT_LABEL("least", INT64_MIN));
WEFT_EVENT(test, nothing);
WEFT_EVENT(test, numbers, WEFT_U8(u8), WEFT_U16(u16), WEFT_U32(u32), WEFT_U64(u64), WEFT_I8(i8),
	   WEFT_I16(i16), WEFT_I32(i32), WEFT_I64(i64), WEFT_HEX32(h32), WEFT_HEX64(h64),
	   WEFT_BOOL(yes), WEFT_F32(f32), WEFT_F64(f64), WEFT_PTR(ptr), WEFT_ENUM(door, door),
	   WEFT_BOOL(no));
WEFT_EVENT(test, runs, WEFT_STRING(string), WEFT_TEXT(text), WEFT_BYTES(bytes), WEFT_U8(last));
WEFT_EVENT(test, arrays, WEFT_ARRAY(U8, u8), WEFT_ARRAY(U16, u16), WEFT_ARRAY(U32, u32),
	   WEFT_ARRAY(U64, u64), WEFT_ARRAY(I8, i8), WEFT_ARRAY(I16, i16), WEFT_ARRAY(I32, i32),
	   WEFT_ARRAY(I64, i64), WEFT_ARRAY(HEX32, h32), WEFT_ARRAY(HEX64, h64),
	   WEFT_ARRAY(F32, f32), WEFT_ARRAY(F64, f64));
WEFT_EVENT(test, odd, WEFT_F64(nan), WEFT_F32(infinite), WEFT_ENUM(door, unlabelled));
/* Keywords of TSDL, and names that meet those which CTF adds. */
WEFT_EVENT(test, names, WEFT_U8(event), WEFT_U8(Bool), WEFT_TEXT(x), WEFT_U8(x_length), WEFT_U8(_y),
	   WEFT_U8(y), WEFT_U8(vpid));

int main(void)
{
	weft_trace(test, nothing);
	weft_trace(test, numbers, UINT8_MAX, UINT16_MAX, UINT32_MAX, UINT64_MAX, INT8_MIN,
		   INT16_MIN, INT32_MIN, INT64_MIN, 0xdeadbeef, 0xfeedfacecafef00d, 1, 0.1F,
		   -2.5e300, (void *)0x7f00deadbeef, -2, 0);
	weft_trace(test, runs, "caf\xc3\xa9", "cut here", 3, "\x00\xff\x10", 3, 7);
	weft_trace(test, runs, NULL, NULL, 5, NULL, 5, 8);

	const uint8_t u8[] = { 1, UINT8_MAX };
	const uint16_t u16[] = { 2, UINT16_MAX };
	const uint32_t u32[] = { 3, UINT32_MAX };
	const uint64_t u64[] = { 4, UINT64_MAX };
	const int8_t i8[] = { 5, INT8_MIN };
	const int16_t i16[] = { 6, INT16_MIN };
	const int32_t i32[] = { 7, INT32_MIN };
	const int64_t i64[] = { 8, INT64_MIN };
	const float f32[] = { 0.5F, -1.5F };
	const double f64[] = { 0.25, 1e100 };
	weft_trace(test, arrays, u8, 2, u16, 2, u32, 2, u64, 2, i8, 2, i16, 2, i32, 2, i64, 2, u32,
		   1, u64, 0, f32, 2, f64, 2);
	weft_trace(test, odd, NAN, -INFINITY, 9);
	weft_trace(test, names, 1, 2, "four", 4, 3, 5, 6, 7);
	return 0;
}
