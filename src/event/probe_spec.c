#include "event/probe_spec.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/memory.h"
#include "base/units.h"
#include "event/quoting.h"
#include "runtime/event/name_match.h"

static const struct probe_prefix {
	const char *text;
	enum probe_target target;
	enum probe_form form;
} prefixes[] = {
	{ "kprobe:", PROBE_KERNEL, PROBE_HIT }, { "kretprobe:", PROBE_KERNEL, PROBE_PAIR },
	{ "uprobe:", PROBE_USER, PROBE_HIT },	{ "uretprobe:", PROBE_USER, PROBE_PAIR },
	{ "usdt:", PROBE_USDT, PROBE_HIT },
};

void probe_spec_destroy(struct probe_spec *spec)
{
	free(spec->text);
	free(spec->file);
	free(spec->symbol);
	free(spec->group);
	free(spec->name);
	strings_destroy(&spec->fetches);
}

static const struct probe_prefix *find_prefix(const char *item)
{
	for (size_t i = 0; i < COUNT_OF(prefixes); i++)
		if (text_has_prefix(item, prefixes[i].text))
			return &prefixes[i];
	return NULL;
}

/*
 * Returns the length of a quoted FILE that a colon follows, or 0. Any other path is taken
 * literally, even if it begins with a quote.
 */
static size_t quoted_file_length(const char *text)
{
	size_t length = quoted_length(text);
	return text[length] == ':' ? length : 0;
}

static size_t file_length(const char *text)
{
	return quoted_file_length(text) ? quoted_file_length(text) : strcspn(text, ":");
}

char *probe_take_file(const char **at)
{
	const char *text = *at;
	size_t length = file_length(text);
	*at += length;
	return quoted_file_length(text) ? quoted_decode(text + 1, length - 2) :
					  xstrndup(text, length);
}

size_t probe_prefix_length(const char *item)
{
	const struct probe_prefix *prefix = find_prefix(item);
	size_t length = prefix ? strlen(prefix->text) : 0;
	if (prefix && prefix->target != PROBE_KERNEL && item[length + file_length(item + length)])
		length += file_length(item + length) + 1;
	if (prefix && prefix->target == PROBE_USDT && item[length] != '"' &&
	    strchr(item + length, ':'))
		length += strcspn(item + length, ":") + 1;
	return length;
}

static char *quote_if(bool is_needed, const char *text)
{
	scoped_free char *shown = escape_terminal_copy(text);
	if (!is_needed && strcmp(shown, text) == 0)
		return take_ptr(&shown);
	struct text quoted = { 0 };
	escape_quoted(&quoted, text, strlen(text));
	return text_take(&quoted);
}

char *probe_quote_file(const char *path, bool in_definition)
{
	return quote_if(strpbrk(path, in_definition ? " #\"" : ":,\"(<"), path);
}

char *probe_quote_symbol(const char *symbol)
{
	return quote_if(strpbrk(symbol, "*+\"%") || isdigit((unsigned char)*symbol) ||
				quoted_item_length(symbol) < strlen(symbol),
			symbol);
}

char *probe_quote_marker(const char *name)
{
	return quote_if(strpbrk(name, ",\"(<"), name);
}

static bool strip_suffix(char *text, const char *suffix)
{
	size_t length = strlen(text), suffix_length = strlen(suffix);
	if (length < suffix_length || strcmp(text + length - suffix_length, suffix) != 0)
		return false;
	text[length - suffix_length] = '\0';
	return true;
}

