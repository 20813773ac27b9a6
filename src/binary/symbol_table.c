#include "binary/symbol_table.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/nearest_name.h"
#include "base/units.h"
#include "binary/demangle.h"
#include "runtime/event/name_match.h"

enum { CANDIDATES_SHOWN = 8 };

void symbol_table_destroy(struct symbol_table *table)
{
	free(table->items);
	text_destroy(&table->owned);
}

static size_t obscurity(const struct symbol *symbol)
{
	return (size_t)!symbol->is_global << 24 | (size_t)symbol->is_old_version << 23 |
	       strspn(symbol->name, "_") << 16 | strnlen(symbol->name, UINT16_MAX);
}

static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *x = a, *y = b;
	if (x->address != y->address)
		return x->address < y->address ? -1 : 1;
	return obscurity(x) != obscurity(y) ? (obscurity(x) < obscurity(y) ? -1 : 1) :
					      strcmp(x->name, y->name);
}

void symbol_table_sort(struct symbol_table *table)
{
	if (table->count)
		qsort(table->items, table->count, sizeof(*table->items), compare_symbols);
}

const struct symbol *symbol_table_at(const struct symbol_table *table, uint64_t address)
{
	size_t low = 0, high = table->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (table->items[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	const struct symbol *best = NULL;
	for (size_t at = low; at && table->items[at - 1].address == table->items[low - 1].address;
	     at--) {
		const struct symbol *symbol = &table->items[at - 1];
		if (symbol->kind != SYMBOL_DATA &&
		    (symbol->size ? address - symbol->address < symbol->size :
				    !best || !best->size))
			best = symbol;
	}
	return best;
}

const struct symbol *symbol_table_named(const struct symbol_table *table, const char *name)
{
	for (const struct symbol *symbol = table->items; symbol < table->items + table->count;
	     symbol++)
		if (!symbol->is_old_version && strcmp(symbol->name, name) == 0)
			return symbol;
	return NULL;
}

char *symbol_plain_name(const struct symbol *symbol)
{
	char *plain = demangle(symbol->name, false);
	return plain ? plain : xstrdup(symbol->name);
}

static const struct {
	const char *text; /* a number follows it */
	enum symbol_variant variant;
} suffixes[] = {
	{ ".lto_priv.", VARIANT_RENAMED }, { ".llvm.", VARIANT_RENAMED },
	{ ".__uniq.", VARIANT_RENAMED },   { ".isra.", VARIANT_CLONE },
	{ ".constprop.", VARIANT_CLONE },  { ".specialized.", VARIANT_CLONE },
	{ ".part.", VARIANT_PART },
};

static enum symbol_variant read_suffixes(const char *name, size_t *ret_length)
{
	enum symbol_variant variant = VARIANT_NONE;
	*ret_length = strlen(name);
	for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
		for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
			if (!text_has_prefix(dot, suffixes[i].text) ||
			    !isdigit((unsigned char)dot[strlen(suffixes[i].text)]))
				continue;
			*ret_length = variant ? *ret_length : (size_t)(dot - name);
			variant = suffixes[i].variant > variant ? suffixes[i].variant : variant;
		}
	}
	return variant;
}

enum symbol_variant symbol_variant(const char *name)
{
	return read_suffixes(name, &(size_t){ 0 });
}

size_t symbol_source_length(const char *name)
{
	size_t length;
	read_suffixes(name, &length);
	return length;
}

bool symbols_share_source(const struct symbol *a, const struct symbol *b)
{
	size_t length = symbol_source_length(a->name);
	return length == symbol_source_length(b->name) && memcmp(a->name, b->name, length) == 0;
}

static const char OVERLOADED;

void overloads_note(struct map *overloads, const struct symbol *symbol)
{
	scoped_free char *plain = symbol_plain_name(symbol);
	const void *before = map_get(overloads, text_hash(plain));
	bool differs = before == &OVERLOADED || (before && !symbols_share_source(before, symbol));
	map_put(overloads, text_hash(plain), differs ? (void *)&OVERLOADED : (void *)symbol);
}

bool overloads_have(const struct map *overloads, const char *plain_name)
{
	return map_get(overloads, text_hash(plain_name)) == &OVERLOADED;
}

