/*
 * Uses all of weft.h, with values that are the same in every run. Each release keeps a copy, so
 * this includes nothing of the tests'.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weft.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

WEFT_ENUM_TYPE(state, WEFT_LABEL("closed", -1), WEFT_LABEL("open", 1));
WEFT_EVENT(api, bare);
WEFT_EVENT(api, numbers, WEFT_U8(u8), WEFT_U16(u16), WEFT_U32(u32), WEFT_U64(u64), WEFT_I8(i8),
	   WEFT_I16(i16), WEFT_I32(i32), WEFT_I64(i64), WEFT_HEX32(hex32), WEFT_HEX64(hex64),
	   WEFT_BOOL(flag), WEFT_F32(f32), WEFT_F64(f64), WEFT_PTR(ptr), WEFT_ENUM(state, known),
	   WEFT_ENUM(state, unknown));
WEFT_EVENT(api, texts, WEFT_STRING(string), WEFT_STRING(null), WEFT_TEXT(text), WEFT_BYTES(bytes));
WEFT_EVENT(api, arrays, WEFT_ARRAY(U8, u8), WEFT_ARRAY(U16, u16), WEFT_ARRAY(U32, u32),
	   WEFT_ARRAY(U64, u64), WEFT_ARRAY(I8, i8), WEFT_ARRAY(I16, i16), WEFT_ARRAY(I32, i32),
	   WEFT_ARRAY(I64, i64), WEFT_ARRAY(HEX32, hex32), WEFT_ARRAY(HEX64, hex64),
	   WEFT_ARRAY(BOOL, flag), WEFT_ARRAY(F32, f32), WEFT_ARRAY(F64, f64),
	   WEFT_ARRAY(PTR, ptr));
WEFT_EVENT_AT(WEFT_WARNING, api, warning, WEFT_BOOL(enabled));
WEFT_EVENT(api, filler, WEFT_U32(n), WEFT_TEXT(text));
WEFT_SPAN(api, outer, WEFT_STRING(name));
WEFT_SPAN(api, inner, WEFT_U32(n));

static void emit_fields(void)
{
	weft_trace(api, bare);
	weft_trace(api, numbers, UINT8_MAX, UINT16_MAX, UINT32_MAX, UINT64_MAX, INT8_MIN, INT16_MIN,
		   INT32_MIN, INT64_MIN, 0xcafe, 0xfeedfacecafe, 1, 1.5F, -2.25, (void *)0x1000, -1,
		   7);
	weft_trace(api, texts, "th\xc3\xa9 \"vert\"\n", NULL, "teapot", 3, "\x00\xff", 2);
	weft_trace(api, arrays, ((uint8_t[]){ 1, 2 }), 2, (uint16_t[]){ 3 }, 1, (uint32_t[]){ 4 },
		   1, (uint64_t[]){ 5 }, 1, (int8_t[]){ -1 }, 1, (int16_t[]){ -2 }, 1,
		   (int32_t[]){ -3 }, 1, NULL, 0, (uint32_t[]){ 0xa }, 1, (uint64_t[]){ 0xb }, 1,
		   ((_Bool[]){ 1, 0 }), 2, (float[]){ 0.5F }, 1, (double[]){ 0.25 }, 1,
		   (void *[]){ (void *)0x2000 }, 1);
	weft_trace(api, warning, weft_enabled(api, warning));
	weft_tracef("%d cups", 2);
	weft_tracelog(WEFT_NOTICE, "%s is ready", "tea");
}

static void emit_spans(void)
{
	weft_scope(api, outer, "both");
	struct weft_span first = weft_enter(api, inner, 1), second = weft_enter(api, inner, 2);
	weft_exit_with(&first, -5);
	weft_exit(&second);
	weft_exit(&second);
}

static void emit_defined(void)
{
	const struct weft_range ranges[] = { { "low", 0, 9 }, { "high", 10, 99 } };
	const struct weft_field fields[] = {
		{ "small", .type = "ihex8" },
		{ "real", .type = "f32" },
		{ "name", .type = "string" },
		{ "pair", "u16[]", .length = 2 },
		{ "list", .type = "f64[]" },
		{ "level", "uenum", .labels = ranges, COUNT(ranges) },
		{ "secret", "u32", .flags = WEFT_UNWRITTEN },
	};
	struct weft_defined *event = weft_define(
		&(struct weft_definition){ sizeof(struct weft_definition), "api", "defined",
					   WEFT_INFO, 0, fields, COUNT(fields), sizeof(*fields) });
	const struct weft_value values[] = {
		{ .as.integer = -2 },
		{ .as.real = 0.5 },
		{ .as.pointer = "tea" },
		{ .as.pointer = (const uint16_t[]){ 4, 5 } },
		{ .as.pointer = (const double[]){ 1.5, 2.5 }, 2 },
		{ .as.bits = 42 },
		{ .as.bits = 1 },
	};
	if (weft_defined_enabled(event))
		weft_defined_emit(event, values, COUNT(values));
}

/* More than the smallest buffer holds, and then an event that is too large for it. */
static void flood(void)
{
	char text[2048];
	memset(text, '.', sizeof(text));
	for (unsigned n = 0; n <= 100; n++)
		weft_trace(api, filler, n, text, n < 100 ? 200 : sizeof(text));
}

static void *sleep_briefly(void *unused)
{
	usleep(1000);
	return unused;
}

static __attribute__((noinline)) int call_kernel(const char *path, int flags)
{
	weft_scope(api, outer, "kernel");
	pthread_t thread;
	if (pthread_create(&thread, NULL, sleep_briefly, NULL) || pthread_join(thread, NULL))
		abort();
	return open(path, flags);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	weft_prepare();
	if (strcmp(mode, "flood") == 0) {
		flood();
	} else if (strcmp(mode, "kernel") == 0) {
		close(call_kernel("/dev/null", O_RDONLY));
		call_kernel("/nonexistent", O_RDONLY);
	} else {
		emit_fields();
		emit_spans();
		emit_defined();
	}
	return 0;
}
