/* Emits the same rows as each of 16 events and 4 spans, so that one run can try 20 filters. */
#include <math.h>

#include "common.h"

WEFT_ENUM_TYPE(door, WEFT_LABEL("open", 1), WEFT_LABEL("shut", -2), WEFT_LABEL("it's odd", -1),
	       WEFT_LABEL("it's odd", 0));

/* clang-format off */
#define FIELDS                                                                                  \
	WEFT_U32(n), WEFT_I8(small), WEFT_STRING(word), WEFT_I64(big), WEFT_U64(huge),          \
		WEFT_F32(ratio), WEFT_ARRAY(I16, list), WEFT_F64(real), WEFT_TEXT(text),        \
		WEFT_ENUM(door, door)
#define EACH_EVENT(each) \
	each(e0) each(e1) each(e2) each(e3) each(e4) each(e5) each(e6) each(e7) each(e8) each(e9) each(e10) each(e11) each(e12) each(e13) each(e14) each(e15)
#define EACH_SPAN(each) each(s0) each(s1) each(s2) each(s3)

#define CALL(macro, ...) macro(__VA_ARGS__)
#define DECLARE_EVENT(name) CALL(WEFT_EVENT, row, name, FIELDS);
#define DECLARE_SPAN(name) CALL(WEFT_SPAN, row, name, FIELDS);
EACH_EVENT(DECLARE_EVENT)
EACH_SPAN(DECLARE_SPAN)
WEFT_EVENT(test, pair, WEFT_I32(a), WEFT_I64(b));
WEFT_EVENT(test, timed, WEFT_U64(duration));

static const int64_t integers[] = { 0, 1, -1, 2, 63, 64, -128, INT64_MAX, INT64_MIN, 1000, 7 };
static const double reals[] = { 0, 0.5, -1, 2, 1e30, NAN, 64 };
static const char *const words[] = { "tea", "teapot", "t*a", "steam", "a\\b" };
static const int16_t list[] = { 7, -1, 0, 2, -300 };

#define ROW                                                                                      \
	n, (int8_t)integers[n % 11], words[n % 5], integers[n * 3 % 11], integers[n * 7 % 10],   \
		(float)reals[n % 7], list + n % 2, n % 4, reals[n * 3 % 7], words[n * 2 % 5], 3, \
		(int)(n % 4) - 2
#define EMIT_EVENT(name) weft_trace(row, name, ROW);
#define EMIT_SPAN(name)                                      \
	{                                                    \
		struct weft_span span = weft_enter(row, name, ROW); \
		weft_exit_with(&span, (int)(n % 3) - 1);     \
	}

/* clang-format on */

/* Spans whose strings and arrays are too long for a span to keep, and change before its exit. */
static void emit_long_spans(void)
{
	char word[400], text[400];
	int16_t numbers[100];
	for (uint32_t n = 0; n < 30; n++) {
#define EMIT_LONG_SPAN(name)                                                                \
	{                                                                                   \
		snprintf(word, sizeof(word), "%*s", n % 7 ? 300 : 0, words[n % 5]);         \
		int length = snprintf(text, sizeof(text), "%300s", words[n * 2 % 5]);       \
		for (uint32_t i = 0; i < 100; i++)                                          \
			numbers[i] = list[(n + i) % 5];                                     \
		struct weft_span span = weft_enter(row, name, n, 0, word, 0, 0, 0, numbers, \
						   n % 4 ? 100 : 2, 0, text, length, 1);    \
		word[0] = text[0] = '\0';                                                   \
		memset(numbers, 0, sizeof(numbers));                                        \
		weft_exit_with(&span, (int)(n % 3) - 1);                                    \
	}
		EACH_SPAN(EMIT_LONG_SPAN)
	}
}

int main(int argc, char **argv)
{
	if (argc > 1 && is(argv[1], "long")) {
		emit_long_spans();
		return 0;
	}
	for (uint32_t n = 0; n < 30; n++) {
		EACH_EVENT(EMIT_EVENT)
		EACH_SPAN(EMIT_SPAN)
		weft_trace(test, pair, (int32_t)n, -(int64_t)n);
		weft_trace(test, timed, n);
	}
	return 0;
}
