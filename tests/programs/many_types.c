/* Usage: many_types COUNT LENGTH. Makes events as weft.h would, with field names of that length. */
#include "common.h"

int main(int argc, char **argv)
{
	check(argc == 3);
	for (long i = 0; i < number(argv[1]); i++) {
		char declaration[8192];
		snprintf(declaration, sizeof(declaration), "event.13.many.e%ld.u32.n%0*d", i,
			 (int)number(argv[2]), 0);
		struct weft_event_ event = WEFT_UNBOUND_(event, declaration, NULL);
		const uint64_t values[] = { i };
		if (weft_on_(&event))
			weft_emit_(&event, values);
	}
	return 0;
}
