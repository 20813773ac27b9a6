#include "binary/dwarf_inlined.h"

#include <dwarf.h>
#include <stdlib.h>

#include "base/string_map.h"
#include "binary/debug_info.h"
#include "binary/dwarf_scopes.h"

enum { NESTING_MAX = 256 };

/* An inlined call as DWARF lists it. */
struct listed_call {
	struct inlined_function *function;
	Dwarf_Die entry;
	uint64_t address;
	bool is_split_part; /* the rest of a call that has already begun; see is_split_part() */
};

/* The inlined calls in one compilation unit. */
struct unit_calls {
	Dwarf_Die unit;
	struct listed_call *items;
	size_t count;
	/* GCC compiled the unit, and so recorded where each inlined call begins. */
	bool marks_calls;
	bool are_lines_read;
};

struct inlined_index {
	struct elf_object *object;
	struct inlined_function **functions;
	size_t function_count;
	struct symbol_table names;
	struct string_map by_name; /* functions, by their names */
	struct map by_origin;	   /* functions, by the addresses of their abstract entries */
	struct map units;	   /* struct unit_calls, by the address of the unit's entry */
	struct map walked;	   /* the start addresses of the functions that have been read */
	struct scope_cache scopes;
};

static Dwarf_Word attribute_number(Dwarf_Die *entry, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;
	dwarf_formudata(dwarf_attr_integrate(entry, name, &attribute), &number);
	return number;
}

static const char *attribute_string(Dwarf_Die *entry, unsigned name)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr_integrate(entry, name, &attribute));
}

/*
 * Appends a function's scopes, since GCC gives no mangled name to one that is private to its file.
 */
static void put_scopes(struct inlined_index *index, struct text *out, Dwarf_Die *origin)
{
	Dwarf_Attribute attribute;
	Dwarf_Die declaration = *origin;
	dwarf_formref_die(dwarf_attr(origin, DW_AT_specification, &attribute), &declaration);
	scope_cache_put_names(&index->scopes, &declaration, out);
}

/* Returns the name that a symbol for the function would have, or NULL. The caller frees it. */
static char *name_of(struct inlined_index *index, Dwarf_Die *origin)
{
	const char *mangled = attribute_string(origin, DW_AT_linkage_name),
		   *own = attribute_string(origin, DW_AT_name);
	if (mangled && (text_has_prefix(mangled, "_Z") || text_has_prefix(mangled, "_R")))
		return xstrdup(mangled);
	if (!own || !*own)
		return NULL;
	Dwarf_Die unit;
	int language = dwarf_diecu(origin, &unit, NULL, NULL) ? dwarf_srclang(&unit) : -1;
	struct text name = { 0 };
	if (language == DW_LANG_C_plus_plus || language == DW_LANG_C_plus_plus_11 ||
	    language == DW_LANG_C_plus_plus_14)
		put_scopes(index, &name, origin);
	text_puts(&name, own);
	return text_take(&name);
}

static struct inlined_function *add_function(struct inlined_index *index, Dwarf_Die *origin)
{
	struct inlined_function *function = map_get(&index->by_origin, (uintptr_t)origin->addr);
	scoped_free char *name = function ? NULL : name_of(index, origin);
	if (!name)
		return function;
	struct string_map_entry *named = string_map_enter(&index->by_name, string_key(name));
	if (!(function = named->value)) {
		function = named->value = xcalloc(1, sizeof(*function));
		function->name = named->key;
		*array_push(index->names.items, index->names.count) =
			(struct symbol){ function->name, .address = index->function_count };
		*array_push(index->functions, index->function_count) = function;
	}
	map_put(&index->by_origin, (uintptr_t)origin->addr, function);
	return function;
}

static uint64_t start_of(Dwarf_Die *entry)
{
	Dwarf_Addr base, start = 0, end;
	if (dwarf_entrypc(entry, &start) != 0 && dwarf_ranges(entry, 0, &base, &start, &end) <= 0)
		return 0;
	return start;
}

/* The functions and inlined calls that an entry is inside, innermost first. */
struct enclosing {
	const void *origin;
	const struct enclosing *outer;
};

/*
 * GCC splits a function into a head and a part that the head calls, and may then inline that part.
 * DWARF shows this as the function calling itself from the place where it is declared.
 */
static bool is_split_part(Dwarf_Die *call, Dwarf_Die *origin, const struct enclosing *enclosing)
{
	while (enclosing && enclosing->origin != origin->addr)
		enclosing = enclosing->outer;
	return enclosing &&
	       attribute_number(call, DW_AT_call_line) ==
		       attribute_number(origin, DW_AT_decl_line) &&
	       attribute_number(call, DW_AT_call_column) ==
		       attribute_number(origin, DW_AT_decl_column);
}