/* Parses SYMBOL[+OFFSET], where the symbol may be quoted, or a bare number. */
static struct error *parse_place(char *place, struct probe_spec *spec)
{
	if (isdigit((unsigned char)*place))
		return number_parse(place, &spec->offset) ?
			       NULL :
			       error_usage("'%s' is not a number", place);
	char *plus = strrchr(place, '+');
	if (plus && plus >= place + quoted_length(place) && isdigit((unsigned char)plus[1])) {
		if (!number_parse(plus + 1, &spec->offset))
			return error_usage("'%s' is not an offset", plus + 1);
		*plus = '\0';
	}
	spec->is_literal = *place == '"';
	if (spec->is_literal && !strip_suffix(++place, "\""))
		return error_usage("the closing quote is missing");
	spec->symbol = spec->is_literal ? quoted_decode(place, strlen(place)) : xstrdup(place);
	if (!*place)
		return error_usage("the symbol is missing");
	if (spec->offset && spec->form != PROBE_HIT)
		return error_usage("a return probe takes a whole function; leave the offset out");
	if (spec->offset && probe_spec_has_wildcard(spec))
		return error_usage("an offset needs one symbol, not a wildcard");
	return NULL;
}

struct error *probe_parse_selector(const char *item, struct probe_spec *ret)
{
	const struct probe_prefix *prefix = find_prefix(item);
	*ret = (struct probe_spec){ xstrdup(item), prefix->target, prefix->form, .file = NULL };
	const char *at = item + strlen(prefix->text);
	if (ret->target != PROBE_KERNEL)
		ret->file = probe_take_file(&at);
	scoped_free char *rest = !ret->file ? xstrdup(at) : *at ? xstrdup(at + 1) : NULL;
	if (ret->target == PROBE_USDT) {
		if (!rest || !ret->file || !*ret->file ||
		    (!strchr(rest, ':') && strcmp(rest, "*") != 0))
			return error_usage("write usdt:FILE:PROVIDER:NAME");
		ret->symbol = quoted_length(rest) == strlen(rest) ?
				      quoted_decode(rest + 1, strlen(rest) - 2) :
				      xstrdup(rest);
		return NULL;
	}
	if (!rest || (ret->file && !*ret->file))
		return error_usage("write %sFILE:SYMBOL", prefix->text);
	if (strip_suffix(rest, "%return"))
		ret->form = PROBE_PAIR;
	return parse_place(rest, ret);
}

bool probe_is_definition(const char *line)
{
	size_t head = *line == 'r' ? 1 + strspn(line + 1, "0123456789") : *line == 'p';
	return text_has_prefix(line, "-:") ||
	       (head && line[head] && strchr(": \t", line[head]) && strpbrk(line, " \t"));
}

static struct error *parse_event_name(char *name, struct probe_spec *spec)
{
	char *slash = strpbrk(name, "/.");
	if (slash) {
		spec->group = xstrndup(name, slash - name);
		name = slash + 1;
	}
	spec->name = *name ? xstrdup(name) : NULL;
	const char *const parts[] = { spec->group, spec->name };
	for (size_t i = 0; i < COUNT_OF(parts); i++) {
		const char *at = parts[i];
		while (at && (isalpha((unsigned char)*at) || *at == '_' ||
			      (at > parts[i] && isdigit((unsigned char)*at))))
			at++;
		if (at && (*at || at == parts[i]))
			return error_usage("'%s' is not a name for an event or a group; use "
					   "letters, digits and _, and do not begin with a digit",
					   parts[i]);
	}
	return NULL;
}

/*
 * Parses a definition's [MODULE:]SYMBOL[+OFFSET], ADDRESS or PATH:OFFSET[(SEMAPHORE)]. Each may end
 * with %return.
 */
static struct error *parse_defined_place(char *place, struct probe_spec *spec)
{
	size_t quoted = quoted_file_length(place);
	char *colon = quoted ? place + quoted : strrchr(place, ':');
	spec->target = quoted || (colon && strchr(place, '/')) ? PROBE_USER : PROBE_KERNEL;
	if (colon) {
		spec->file = quoted ? quoted_decode(place + 1, quoted - 2) :
				      xstrndup(place, colon - place);
		place = colon + 1;
	}
	char *bracket = spec->target == PROBE_USER ? strchr(place, '(') : NULL;
	if (bracket) {
		if (!strip_suffix(place, ")") || !number_parse(bracket + 1, &spec->semaphore))
			return error_usage("write the semaphore's offset in parentheses, as in "
					   "PATH:0x1234(0x5678)");
		*bracket = '\0';
	}
	if (strip_suffix(place, "%return"))
		spec->form = PROBE_RETURN;
	return parse_place(place, spec);
}