struct options {
	struct word name;
	const char *version; /* or NULL */
	bool is_wild;
	bool demangles;
};

/* Spaces are optional in a name with parameters. */
static bool name_fits(const struct options *options, const char *name)
{
	if (options->is_wild)
		return pattern_matches_word(options->name, word_of_string(name));
	for (const char *typed = options->name.text, *end = typed + options->name.length;;
	     typed++, name++) {
		while (typed < end && *typed == ' ')
			typed++;
		name += strspn(name, " ");
		if (typed == end || *typed != *name)
			return typed == end && !*name;
	}
}

static bool symbol_fits(const struct options *options, const struct symbol *symbol)
{
	// A cold part is no function's beginning, and nor is the padding before a kernel's.
	bool is_part = strstr(symbol->name, ".cold") || text_has_prefix(symbol->name, "__pfx_");
	if (symbol->kind == SYMBOL_DATA || (is_part && (options->is_wild || options->demangles)) ||
	    (options->version ? !symbol->version || strcmp(options->version, symbol->version) != 0 :
				symbol->is_old_version))
		return false;
	if (name_fits(options, symbol->name))
		return true;
	size_t length;
	enum symbol_variant variant = read_suffixes(symbol->name, &length);
	scoped_free char *source = variant ? xstrndup(symbol->name, length) : NULL;
	if (source && !is_part && !(options->is_wild && variant == VARIANT_PART) &&
	    name_fits(options, source))
		return true;
	scoped_free char *plain =
		options->demangles ?
			demangle(source ? source : symbol->name,
				 memchr(options->name.text, '(', options->name.length)) :
			NULL;
	return plain && name_fits(options, plain);
}

static void collect(const struct symbol_table *table, const struct options *options,
		    struct symbol_matches *matches)
{
	for (const struct symbol *symbol = table->items; symbol < table->items + table->count;
	     symbol++)
		if ((!matches->count ||
		     matches->items[matches->count - 1]->address != symbol->address) &&
		    symbol_fits(options, symbol))
			*array_push(matches->items, matches->count) = symbol;
}

static struct error *refuse_unknown(const struct symbol_table *table, const char *typed,
				    const struct options *options)
{
	scoped_free char *name = xstrndup(options->name.text, strcspn(options->name.text, "(@"));
	scoped_text struct text near = { 0 };
	scoped_text struct text best = { 0 };
	struct nearest nearest = { .typed = name };
	size_t shown = 0;
	for (const struct symbol *symbol = table->items; symbol < table->items + table->count;
	     symbol++) {
		scoped_free char *plain = symbol_plain_name(symbol);
		const char *last = strrchr(plain, ':'), *own = last ? last + 1 : plain;
		size_t length = strlen(name);
		if (symbol->kind == SYMBOL_DATA && strcmp(plain, name) == 0)
			return error_usage("'%s' is a variable, not a function", typed);
		if (symbol->kind == SYMBOL_DATA || strstr(symbol->name, ".cold"))
			continue;
		// The same name with another version, parameters or scope, or a compiler's copy.
		bool is_kin = strcmp(own, name) == 0 ||
			      (strncmp(plain, name, length) == 0 && strchr(".<", plain[length]));
		scoped_free char *source =
			is_kin ? xstrndup(symbol->name, symbol_source_length(symbol->name)) : NULL;
		scoped_free char *whole = is_kin ? demangle(source, true) : NULL;
		if (is_kin && shown++ < CANDIDATES_SHOWN)
			text_printf(&near, "%s'%s%s%s'", near.length ? ", " : "",
				    whole ? whole : plain, symbol->version ? "@" : "",
				    symbol->version ? symbol->version : "");
		nearest_consider(&nearest, plain);
		if (nearest.best == plain) {
			best.length = 0;
			text_puts(&best, plain);
			nearest.best = text_string(&best);
		}
	}
	struct error *err = error_usage("no function %s '%s'",
					options->is_wild ? "matches" : "is called", typed);
	if (near.length)
		return error_advise(err, "the nearest are %s", text_string(&near));
	return nearest_advise(&nearest, err,
			      "it may be inlined, stripped or in a library; 'weft events' lists "
			      "those that match a wildcard");
}