static void add_call(struct inlined_index *index, struct unit_calls *unit, Dwarf_Die *entry,
		     Dwarf_Die *origin, const struct enclosing *enclosing)
{
	uint64_t address = start_of(entry);
	struct inlined_function *function = address ? add_function(index, origin) : NULL;
	if (!function)
		return;
	struct listed_call *call = array_push(unit->items, unit->count);
	*call = (struct listed_call){ function, *entry, address,
				      is_split_part(entry, origin, enclosing) };
	if (!call->is_split_part)
		*array_push(function->copies, function->copy_count) =
			(struct inlined_copy){ address, *entry, true, unit->marks_calls };
}

/*
 * Returns whether the function's code is in the file and has not been read yet. The linker keeps
 * only one of a function's identical definitions, but every unit still describes its own.
 */
static bool is_new_code(struct inlined_index *index, Dwarf_Die *function)
{
	uint64_t start = start_of(function);
	return start && object_offset_of(index->object, start, PF_X, &(uint64_t){ 0 }) &&
	       !map_put(&index->walked, start, index);
}

/*
 * Collects the inlined calls below `parent`. `enclosing` is NULL outside of any function whose code
 * is in the file.
 */
static void walk(struct inlined_index *index, struct unit_calls *unit, Dwarf_Die *parent,
		 const struct enclosing *enclosing, int depth)
{
	Dwarf_Die child;
	for (int more = depth < NESTING_MAX ? dwarf_child(parent, &child) : 1; more == 0;
	     more = dwarf_siblingof(&child, &child)) {
		int tag = dwarf_tag(&child);
		if (tag == DW_TAG_inlined_subroutine && enclosing) {
			Dwarf_Die origin = debug_info_origin(&child);
			add_call(index, unit, &child, &origin, enclosing);
			walk(index, unit, &child, &(struct enclosing){ origin.addr, enclosing },
			     depth + 1);
		} else if (tag == DW_TAG_subprogram && !dwarf_hasattr(&child, DW_AT_declaration)) {
			struct enclosing own = { debug_info_origin(&child).addr, NULL };
			walk(index, unit, &child, is_new_code(index, &child) ? &own : NULL,
			     depth + 1);
		} else if (tag == DW_TAG_lexical_block || tag == DW_TAG_namespace ||
			   tag == DW_TAG_module || tag == DW_TAG_structure_type ||
			   tag == DW_TAG_class_type || tag == DW_TAG_union_type ||
			   tag == DW_TAG_try_block || tag == DW_TAG_catch_block) {
			walk(index, unit, &child, enclosing, depth + 1);
		}
	}
}

struct inlined_index *inlined_index_create(struct elf_object *object)
{
	struct inlined_index *index = xcalloc(1, sizeof(*index));
	index->object = object;
	Dwarf *dwarf = debug_info_dwarf(object_debug_info(object));
	Dwarf_Die unit;
	for (Dwarf_CU *at = NULL;
	     dwarf && dwarf_get_units(dwarf, at, &at, NULL, NULL, &unit, NULL) == 0;) {
		if (!unit.addr || dwarf_tag(&unit) != DW_TAG_compile_unit)
			continue;
		struct unit_calls *calls = xcalloc(1, sizeof(*calls));
		calls->unit = unit;
		const char *producer = attribute_string(&unit, DW_AT_producer);
		calls->marks_calls = producer && text_has_prefix(producer, "GNU ");
		map_put(&index->units, (uintptr_t)unit.addr, calls);
		walk(index, calls, &unit, NULL, 0);
		scope_cache_clear(&index->scopes);
	}
	return index;
}

static void destroy_unit(void *calls)
{
	free(((struct unit_calls *)calls)->items);
	free(calls);
}

void inlined_index_destroy(struct inlined_index *index)
{
	for (size_t i = 0; i < index->function_count; i++) {
		free(index->functions[i]->copies);
		free(index->functions[i]);
	}
	free(index->functions);
	symbol_table_destroy(&index->names);
	string_map_destroy(&index->by_name, NULL);
	map_destroy(&index->by_origin, NULL);
	map_destroy(&index->units, destroy_unit);
	map_destroy(&index->walked, NULL);
	scope_cache_clear(&index->scopes);
	free(index);
}

const struct symbol_table *inlined_names(const struct inlined_index *index)
{
	return &index->names;
}

struct inlined_function *inlined_function_of(const struct inlined_index *index,
					     const struct symbol *name)
{
	return index->functions[name->address];
}

struct inlined_function *inlined_function_at(struct inlined_index *index, uint64_t address)
{
	Dwarf_Die function;
	if (!object_function_entry(index->object, address, &function))
		return NULL;
	Dwarf_Die origin = debug_info_origin(&function);
	scoped_free char *name = name_of(index, &origin);
	return name ? string_map_get(&index->by_name, string_key(name)) : NULL;
}

/*
 * When GCC duplicates an inlined call, as by unrolling a loop, DWARF still has one entry with one
 * address. The line table has them all: each begins with a statement at the function's name.
 */

/* The calls of the functions that are declared at one place in the source. */
struct declared_calls {
	const struct listed_call **items;
	size_t count;
	bool is_from_macro; /* then every statement of the function has that position */
};

