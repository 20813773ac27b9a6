/*
 * A program that knows nothing of weft, and leaks: it frees its visitors, but not their names.
 *
 *	cc -g leak.c -o leak
 *	weft record --preload malloc --stack -- ./leak
 *	weft report --outstanding
 */
#include <stdio.h>
#include <stdlib.h>

enum { VISITS = 100, NAME_SIZE = 48, REPLY_SIZE = 2 << 20 };

struct visitor {
	char *name;
};

static void *allocate(size_t size)
{
	void *block = malloc(size);
	if (!block)
		abort();
	return block;
}

static struct visitor *greet(int number)
{
	struct visitor *visitor = allocate(sizeof(*visitor));
	visitor->name = allocate(NAME_SIZE);
	snprintf(visitor->name, NAME_SIZE, "visitor %d", number);
	return visitor;
}

/* Large, but given back. */
static int render(const struct visitor *visitor)
{
	char *reply = allocate(REPLY_SIZE);
	int length = snprintf(reply, REPLY_SIZE, "Hello, %s.\n", visitor->name);
	free(reply);
	return length;
}

int main(void)
{
	int sent = 0;
	for (int number = 0; number < VISITS; number++) {
		struct visitor *visitor = greet(number);
		if (number % 50 == 0)
			sent += render(visitor);
		free(visitor); // NOLINT(clang-analyzer-unix.Malloc): the leak to find
	}
	printf("Sent %d bytes.\n", sent);
	return 0;
}
