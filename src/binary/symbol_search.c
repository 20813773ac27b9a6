#include "binary/symbol_search.h"

#include <stdlib.h>

#include "base/nearest_name.h"
#include "binary/demangle.h"
#include "runtime/event/name_match.h"

enum { CANDIDATES_SHOWN = 8 };

static const char OVERLOADED;

void overloads_note(struct string_map *overloads, const struct symbol *symbol)
{
	scoped_free char *plain = symbol_plain_name(symbol);
	const void *before = string_map_get(overloads, string_key(plain));
	bool differs = before == &OVERLOADED || (before && !symbols_share_source(before, symbol));
	string_map_put(overloads, string_key(plain),
		       differs ? (void *)&OVERLOADED : (void *)symbol);
}

bool overloads_have(const struct string_map *overloads, const char *plain_name)
{
	return string_map_get(overloads, string_key(plain_name)) == &OVERLOADED;
}

/* A typed name, and how to compare symbols with it. */
struct query {
	struct substring name;
	const char *version; /* the version that the user typed, or NULL for the default one */
	bool is_wild;
	bool demangles;
};

/* Spaces are optional in a name with parameters. */
static bool name_matches(const struct query *query, const char *name)
{
	if (query->is_wild)
		return pattern_matches_name(query->name, substring_of(name));
	for (const char *typed = query->name.text, *end = typed + query->name.length;;
	     typed++, name++) {
		while (typed < end && *typed == ' ')
			typed++;
		name += strspn(name, " ");
		if (typed == end || *typed != *name)
			return typed == end && !*name;
	}
}

static bool symbol_matches_query(const struct query *query, const struct symbol *symbol)
{
	// Neither a cold part nor the padding before a kernel function is a function's entry.
	bool is_part = strstr(symbol->name, ".cold") || text_has_prefix(symbol->name, "__pfx_");
	if (symbol->kind == SYMBOL_DATA || (is_part && (query->is_wild || query->demangles)) ||
	    (query->version ? !symbol->version || strcmp(query->version, symbol->version) != 0 :
			      symbol->is_old_version))
		return false;
	if (name_matches(query, symbol->name))
		return true;
	enum symbol_variant variant = symbol_variant(symbol->name);
	scoped_free char *source =
		variant ? xstrndup(symbol->name, symbol_source_length(symbol->name)) : NULL;
	if (source && !is_part && !(query->is_wild && variant == VARIANT_PART) &&
	    name_matches(query, source))
		return true;
	scoped_free char *plain =
		query->demangles ? demangle(source ? source : symbol->name,
					    memchr(query->name.text, '(', query->name.length)) :
				   NULL;
	return plain && name_matches(query, plain);
}

static void collect(const struct symbol_table *table, const struct query *query,
		    struct symbol_matches *matches)
{
	for (const struct symbol *symbol = table->items; symbol < table->items + table->count;
	     symbol++)
		if ((!matches->count ||
		     matches->items[matches->count - 1]->address != symbol->address) &&
		    symbol_matches_query(query, symbol))
			*array_push(matches->items, matches->count) = symbol;
}

static struct error *unknown_function_error(const struct symbol_table *table, const char *typed,
					    const struct query *query)
{
	scoped_free char *name = xstrndup(query->name.text, strcspn(query->name.text, "(@"));
	scoped_text struct text near = { 0 };
	scoped_text struct text best = { 0 };
	struct nearest_name nearest = { .typed = name };
	size_t shown = 0;
	for (const struct symbol *symbol = table->items; symbol < table->items + table->count;
	     symbol++) {
		scoped_free char *plain = symbol_plain_name(symbol);
		const char *last = strrchr(plain, ':'), *unqualified = last ? last + 1 : plain;
		size_t length = strlen(name);
		if (symbol->kind == SYMBOL_DATA && strcmp(plain, name) == 0)
			return error_usage("'%s' is a variable, not a function", typed);
		if (symbol->kind == SYMBOL_DATA || strstr(symbol->name, ".cold"))
			continue;
		// The same name with another version, parameters or scope, or a compiler's copy.
		bool is_related =
			strcmp(unqualified, name) == 0 ||
			(strncmp(plain, name, length) == 0 && strchr(".<", plain[length]));
		scoped_free char *source =
			is_related ? xstrndup(symbol->name, symbol_source_length(symbol->name)) :
				     NULL;
		scoped_free char *whole = is_related ? demangle(source, true) : NULL;
		if (is_related && shown++ < CANDIDATES_SHOWN)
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
	struct error *err =
		error_usage("no function %s '%s'", query->is_wild ? "matches" : "is called", typed);
	if (near.length)
		return error_advise(err, "the nearest are %s", text_string(&near));
	return nearest_advise(&nearest, err,
			      "it may be inlined, stripped or in a library; 'weft events' lists "
			      "the functions that match a wildcard");
}

/*
 * Returns the most readable name that tells `symbol` from the other matches. The caller frees it.
 */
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
	return count < 2 ? NULL :
			   error_usage("'%s' could be any of %zu functions; choose among %s, or "
				       "take them all with a wildcard",
				       typed, count, text_string(&list));
}

/* Tries the readings of `typed` in turn, and returns the query that found the matches. */
static struct query search(const struct symbol_table *table, const char *typed, bool is_wild,
			   struct symbol_matches *ret)
{
	*ret = (struct symbol_matches){ 0 };
	const char *at = strchr(typed, '@');
	struct query query = { { typed, at ? (size_t)(at - typed) : strlen(typed) },
			       at ? at + strspn(at, "@") : NULL,
			       is_wild,
			       is_wild };
	// In a parameter list, a * is more likely a pointer than a wildcard.
	if (is_wild && strchr(typed, '(')) {
		struct query literal = { query.name, query.version, false, true };
		collect(table, &literal, ret);
		if (ret->count)
			return literal;
	}
	collect(table, &query, ret);
	query.demangles = true;
	if (!ret->count && !is_wild)
		collect(table, &query, ret);
	return query;
}

void symbol_table_collect(const struct symbol_table *table, const char *typed, bool is_wild,
			  struct symbol_matches *ret)
{
	search(table, typed, is_wild, ret);
}

struct error *symbol_table_match(const struct symbol_table *table, const char *typed, bool is_wild,
				 struct symbol_matches *ret)
{
	struct query query = search(table, typed, is_wild, ret);
	if (!ret->count)
		return unknown_function_error(table, typed, &query);
	return query.is_wild ? NULL : check_overloads(typed, ret);
}
