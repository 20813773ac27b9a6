#include "probe/find_functions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "binary/dwarf_prototypes.h"
#include "binary/ifunc_resolver.h"
#include "binary/symbol_search.h"
#include "binary/usdt_markers.h"

struct function_search {
	struct probe_finder *finder;
	const struct probe_spec *spec;
	struct elf_object *object; /* NULL in the kernel */
	bool is_wild;
	/* The functions with code of their own that the spec matches. */
	struct symbol_matches symbols;
	struct inlined_index *inlined;	     /* NULL if inlined copies are not looked for */
	struct symbol_matches inlined_names; /* the inlined functions that the spec matches */
	/* the names that several of a wildcard's matches share */
	struct string_map overloads;
	struct map done; /* the inlined functions that have been added */
};

/* Returns the name that the kernel gives a probe definition without one. The caller frees it. */
static char *definition_name(const struct probe_spec *spec, const struct probe *probe)
{
	char letter = spec->form == PROBE_HIT ? 'p' : 'r';
	uint64_t offset = 0;
	if (!probe->object)
		return spec->symbol ?
			       xasprintf("%c_%s_%" PRIu64, letter, spec->symbol, spec->offset) :
			       xasprintf("%c_0x%" PRIx64, letter, spec->offset);
	object_offset_of(probe->object, probe->address, 0, &offset);
	const char *file = basename(probe->object->path);
	return xasprintf("p_%.*s_0x%" PRIx64, (int)strcspn(file, ".-_"), file, offset);
}

/*
 * Returns whether a marker's semaphore is at this file offset. The kernel adds to the word there,
 * which would corrupt any other variable.
 */
static bool is_semaphore(const struct elf_object *object, uint64_t offset)
{
	size_t count = 0;
	scoped_free struct usdt_marker *markers = object ? usdt_markers_read(object, &count) : NULL;
	uint64_t marker_offset;
	for (size_t i = 0; i < count; i++)
		if (markers[i].semaphore &&
		    object_offset_of(object, markers[i].semaphore, PF_W, &marker_offset) &&
		    marker_offset == offset)
			return true;
	return false;
}

/* Returns the SYMBOL of a selector that names this function and no other. The caller frees it. */
static char *exact_symbol(const struct function_search *search, const struct symbol *symbol,
			  const char *plain)
{
	const struct probe_spec *spec = search->spec;
	if (!search->is_wild && search->object)
		return probe_quote_symbol(spec->symbol);
	if (!search->is_wild)
		return spec->file ? xasprintf("%s@%s", spec->symbol, spec->file) :
				    probe_quote_symbol(spec->symbol);
	bool is_ambiguous = overloads_have(&search->overloads, plain) ||
			    symbol_variant(symbol->name) == VARIANT_PART || strchr(plain, '@');
	bool has_version = symbol->version && strchr(spec->symbol, '@');
	scoped_free char *whole = xasprintf("%s%s%s", is_ambiguous ? symbol->name : plain,
					    has_version ? "@" : "",
					    has_version ? symbol->version : "");
	return probe_quote_symbol(whole);
}

/* Cuts `name` to fit an event's, and keeps it apart from others with a hash of the whole. */
static char *shorten(char *name)
{
	enum { FITS = EVENT_NAME_MAX - (sizeof("_entry") - 1), MARK_SIZE = sizeof("...12345678") };
	size_t length = strlen(name), kept = FITS + 1 - MARK_SIZE;
	if (length <= FITS)
		return name;
	uint32_t hash = (uint32_t)bytes_hash(HASH_START, name, length);
	// Do not cut a character of UTF-8 in two.
	while (kept && (name[kept] & 0xc0) == 0x80)
		kept--;
	snprintf(name + kept, MARK_SIZE, "...%08" PRIx32, hash);
	return name;
}

