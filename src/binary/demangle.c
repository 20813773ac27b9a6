#include "binary/demangle.h"

#define HAVE_DECL_BASENAME 1
#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> /* as Red Hat installs it */
#endif
#include <setjmp.h>
#include <string.h>

struct demangling {
	/* The size is bounded, since a mangled name can double in length with every few bytes. */
	char plain[65536];
	size_t length;
	jmp_buf too_long;
};

static void take_piece(const char *piece, size_t length, void *argument)
{
	struct demangling *demangling = argument;
	// There is no other way to stop libiberty, which keeps its work on the stack.
	if (length > sizeof(demangling->plain) - demangling->length)
		longjmp(demangling->too_long, 1);
	memcpy(demangling->plain + demangling->length, piece, length);
	demangling->length += length;
}

static bool expand(struct demangling *demangling, const char *name, int options)
{
	if (setjmp(demangling->too_long))
		return false;
	// Try Rust first, because its older names are valid C++ names too.
	demangling->length = 0;
	if (rust_demangle_callback(name, 0, take_piece, demangling))
		return true;
	demangling->length = 0;
	return cplus_demangle_v3_callback(name, options, take_piece, demangling);
}

char *demangle(const char *name, bool with_parameters)
{
	struct demangling demangling;
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R') ||
	    !expand(&demangling, name, with_parameters ? DMGL_PARAMS | DMGL_ANSI : 0))
		return NULL;
	char *plain = strndup(demangling.plain, demangling.length);
	// Remove the ABI tags, which are not part of the name in the source.
	for (char *tag = plain, *end;
	     tag && (tag = strstr(tag, "[abi:")) && (end = strchr(tag, ']'));)
		memmove(tag, end + 1, strlen(end + 1) + 1);
	return plain;
}
