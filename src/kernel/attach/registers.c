#include "kernel/attach/registers.h"

#include "base/memory.h"

struct fetch fetch_register(int offset)
{
	return (struct fetch){ FROM_BASE, .derefs = { { offset, 8, ACCESS_DIRECT } },
			       .deref_count = 1 };
}

int register_find(struct substring name)
{
	for (size_t i = 0; i < COUNT_OF(named_registers); i++)
		for (const char *at = named_registers[i].names; *at;
		     at += strcspn(at, " "), at += *at == ' ')
			if (strcspn(at, " ") == name.length &&
			    strncmp(at, name.text, name.length) == 0)
				return named_registers[i].offset;
	return -1;
}
