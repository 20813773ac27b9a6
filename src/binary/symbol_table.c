#include "binary/symbol_table.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "binary/demangle.h"

void symbol_table_destroy(struct symbol_table *table)
{
	free(table->items);
	text_destroy(&table->string_data);
}

/*
 * Ranks the aliases of one address, lowest first: global names, then default versions, then names
 * with fewer leading underscores, then shorter names.
 */
static size_t name_rank(const struct symbol *symbol)
{
	return (size_t)!symbol->is_global << 24 | (size_t)symbol->is_old_version << 23 |
	       strspn(symbol->name, "_") << 16 | strnlen(symbol->name, UINT16_MAX);
}

static int compare_symbols(const void *a, const void *b)
{
	const struct symbol *x = a, *y = b;
	if (x->address != y->address)
		return x->address < y->address ? -1 : 1;
	return name_rank(x) != name_rank(y) ? (name_rank(x) < name_rank(y) ? -1 : 1) :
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

const struct symbol *symbol_table_find(const struct symbol_table *table, const char *name)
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

char *symbol_full_name(const struct symbol *symbol)
{
	scoped_free char *source = xstrndup(symbol->name, symbol_source_length(symbol->name));
	return demangle(source, true);
}

struct error *kallsyms_read(struct symbol_table *ret)
{
	*ret = (struct symbol_table){ 0 };
	int code = file_read(AT_FDCWD, "/proc/kallsyms", GIB, &ret->string_data);
	if (code)
		return error_os(code, "cannot read /proc/kallsyms");
	for (char *rest = (char *)text_string(&ret->string_data); rest;) {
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
