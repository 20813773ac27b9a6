/* Checks the fast ways of printing numbers against printf(). */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/float_text.h"
#include "unit.h"

enum { TRIES = 100000 };

static uint64_t random_number(void)
{
	static uint64_t state = 1;
	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

TEST(integers)
{
	for (int i = 0; i < TRIES; i++) {
		uint64_t number = random_number() >> i % 64;
		int width = i % 17;
		scoped_text struct text quick = { 0 }, usual = { 0 };
		text_unsigned(&quick, number, width);
		text_hex(&quick, number, width);
		text_signed(&quick, (int64_t)number);
		text_nanoseconds(&quick, number % 1000000000);
		text_printf(&usual, "%0*" PRIu64 "%0*" PRIx64 "%" PRId64 "%09" PRIu64, width,
			    number, width, number, (int64_t)number, number % 1000000000);
		assert_string_equal(text_string(&quick), text_string(&usual));
	}
}

static void check_real(double number, bool is_float)
{
	scoped_text struct text quick = { 0 }, usual = { 0 };
	number = is_float ? (float)number : number;
	text_float(&quick, number, is_float);
	for (int digits = is_float ? 6 : 15; digits <= 17; digits++) {
		usual.length = 0;
		text_printf(&usual, "%.*g", digits, number);
		if ((is_float ? strtof(text_string(&usual), NULL) :
				strtod(text_string(&usual), NULL)) == number)
			break;
	}
	text_puts(&usual, strpbrk(text_string(&usual), ".e") ? "" : ".0");
	assert_string_equal(text_string(&quick), text_string(&usual));
}

TEST(reals)
{
	for (int i = 0; i < TRIES; i++) {
		double power = pow(10, i / 2 % 24 - 6);
		check_real(ldexp((double)(int64_t)random_number(), i / 2 % 70 - 78), i % 2);
		check_real((double)(random_number() % 100000) / power, i % 2);
		check_real(i % 5 ? nextafter(power, i % 3 * power) : ldexp(i % 7, i % 67 - 14),
			   i % 2);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(integers), cmocka_unit_test(reals) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
