#include "binary/dwarf_lines.h"

#include <dwarf.h>

#include "binary/debug_info.h"

enum { NESTING_MAX = 64 };

static const char *function_name(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(function, DW_AT_linkage_name, &attribute));
	// In C, a linkage name is only an alias, so the plain name is better.
	if (!name || (!text_has_prefix(name, "_Z") && !text_has_prefix(name, "_R")))
		name = dwarf_formstring(dwarf_attr_integrate(function, DW_AT_name, &attribute));
	return name ? name : "";
}

/* Moves `scope` to its child block or inlined call that contains `address`, if there is one. */
static bool descend(Dwarf_Die *scope, uint64_t address)
{
	Dwarf_Die child;
	for (int more = dwarf_child(scope, &child); more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    dwarf_haspc(&child, address) > 0) {
			*scope = child;
			return true;
		}
	}
	return false;
}

static void locate_call(Dwarf_Die *unit, Dwarf_Die *call, struct source_location *location)
{
	Dwarf_Attribute attribute;
	Dwarf_Word index = UINT32_MAX, line = 0;
	Dwarf_Files *files;
	dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &index);
	dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &line);
	location->file = dwarf_getsrcfiles(unit, &files, NULL) == 0 ?
				 dwarf_filesrc(files, index, NULL, NULL) :
				 NULL;
	location->line = line;
}

void source_locations_find(struct elf_object *object, uint64_t address,
			   struct source_locations *ret)
{
	ret->count = 0;
	Dwarf_Die unit, scope, calls[NESTING_MAX];
	if (!debug_info_unit_at(object_debug_info(object), address, &unit))
		return;
	struct address_range extent;
	size_t depth = 0;
	if (object_function_at(object, address, &extent) &&
	    object_function_entry(object, extent.start, &scope)) {
		calls[depth++] = scope;
		while (depth < NESTING_MAX && descend(&scope, address))
			if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
				calls[depth++] = scope;
	}

	Dwarf_Line *row = dwarf_getsrc_die(&unit, address);
	int line = 0;
	dwarf_lineno(row, &line);
	struct source_location location = { "", dwarf_linesrc(row, NULL, NULL), line };
	for (; depth > 1; depth--) {
		location.function = function_name(&calls[depth - 1]);
		// Leave out the functions that weft.h inlines, which are not the user's code.
		if (ret->count < SOURCE_LOCATIONS_MAX - 1 &&
		    !text_has_prefix(location.function, "weft_") &&
		    !(location.file && strcmp(basename(location.file), "weft.h") == 0))
			ret->items[ret->count++] = location;
		locate_call(&unit, &calls[depth - 1], &location);
	}
	location.function = depth ? function_name(calls) : "";
	ret->items[ret->count++] = location;
}