static struct string_key position_key(const char *file, uint64_t line, uint64_t column)
{
	return tagged_key(file ? basename(file) : "", column << 32 | line);
}

static struct declared_calls *declared_at_row(const struct string_map *positions, Dwarf_Line *row)
{
	int line = 0, column = 0;
	dwarf_lineno(row, &line);
	dwarf_linecol(row, &column);
	return string_map_get(positions,
			      position_key(dwarf_linesrc(row, NULL, NULL), line, column));
}

static bool is_statement(Dwarf_Line *row)
{
	bool begins = false, ends_sequence = true;
	dwarf_linebeginstatement(row, &begins);
	dwarf_lineendsequence(row, &ends_sequence);
	return begins && !ends_sequence;
}

/*
 * Adds a copy at `address`, where the line table shows one of `calls` beginning, unless DWARF lists
 * it already or it is not clear which function it belongs to.
 */
static void add_unlisted_copy(const struct inlined_index *index, const struct declared_calls *calls,
			      uint64_t address)
{
	struct address_range outer_function;
	if (calls->is_from_macro || !object_function_at(index->object, address, &outer_function) ||
	    outer_function.start == address)
		return;
	const struct listed_call *containing = NULL, *near = NULL;
	bool is_one_function = true;
	for (size_t i = 0; i < calls->count; i++) {
		const struct listed_call *call = calls->items[i];
		if (call->address == address)
			return;
		// An inner call is listed after the one that it is in.
		Dwarf_Die entry = call->entry;
		containing = dwarf_haspc(&entry, address) > 0 ? call : containing;
		if (call->address < outer_function.start || call->address >= outer_function.end)
			continue;
		is_one_function &= !call->is_split_part &&
				   (!near || near->function == call->function);
		near = call;
	}
	const struct listed_call *call = containing ? containing : is_one_function ? near : NULL;
	if (!call || call->is_split_part)
		return;
	struct inlined_function *function = call->function;
	// Units that share a function repeat its rows.
	for (size_t i = 0; i < function->copy_count; i++)
		if (function->copies[i].address == address)
			return;
	*array_push(function->copies, function->copy_count) =
		(struct inlined_copy){ address, call->entry, containing, true };
}

static void destroy_declared(void *calls)
{
	free(((struct declared_calls *)calls)->items);
	free(calls);
}

static void read_lines(const struct inlined_index *index, struct unit_calls *unit)
{
	struct string_map positions = { 0 };
	for (struct listed_call *call = unit->items; call < unit->items + unit->count; call++) {
		Dwarf_Die origin = debug_info_origin(&call->entry);
		Dwarf_Word column = attribute_number(&origin, DW_AT_decl_column);
		if (!column || !unit->marks_calls || !dwarf_hasattr(&call->entry, DW_AT_entry_pc))
			continue;
		struct string_key key = position_key(dwarf_decl_file(&origin),
						     attribute_number(&origin, DW_AT_decl_line),
						     column);
		struct declared_calls *calls = string_map_get(&positions, key);
		if (!calls)
			string_map_put(&positions, key, calls = xcalloc(1, sizeof(*calls)));
		*array_push(calls->items, calls->count) = call;
	}

	Dwarf_Lines *rows = NULL;
	size_t row_count = 0;
	if (string_map_count(&positions) && dwarf_getsrclines(&unit->unit, &rows, &row_count) != 0)
		row_count = 0;
	for (int pass = 0; pass < 2; pass++) {
		const struct declared_calls *previous = NULL;
		for (size_t i = 0; i < row_count; i++) {
			Dwarf_Line *row = dwarf_onesrcline(rows, i);
			if (!is_statement(row))
				continue;
			struct declared_calls *calls = declared_at_row(&positions, row);
			Dwarf_Addr address;
			if (calls && pass == 0)
				calls->is_from_macro |= calls == previous;
			else if (calls && dwarf_lineaddr(row, &address) == 0)
				add_unlisted_copy(index, calls, address);
			previous = calls;
		}
	}
	string_map_destroy(&positions, destroy_declared);
}

static int compare_copies(const void *a, const void *b)
{
	const struct inlined_copy *x = a, *y = b;
	if (x->address != y->address)
		return x->address < y->address ? -1 : 1;
	return ((uintptr_t)x->entry.addr > (uintptr_t)y->entry.addr) -
	       ((uintptr_t)x->entry.addr < (uintptr_t)y->entry.addr);
}

void inlined_function_complete(struct inlined_index *index, struct inlined_function *function)
{
	for (size_t i = 0; i < function->copy_count; i++) {
		Dwarf_Die unit;
		struct unit_calls *calls =
			dwarf_diecu(&function->copies[i].entry, &unit, NULL, NULL) ?
				map_get(&index->units, (uintptr_t)unit.addr) :
				NULL;
		if (calls && !calls->are_lines_read) {
			calls->are_lines_read = true;
			read_lines(index, calls);
		}
	}
	if (function->copy_count)
		qsort(function->copies, function->copy_count, sizeof(*function->copies),
		      compare_copies);
}
