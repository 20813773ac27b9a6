/* What must not be probed as it asks: a resolver's choice is no function, and a marker has a float.
 */
#include <stdint.h>
#include <sys/sdt.h>

typedef int function(void);

static __attribute__((noinline)) int whole(void)
{
	return 1234567;
}

static __attribute__((used)) function *resolve(void)
{
	return (function *)((uintptr_t)whole + 1);
}

function chosen __attribute__((ifunc("resolve")));

int main(int argc, char **argv)
{
	double real = argc;
	DTRACE_PROBE1(test, real, real);
	return !argv;
}