/* Returns the event's name for a function that the spec has matched. The caller frees it. */
static char *event_name(const struct function_search *search, const struct symbol *symbol)
{
	if (search->spec->symbol && !search->is_wild)
		return xstrdup(search->spec->symbol);
	// Demangling drops the suffix, but a part's events must not pass for calls of the function.
	scoped_free char *plain = symbol_plain_name(symbol);
	bool needs_suffix = symbol_variant(symbol->name) == VARIANT_PART &&
			    symbol_variant(plain) != VARIANT_PART;
	return shorten(
		xasprintf("%s%s", plain,
			  needs_suffix ? symbol->name + symbol_source_length(symbol->name) : ""));
}

static bool is_described(const struct function_search *search, uint64_t address)
{
	return search->object && object_function_entry(search->object, address, &(Dwarf_Die){ 0 });
}

static void note_gap(const struct function_search *search, enum gap_kind kind,
		     const struct symbol *symbol)
{
	if (search->finder->catalog->request.depth != DEPTH_ADDRESSES)
		return;
	scoped_free char *name = event_name(search, symbol), *plain = symbol_plain_name(symbol);
	if (!finder_excludes(search->finder, search->object, name, plain))
		probe_gaps_add(&search->finder->gaps, kind, name);
}

/*
 * Follows an ifunc resolver, and sets `probe->is_start` and the function's start. Returns why the
 * probe cannot be placed at its address, or NULL.
 */
static const char *resolve_address(struct probe_finder *finder, struct probe *probe,
				   uint64_t *ret_start)
{
	const struct probe_spec *spec = finder->spec;
	const struct symbol *symbol = probe->symbol;
	struct elf_object *object = probe->object;
	const char *reason = NULL;
	struct address_range extent = { symbol ? symbol->address : 0, 0 };
	probe->is_resolver = spec->symbol && symbol && symbol->kind == SYMBOL_IFUNC;
	if (probe->is_resolver && finder->catalog->request.depth == DEPTH_ADDRESSES) {
		reason = ifunc_resolve(&finder->catalog->objects, object, extent.start, finder->pid,
				       &extent.start);
		probe->address = extent.start + spec->offset;
	} else if (object && !spec->symbol) {
		object_function_at(object, probe->address, &extent);
	} else if (spec->symbol && spec->offset) {
		const struct symbol *holder = symbol_table_at(
			object ? &object->symbols : &finder->catalog->kallsyms, probe->address);
		reason = holder && holder->address == extent.start ?
				 NULL :
				 "the offset is past the function's end";
	}
	if (spec->semaphore && !is_semaphore(object, spec->semaphore))
		reason = "no marker of the file has its semaphore at that offset";
	probe->is_start = probe->address == extent.start;
	if (!reason && spec->form != PROBE_HIT && !probe->is_start)
		reason = "a return probe takes a whole function, and this is not the start of one";
	*ret_start = extent.start;
	return reason;
}

static void add_function(const struct function_search *search, const struct symbol *symbol,
			 uint64_t address, bool is_one_of_several)
{
	const struct probe_spec *spec = search->spec;
	struct probe probe = { .object = search->object,
			       .address = address,
			       .symbol = symbol,
			       .semaphore = spec->semaphore,
			       .is_one_of_several = is_one_of_several };
	uint64_t start;
	const char *reason = resolve_address(search->finder, &probe, &start);
	scoped_free char *name = spec->is_definition || !symbol ? definition_name(spec, &probe) :
								  event_name(search, symbol);
	// An event that is named after the source's function must have that function's arguments.
	probe.is_copy = spec->symbol && symbol && !spec->is_definition && probe.is_start &&
			symbol_variant(symbol->name) >= VARIANT_CLONE &&
			symbol_variant(name) == VARIANT_NONE;
	if (probe.is_copy && !is_described(search, address))
		note_gap(search, GAP_CLONE_ARGUMENTS, symbol);

	scoped_free char *plain = symbol ? symbol_plain_name(symbol) : NULL;
	scoped_free char *function = spec->symbol && symbol ? exact_symbol(search, symbol, plain) :
							      NULL;
	scoped_free char *place =
		!function      ? xasprintf("0x%" PRIx64, spec->offset) :
		probe.is_start ? xstrdup(function) :
				 xasprintf("%s+0x%" PRIx64, function, probe.address - start);
	finder_add_site(search->finder, probe, name, place, probe.is_start ? plain : NULL, reason);
}

