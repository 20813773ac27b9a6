#include "analysis/format/tree_names.h"

#include <stdlib.h>
#include <sys/param.h>

#include "binary/demangle.h"

/* A handler for exceptions is often in "f.cold", and its calls must count as those of "f". */
static struct string_key without_suffix(const char *symbol)
{
	static const char *const suffixes[] = { ".cold", ".part.", ".isra.", ".constprop." };
	struct string_key key = string_key(symbol);
	for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
		const char *at = strstr(symbol, suffixes[i]);
		// In Go, a dot also follows the name of a package, as in "main.coldStart".
		if (at && strchr(".0123456789", at[strlen(suffixes[i])]))
			key.length = MIN(key.length, (size_t)(at - symbol));
	}
	return key;
}

const struct tree_function *tree_names_find(struct tree_names *names, const struct event *event,
					    uint64_t address)
{
	const struct code_name *code = reader_code_name(names->reader, event, address);
	const char *symbol = code && *code->function ? code->function : NULL;
	// The reader keeps one copy of each symbol. No code is at a non-canonical address.
	uint64_t key = symbol ? (uintptr_t)symbol ^ UINT64_C(1) << 62 : address;
	struct tree_function *function = map_get(&names->by_symbol, key);
	if (function)
		return function;
	map_put(&names->by_symbol, key, function = xcalloc(1, sizeof(*function)));
	if (!symbol) {
		function->number = ++names->count;
		return function;
	}
	struct string_map_entry *known = string_map_enter(&names->numbers, without_suffix(symbol));
	if (!known->value)
		known->value = (void *)(uintptr_t)++names->count;
	function->number = (uintptr_t)known->value;
	function->name = names->keeps_mangling ? NULL : demangle(symbol, false);
	if (!function->name)
		function->name = xstrdup(symbol);
	return function;
}

static void function_destroy(void *function)
{
	free(((struct tree_function *)function)->name);
	free(function);
}

void tree_names_destroy(struct tree_names *names)
{
	map_destroy(&names->by_symbol, function_destroy);
	string_map_destroy(&names->numbers, NULL);
}
