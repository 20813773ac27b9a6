#include "base/float_text.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef unsigned __int128 uint128;

static const uint64_t powers_of_ten[] = {
	1,
	10,
	100,
	1000,
	10000,
	100000,
	1000000,
	10000000,
	100000000,
	1000000000,
	10000000000,
	100000000000,
	1000000000000,
	10000000000000,
	100000000000000,
	1000000000000000,
	10000000000000000,
};

/* Appends `digits` / 10^`places`, without trailing zeros after the first decimal. */
static void put_fixed(struct text *text, uint64_t digits, unsigned places)
{
	uint64_t whole = places < COUNT_OF(powers_of_ten) ? digits / powers_of_ten[places] : 0;
	uint64_t fraction = digits - (whole ? whole * powers_of_ten[places] : 0);
	text_unsigned(text, whole, 0);
	text_putc(text, '.');
	for (; places > 17 || (places == 17 && fraction < powers_of_ten[16]); places--)
		text_putc(text, '0');
	text_unsigned(text, fraction, places > 16 ? 0 : places);
	while (text->data[text->length - 1] == '0' && text->data[text->length - 2] != '.')
		text->length--;
}

/*
 * Appends a positive number in the range where %g would print no exponent. Such a number is
 * mantissa / 2^shift with a small enough shift that 128-bit arithmetic on it is exact.
 */
static void put_without_exponent(struct text *text, double number, bool is_float)
{
	int bits = is_float ? FLT_MANT_DIG : DBL_MANT_DIG, exponent, leading = 0;
	uint64_t mantissa = (uint64_t)(frexp(number, &exponent) * (double)(UINT64_C(1) << bits));
	int shift = bits - exponent;
	while (number >= (double)powers_of_ten[leading])
		leading++;
	while (leading <= 0 && (uint128)mantissa * powers_of_ten[1 - leading] < (uint128)1 << shift)
		leading--;
	unsigned places = (is_float ? FLT_DIG : DBL_DIG) - leading;
	uint128 scale = (uint128)powers_of_ten[places / 2] * powers_of_ten[places - places / 2];
	for (;; places++, scale *= 10) {
		uint128 exact = mantissa * scale, half = (uint128)1 << (shift - 1);
		uint64_t digits = (exact + half - 1 + (exact >> shift & 1)) >> shift;
		uint128 shown = (uint128)digits << shift;
		// The digits suffice if they are nearer to this number than to its neighbours.
		// Those are `scale` away, except that the one below a power of two is half as far.
		bool is_below = shown < exact, is_power = !(mantissa & (mantissa - 1));
		if ((is_below ? exact - shown : shown - exact) << (1 + (is_below && is_power)) <
		    scale) {
			put_fixed(text, digits, places);
			return;
		}
	}
}

void text_float(struct text *text, double number, bool is_float)
{
	double size = fabs(number);
	if (!size || (size >= 1e-3 && size < (is_float ? 999999 : 1e14))) {
		text_puts(text, signbit(number) ? "-" : "");
		if (size)
			put_without_exponent(text, size, is_float);
		else
			text_puts(text, "0.0");
		return;
	}
	char digits[32];
	for (int precision = is_float ? FLT_DIG : DBL_DIG; precision <= DBL_DECIMAL_DIG;
	     precision++) {
		snprintf(digits, sizeof(digits), "%.*g", precision, number);
		if (is_float ? strtof(digits, NULL) == (float)number :
			       strtod(digits, NULL) == number)
			break;
	}
	text_puts(text, digits);
	if (!strpbrk(digits, ".e"))
		text_puts(text, ".0");
}