/* Where the compiler has merged two copies, all that is left of one is a jump to the other. */
static bool is_merged(struct code_reader *reader, const struct inlined_function *function,
		      const struct inlined_copy *copy)
{
	uint64_t target = code_jump_target(reader, copy->address);
	for (size_t i = 0; target && target != copy->address && i < function->copy_count; i++)
		if (function->copies[i].address == target)
			return true;
	return false;
}

/* Adjusts the copy's address by its machine code. Returns false if it is not to be probed. */
static bool adjust_copy_address(const struct function_search *search,
				const struct inlined_function *function,
				const struct symbol *symbol, struct inlined_copy *copy)
{
	if (search->finder->inlined_count++ >= finder_limit(search->finder)) {
		note_gap(search, GAP_TOO_MANY_COPIES, symbol);
		return false;
	}
	struct code_reader *reader = catalog_code_reader(search->finder->catalog, search->object);
	// The padding that aligns a caller's loop counts as the code after it, but runs only once.
	if (!copy->is_marked)
		copy->address = code_skip_padding(reader, copy->address);
	note_gap(search, GAP_INEXACT_COPIES, symbol);
	if (is_merged(reader, function, copy))
		return false;
	uint64_t probe_address = code_next_safe_address(reader, copy->address);
	// The parameters' locations hold only within the copy.
	copy->is_described &= probe_address == copy->address ||
			      dwarf_haspc(&copy->entry, probe_address) > 0;
	copy->address = probe_address;
	return true;
}

/*
 * Adds a site for each inlined copy of `function`. With `has_own_code`, `symbol` is the function's
 * out-of-line code, and otherwise an entry of inlined_names().
 */
static void add_inlined(struct function_search *search, struct inlined_function *function,
			const struct symbol *symbol, bool has_own_code)
{
	struct probe_finder *finder = search->finder;
	const struct probe_spec *spec = search->spec;
	bool is_listing = finder->catalog->request.depth != DEPTH_ADDRESSES;
	if (!function || !function->copy_count ||
	    map_put(&search->done, (uintptr_t)function, search) || (is_listing && has_own_code))
		return;
	if (spec->is_definition || spec->form != PROBE_HIT) {
		note_gap(search, spec->form == PROBE_HIT ? GAP_ONE_PLACE : GAP_INLINED_RETURN,
			 symbol);
		return;
	}
	scoped_free char *name = event_name(search, symbol), *plain = symbol_plain_name(symbol);
	scoped_free char *place = exact_symbol(search, symbol, plain);
	if (finder_excludes(finder, search->object, name, plain))
		return;
	if (!is_listing)
		inlined_function_complete(search->inlined, function);
	// A listing shows each function once.
	for (size_t i = 0; i < (is_listing ? 1 : function->copy_count); i++) {
		struct inlined_copy copy = function->copies[i];
		if (!is_listing && !adjust_copy_address(search, function, symbol, &copy))
			continue;
		struct probe probe = {
			.object = search->object,
			.address = copy.address,
			.symbol = symbol_table_at(&search->object->symbols, copy.address),
			.is_copy = true,
			.is_one_of_several = has_own_code || function->copy_count > 1,
			.inlined = copy,
		};
		finder_add_site(finder, probe, name, place, plain, NULL);
	}
}

/* Returns whether the spec itself names one of the compiler's variants, as "f.isra.0" does. */
static bool names_variant(const struct function_search *search, const struct symbol *symbol)
{
	return symbol_variant(symbol->name) != VARIANT_NONE &&
	       (search->is_wild || symbol_variant(search->spec->symbol) != VARIANT_NONE);
}