char *symbol_full_name(const struct symbol *symbol)
{
	scoped_free char *source = xstrndup(symbol->name, symbol_source_length(symbol->name));
	return demangle(source, true);
}

/* The most readable name that tells a function from the other matches. The caller frees it. */
static char *distinct_name(const struct symbol *symbol, const struct symbol_matches *matches)
{
	scoped_free char *whole = symbol_full_name(symbol);
	for (size_t i = 0; whole && i < matches->count; i++) {
		// The variants of a constructor or a destructor demangle alike.
		scoped_free char *other = symbol_full_name(matches->items[i]);
		if (other && strcmp(other, whole) == 0 &&
		    !symbols_share_source(symbol, matches->items[i]))
			free(take_ptr(&whole));
	}
	return whole ? take_ptr(&whole) :
		       xstrndup(symbol->name, symbol_source_length(symbol->name));
}

static struct error *check_overloads(const char *typed, const struct symbol_matches *matches)
{
	scoped_text struct text list = { 0 };
	size_t count = 0;
	for (size_t i = 0; i < matches->count; i++) {
		size_t first = 0;
		while (!symbols_share_source(matches->items[first], matches->items[i]))
			first++;
		if (first < i || count++ >= CANDIDATES_SHOWN)
			continue;
		scoped_free char *name = distinct_name(matches->items[i], matches);
		text_printf(&list, "%s'%s'", list.length ? ", " : "", name);
	}
	return count < 2 ?
		       NULL :
		       error_usage("'%s' could be any of %zu functions; choose among %s, or take "
				   "them all with a wildcard",
				   typed, count, text_string(&list));
}

/* Returns the wish by which the matches were found. */
static struct options search(const struct symbol_table *table, const char *typed, bool is_wild,
			     struct symbol_matches *ret)
{
	*ret = (struct symbol_matches){ 0 };
	const char *at = strchr(typed, '@');
	struct options options = { { typed, at ? (size_t)(at - typed) : strlen(typed) },
				   at ? at + strspn(at, "@") : NULL,
				   is_wild,
				   is_wild };
	// In a list of parameters, a star is a pointer's.
	if (is_wild && strchr(typed, '(')) {
		struct options literal = { options.name, options.version, false, true };
		collect(table, &literal, ret);
		if (ret->count)
			return literal;
	}
	collect(table, &options, ret);
	options.demangles = true;
	if (!ret->count && !is_wild)
		collect(table, &options, ret);
	return options;
}

void symbol_table_collect(const struct symbol_table *table, const char *typed, bool is_wild,
			  struct symbol_matches *ret)
{
	search(table, typed, is_wild, ret);
}

struct error *symbol_table_match(const struct symbol_table *table, const char *typed, bool is_wild,
				 struct symbol_matches *ret)
{
	struct options options = search(table, typed, is_wild, ret);
	if (!ret->count)
		return refuse_unknown(table, typed, &options);
	return options.is_wild ? NULL : check_overloads(typed, ret);
}

struct error *kallsyms_read(struct symbol_table *ret)
{
	*ret = (struct symbol_table){ 0 };
	int code = file_read(AT_FDCWD, "/proc/kallsyms", GIB, &ret->owned);
	if (code)
		return error_os(code, "cannot read /proc/kallsyms");
	for (char *rest = (char *)text_string(&ret->owned); rest;) {
		char *line = strsep(&rest, "\n");
		uint64_t address = strtoull(line, &line, 16);
		if (!address || strnlen(line, 4) < 4)
			continue;
		char kind = line[1];
		line += 3;
		const char *name = strsep(&line, "\t");
		const char *module = line && *line++ == '[' ? strsep(&line, "]") : NULL;
		*array_push(ret->items, ret->count) =
			(struct symbol){ name, module, address,
					 .kind = strchr("tTwW", kind) ? SYMBOL_FUNCTION :
									SYMBOL_DATA,
					 .is_global = kind < 'a' };
	}
	symbol_table_sort(ret);
	return ret->count ? NULL :
			    error_new("/proc/kallsyms hides the kernel's addresses; run weft as "
				      "root, with kernel.kptr_restrict below 2");
}
