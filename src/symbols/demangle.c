#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <string.h>

char *demangle(const char *name, bool with_parameters)
{
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return NULL;
	// Rust's older names are valid C++ names too.
	char *plain = rust_demangle(name, 0);
	plain = plain ? plain :
			cplus_demangle_v3(name, with_parameters ? DMGL_PARAMS | DMGL_ANSI : 0);
	// No source has these tags.
	for (char *tag = plain, *end;
	     tag && (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));)
		memmove(tag, end + 1, strlen(end + 1) + 1);
	return plain;
}