/*
 * The linker adds start-up code to every program. It has no debug information, and is never
 * inlined.
 */
static bool is_startup_code(const struct symbol *symbol)
{
	return !symbol->size || strcmp(symbol->name, "_start") == 0;
}

/*
 * Nothing in a running kernel says what was inlined. But a compiler that keeps a function's own
 * code copies it into callers only if it is small, and system calls are entered from another file.
 */
static bool kernel_may_inline(const struct function_search *search, const struct symbol *symbol)
{
	enum { INLINED_SIZE_MAX = 512 };
	const struct symbol_table *table = &search->finder->catalog->kallsyms;
	const struct symbol *next = symbol, *end = table->items + table->count;
	while (next < end && next->address == symbol->address)
		next++;
	return (next == end || next->address - symbol->address <= INLINED_SIZE_MAX) &&
	       !text_has_prefix(symbol->name, "__x64_sys_") &&
	       !text_has_prefix(symbol->name, "__ia32_sys_") &&
	       !text_has_prefix(symbol->name, "__arm64_sys_");
}

/* Covers, or notes as a gap, the calls of a function that do not pass through its symbol. */
static void add_other_calls(struct function_search *search, const struct symbol *symbol)
{
	if (names_variant(search, symbol) || search->spec->offset || symbol->kind == SYMBOL_IFUNC)
		return;
	if (search->inlined && is_described(search, symbol->address))
		add_inlined(search, inlined_function_at(search->inlined, symbol->address), symbol,
			    true);
	else if (search->object ? !is_startup_code(symbol) : kernel_may_inline(search, symbol))
		note_gap(search, search->object ? GAP_NO_DEBUG_INFO : GAP_KERNEL_INLINING, symbol);
}

/*
 * Every call passes a function's head before it reaches a split part, so a part is probed only if
 * nothing else is left of the function.
 */
static void drop_split_parts(struct function_search *search)
{
	struct symbol_matches *symbols = &search->symbols;
	size_t kept = 0;
	for (size_t i = 0; i < symbols->count; i++) {
		const struct symbol *symbol = symbols->items[i];
		if (symbol_variant(symbol->name) != VARIANT_PART || names_variant(search, symbol))
			symbols->items[kept++] = symbol;
		else if (!is_described(search, symbol->address))
			note_gap(search, GAP_SPLIT, symbol);
	}
	if (kept || search->inlined_names.count)
		symbols->count = kept;
}

/*
 * Narrows the matches to one function, or fails. An offset and a definition's fetches fit only one
 * piece of code.
 */
static struct error *keep_one_place(struct function_search *search, const char *typed)
{
	struct symbol_matches *symbols = &search->symbols;
	size_t kept = 0, before = symbols->count;
	for (size_t i = 0; i < before; i++)
		if (symbol_variant(symbols->items[i]->name) < VARIANT_CLONE ||
		    names_variant(search, symbols->items[i]))
			symbols->items[kept++] = symbols->items[i];
	if (!kept)
		return error_usage("an offset or a definition needs one piece of code, and the "
				   "compiler has left only copies of '%s'%s%s%s",
				   typed, before ? ", such as '" : ", which are inlined",
				   before ? symbols->items[0]->name : "", before ? "'" : "");
	symbols->count = kept;
	if (kept < before && !search->spec->offset)
		note_gap(search, GAP_ONE_PLACE, symbols->items[0]);
	if (kept == 1)
		return NULL;
	scoped_text struct text places = { 0 };
	for (size_t i = 0; i < kept; i++) {
		uint64_t place = symbols->items[i]->address + search->spec->offset;
		if (search->object)
			object_offset_of(search->object, place, 0, &place);
		text_printf(&places, "%s0x%" PRIx64, i ? ", " : "", place);
	}
	return error_usage("an offset or a definition needs one function, and %zu are called '%s'; "
			   "write one of %s instead",
			   kept, typed, text_string(&places));
}