/* Splits off and returns the next word, which may begin with a quoted path, or NULL at the end. */
static char *take_place(char **rest)
{
	char *place = *rest + strspn(*rest, " \t"), *end = place + quoted_file_length(place);
	end += strcspn(end, " \t");
	*rest = *end ? end + 1 : end;
	*end = '\0';
	return *place ? place : NULL;
}

size_t probe_definition_length(const char *line)
{
	const char *place = line + strcspn(line, " \t#\r");
	place += strspn(place, " \t");
	const char *rest = place + quoted_file_length(place);
	return rest - line + strcspn(rest, "#\r");
}

struct error *probe_parse_definition(const char *line, struct probe_spec *ret)
{
	*ret = (struct probe_spec){ xstrdup(line), .form = *line == 'r' ? PROBE_RETURN : PROBE_HIT,
				    .is_definition = true };
	scoped_free char *copy = xstrdup(line);
	char *rest, *head = strtok_r(copy, " \t", &rest), *place = take_place(&rest);
	char *colon = strchr(head, ':');
	struct error *err = colon ? parse_event_name(colon + 1, ret) : NULL;
	if (err || *line == '-')
		return err || ret->name || ret->group ?
			       err :
			       error_usage("to remove a probe, write -:[GROUP/]NAME");
	if (!place)
		return error_usage("the place to probe is missing; add a SYMBOL or a PATH:OFFSET");
	for (const char *fetch; (fetch = strtok_r(NULL, " \t", &rest));)
		strings_add(&ret->fetches, fetch);
	return parse_defined_place(place, ret);
}

char *probe_format_selector(enum probe_target target, enum probe_form form, const char *file,
			    const char *symbol)
{
	const struct probe_prefix *prefix = prefixes;
	while (prefix->target != target || (prefix->form == PROBE_HIT) != (form == PROBE_HIT))
		prefix++;
	bool has_file = target != PROBE_KERNEL;
	scoped_free char *quoted = has_file ? probe_quote_file(file, false) : NULL;
	return xasprintf("%s%s%s%s", prefix->text, has_file ? quoted : "", has_file ? ":" : "",
			 symbol);
}

bool library_has_name(const char *file_name, const char *name)
{
	const char *rest = text_has_prefix(file_name, name) ? file_name + strlen(name) : "?";
	return !*rest || text_has_prefix(rest, ".so") ||
	       (strchr(".-", *rest) && isdigit((unsigned char)rest[1]) && strstr(file_name, ".so"));
}

/* Compares names only, because a trace may be read on a machine that lacks the probed file. */
static bool matches_by_name(const struct probe_spec *spec, const char *selector)
{
	const struct probe_prefix *prefix = find_prefix(selector);
	if (!prefix || prefix->target != spec->target || prefix->form != spec->form ||
	    !spec->symbol || spec->offset)
		return false;
	const char *rest = selector + strlen(prefix->text);
	if (spec->target != PROBE_KERNEL) {
		scoped_free char *file = probe_take_file(&rest);
		if (!*rest++ || (strcmp(spec->file, "*") != 0 &&
				 !library_has_name(basename(file), basename(spec->file))))
			return false;
	}
	size_t length = strlen(rest);
	scoped_free char *symbol = length && quoted_length(rest) == length ?
					   quoted_decode(rest + 1, length - 2) :
					   xstrdup(rest);
	return spec->is_literal ?
		       strcmp(spec->symbol, symbol) == 0 :
		       pattern_matches_name(substring_of(spec->symbol), substring_of(symbol));
}

bool probe_spec_matches(const struct probe_spec *spec, const char *selectors, bool exactly)
{
	scoped_free char *copy = xstrdup(selectors);
	for (char *rest = copy; rest;) {
		char *selector = strsep(&rest, "\n");
		if (strcmp(selector, spec->text) == 0 ||
		    (!exactly && matches_by_name(spec, selector)))
			return true;
	}
	return false;
}
