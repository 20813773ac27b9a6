/* Functions to patch whose arguments and results are floating-point numbers. */
#include "unaware.h"

PROBED double blend(double first, int count, float second, const char *name, double third)
{
	__asm__ volatile("" : "+r"(name));
	return first * count + second + third;
}

PROBED float halve(float whole)
{
	return whole / 2;
}

/* The ninth is passed on the stack. */
PROBED double many(double a, double b, double c, double d, double e, double f, double g, double h,
		   double ninth, long count)
{
	return (a + b + c + d + e + f + g + h + ninth) * (double)count;
}

int main(int argc, char **argv)
{
	(void)argv;
	for (int i = argc; i <= 3; i++)
		printf("%g %g\n", blend(1.5 * i, i, 0.25F, "name", -8), halve((float)i));
	printf("%g\n", many(argc, 2, 3, 4, 5, 6, 7, 8, 9.5, 2));
	return 7;
}
