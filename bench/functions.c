/* Functions to probe. Each line of input is "leaf COUNT" or "branch COUNT", and is answered with
 * the nanoseconds that a call took. */
#include "serve.h"

static volatile long total;

#define FUNCTION(name)                                   \
	long name(long n);                               \
	__attribute__((noinline)) long name(long n)      \
	{                                                \
		return total += n + (long)sizeof(#name); \
	}
// clang-format off
#define TEN(name) \
	FUNCTION(name##0) FUNCTION(name##1) FUNCTION(name##2) FUNCTION(name##3) FUNCTION(name##4) \
	FUNCTION(name##5) FUNCTION(name##6) FUNCTION(name##7) FUNCTION(name##8) FUNCTION(name##9)
#define HUNDRED(name) \
	TEN(name##0) TEN(name##1) TEN(name##2) TEN(name##3) TEN(name##4) \
	TEN(name##5) TEN(name##6) TEN(name##7) TEN(name##8) TEN(name##9)

HUNDRED(many0) HUNDRED(many1) HUNDRED(many2) HUNDRED(many3) HUNDRED(many4)
HUNDRED(many5) HUNDRED(many6) HUNDRED(many7) HUNDRED(many8) HUNDRED(many9)
FUNCTION(leaf)

static long (*volatile callback)(long) = many000;
// clang-format on

/* It calls through a pointer, so weft probes its return instruction. */
long branch(long n);
__attribute__((noinline)) long branch(long n)
{
	return callback(n) + 1;
}

int main(void)
{
	for (struct order order = { 0 }; serve_next(&order);)
		for (long i = 0; i < order.count; i++)
			(order.step == 'l' ? leaf : branch)(i);
	return 0;
}