static struct inlined_index *inlined_index_of(struct kernel_catalog *catalog,
					      struct elf_object *object)
{
	struct inlined_index *index = map_get(&catalog->inlined_indexes, (uintptr_t)object);
	if (!index)
		map_put(&catalog->inlined_indexes, (uintptr_t)object,
			index = inlined_index_create(object));
	return index;
}

static struct error *match(struct function_search *search, const struct symbol_table *table)
{
	const struct probe_spec *spec = search->spec;
	// The symbol table treats a kernel module's name as its symbols' version.
	scoped_free char *typed = !search->object && spec->file ?
					  xasprintf("%s@%s", spec->symbol, spec->file) :
					  xstrdup(spec->symbol);
	// A list of a whole file's functions is made without reading its DWARF.
	if (search->object && !search->finder->rule->is_preset && !spec->offset) {
		search->inlined = inlined_index_of(search->finder->catalog, search->object);
		symbol_table_collect(inlined_names(search->inlined), typed, search->is_wild,
				     &search->inlined_names);
	}
	struct error *err = symbol_table_match(table, typed, search->is_wild, &search->symbols);
	if (err && (search->symbols.count || !search->inlined_names.count))
		return err;
	error_destroy(err);
	drop_split_parts(search);
	if (!search->symbols.count && spec->form != PROBE_HIT)
		return error_usage("every call of '%s' is inlined, so there is no return to probe; "
				   "'uprobe:' sees the calls begin",
				   typed);
	return (spec->offset || spec->is_definition) && !search->is_wild ?
		       keep_one_place(search, typed) :
		       NULL;
}

/* Nothing calls a program's entry point, so it has no return address and never returns. */
static bool is_entry_point(const struct function_search *search, const struct symbol *symbol)
{
	GElf_Ehdr header;
	return search->object && gelf_getehdr(search->object->elf, &header) &&
	       header.e_entry == symbol->address && strcmp(symbol->name, "_start") == 0;
}

static void add_matches(struct function_search *search)
{
	const struct symbol_matches *symbols = &search->symbols, *names = &search->inlined_names;
	for (size_t i = 0; search->is_wild && i < symbols->count + names->count; i++)
		overloads_note(&search->overloads, i < symbols->count ?
							   symbols->items[i] :
							   names->items[i - symbols->count]);
	for (size_t i = 0; i < symbols->count; i++) {
		const struct symbol *symbol = symbols->items[i];
		if (search->is_wild && search->spec->form != PROBE_HIT &&
		    is_entry_point(search, symbol))
			continue;
		add_function(search, symbol, symbol->address + search->spec->offset,
			     symbols->count > 1 && !search->is_wild);
		add_other_calls(search, symbol);
	}
	for (size_t i = 0; i < names->count; i++)
		add_inlined(search, inlined_function_of(search->inlined, names->items[i]),
			    names->items[i], symbols->count && !search->is_wild);
}

struct error *probe_find_functions(struct probe_finder *finder, struct elf_object *object)
{
	const struct probe_spec *spec = finder->spec;
	const struct symbol_table *table = object ? &object->symbols : &finder->catalog->kallsyms;
	struct function_search search = { finder, spec, object,
					  .is_wild = probe_spec_has_wildcard(spec) };
	if (!spec->symbol) {
		uint64_t address = spec->offset;
		if (object ? !object_address_of(object, spec->offset, &address) :
			     !symbol_table_at(table, address))
			return error_usage("0x%" PRIx64 " is not in %s", spec->offset,
					   object ? "a loaded segment of the file" :
						    "the kernel's code");
		add_function(&search, symbol_table_at(table, address), address, false);
		return NULL;
	}

	struct error *err = match(&search, table);
	if (!err)
		add_matches(&search);
	free(search.symbols.items);
	free(search.inlined_names.items);
	string_map_destroy(&search.overloads, NULL);
	map_destroy(&search.done, NULL);
	return err;
}
