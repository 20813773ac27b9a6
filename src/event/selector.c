#include "event/selector.h"

#include <ctype.h>
#include <stdlib.h>

#include "event/perf_event.h"
#include "event/quoting.h"
#include "runtime/event/name_match.h"

/* Prefixes that are reserved for future sources. A provider with such a name needs "user:". */
static const char *const reserved_sources[] = {
	"fentry", "fexit", "perf", "watchpoint", "python", "java",
};

/* Systems of kernel tracepoints that an application is unlikely to take for a provider's name. */
static const char *const kernel_systems[] = {
	"sched", "syscalls", "raw_syscalls", "irq", "irq_vectors", "kmem", "vmscan", "workqueue",
};

static bool starts_with_word(const char *item, const char *const *words, size_t count)
{
	size_t length = strcspn(item, ":");
	for (size_t i = 0; item[length] == ':' && i < count; i++)
		if (strlen(words[i]) == length && strncmp(item, words[i], length) == 0)
			return true;
	return false;
}

void patterns_copy(struct patterns *into, const struct patterns *from)
{
	text_add(&into->applications, from->applications.data, from->applications.length);
	text_add(&into->kernel, from->kernel.data, from->kernel.length);
	for (size_t i = 0; i < from->probe_count; i++)
		error_destroy(probe_parse_selector(from->probes[i].text,
						   array_push(into->probes, into->probe_count)));
}

void patterns_destroy(struct patterns *patterns)
{
	text_destroy(&patterns->applications);
	text_destroy(&patterns->kernel);
	for (size_t i = 0; i < patterns->probe_count; i++)
		probe_spec_destroy(&patterns->probes[i]);
	free(patterns->probes);
}

bool pattern_next(const struct text *list, struct substring *pattern)
{
	size_t start = pattern->text ? pattern->text - list->data + pattern->length + 1 : 0;
	if (start >= list->length)
		return false;
	const char *end = memchr(list->data + start, '\n', list->length - start);
	*pattern = (struct substring){ list->data + start, end - list->data - start };
	return true;
}

static size_t count_colons(const char *text, size_t length)
{
	size_t count = 0;
	for (size_t i = 0; i < length; i++)
		count += text[i] == ':';
	return count;
}

static struct error *check_name(const char *name, size_t colons_max, const char *form)
{
	size_t length = strlen(name);
	if (!length)
		return error_usage("a name is missing");
	if (*name == ':')
		return error_usage("the provider is missing before ':'");
	if (name[length - 1] == ':')
		return error_usage("the name is missing after ':'; '%s*' selects them all", name);
	if (count_colons(name, length) > colons_max || strstr(name, "::"))
		return error_usage("'%s' has too many colons; write %s", name, form);
	// Some of the kernel's systems have a hyphen.
	const char *others = colons_max > 1 ? "_*:-" : "_$*:";
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		if (*c < 0x80 && !isalnum(*c) && !strchr(others, *c))
			return error_usage("a name cannot contain '%c'; the only wildcard is *",
					   *c);
	return NULL;
}

static const struct source {
	const char *prefix;
	const char *pattern_prefix; /* what replaces `prefix` in the pattern */
	size_t colons_max;
	const char *form; /* the valid syntax, for error messages */
} sources[] = {
	{ "kernel:", "kernel:", 2, "kernel:NAME or kernel:SYSTEM:NAME" },
	{ "tracepoint:", "kernel:", 2, "tracepoint:SYSTEM:NAME" },
	{ "syscall:", "syscall:", 1, "syscall:NAME" },
};

/* The state of parsing one comma-separated list. */
struct list_parser {
	struct patterns *patterns;
	bool excluding;
	/*
	 * What an item without a colon inherits: the previous item up to its last colon, and the
	 * list that the previous item went to. `list` is NULL after a probe.
	 */
	struct text prefix;
	struct text *list;
};

static void add_pattern(struct list_parser *parser, struct text *list, const char *start,
			const char *rest)
{
	text_printf(list, "%s%s\n", start, rest);
	const char *colon = strrchr(rest, ':');
	parser->list = list;
	parser->prefix.length = 0;
	text_printf(&parser->prefix, "%s%.*s", start, colon ? (int)(colon + 1 - rest) : 0, rest);
}

static struct error *add_lone_name(struct list_parser *parser, const char *name)
{
	struct patterns *patterns = parser->patterns;
	if (parser->prefix.length) {
		text_printf(parser->list, "%s%s\n", text_string(&parser->prefix), name);
	} else if (parser->excluding) {
		text_printf(&patterns->applications, "*:%s\n%s\n", name, name);
		text_printf(&patterns->kernel, "*:%s\n", name);
	} else if (strchr(name, '*')) {
		text_printf(&patterns->applications, "%s\n", name);
	} else if (text_has_prefix(name, "syscall_entry_") || text_has_prefix(name, "syscall_"
										    "exit_")) {
		return error_usage("write 'syscall:%s' for that system call",
				   strchr(name + strlen("syscall_"), '_') + 1);
	} else {
		return error_usage(
			"the name needs a provider or a source; write PROVIDER:NAME, such as "
			"'%s:*' or '*:%s', or for the kernel 'kernel:%s' or 'syscall:%s'",
			name, name, name, name);
	}
	return NULL;
}

/*
 * Returns whether `item` begins a new selector, and is not just another symbol to probe. The colons
 * of a C++ name come in pairs, or lie within its parameters.
 */
static bool starts_selector(const char *item)
{
	const char *colon = item + strcspn(item, ":(\"");
	return *colon == ':' && colon[1] != ':';
}

static struct error *add_probe(struct list_parser *parser, const char *item)
{
	size_t length = probe_prefix_length(item);
	if (length) {
		parser->list = NULL;
		parser->prefix.length = 0;
		text_add(&parser->prefix, item, length);
	}
	scoped_free char *whole = xasprintf("%s%s", text_string(&parser->prefix), item + length);
	struct patterns *patterns = parser->patterns;
	return probe_parse_selector(whole, array_push(patterns->probes, patterns->probe_count));
}

/* Terminates the first item of a list in place, and returns the rest of the list, or NULL. */
static char *split_item(char *item)
{
	char *end = item + quoted_item_length(item);
	if (!*end)
		return NULL;
	*end = '\0';
	return end + 1;
}

static struct error *add_item(struct list_parser *parser, const char *item)
{
	if (probe_prefix_length(item) ||
	    (parser->prefix.length && !parser->list && !starts_selector(item)))
		return add_probe(parser, item);
	if (text_has_prefix(item, SAMPLE_PREFIX)) {
		add_pattern(parser, &parser->patterns->kernel, SAMPLE_PREFIX,
			    item + strlen(SAMPLE_PREFIX));
		parser->prefix.length = strlen(SAMPLE_PREFIX);
		return NULL;
	}
	if (text_has_prefix(text_string(&parser->prefix), SAMPLE_PREFIX) && !strchr(item, ':'))
		return add_lone_name(parser, item);
	for (const struct source *source = sources; source < sources + COUNT_OF(sources);
	     source++) {
		if (strncmp(item, source->prefix, strlen(source->prefix)) != 0)
			continue;
		add_pattern(parser, &parser->patterns->kernel, source->pattern_prefix,
			    item + strlen(source->prefix));
		return check_name(item, source->colons_max, source->form);
	}
	if (strncmp(item, "user:", 5) == 0 &&
	    (strchr(item + 5, ':') || strcmp(item + 5, "*") == 0)) {
		add_pattern(parser, &parser->patterns->applications, "", item + 5);
		return check_name(item + 5, 1, "user:PROVIDER:NAME");
	}
	if (starts_with_word(item, reserved_sources, COUNT_OF(reserved_sources)))
		return error_usage("this weft has no source '%.*s'; if that is the name of an "
				   "application's provider, write 'user:%s'",
				   (int)strcspn(item, ":"), item, item);

	struct error *err = check_name(item, 1, "PROVIDER:NAME");
	if (err || !strchr(item, ':'))
		return err ? err : add_lone_name(parser, item);
	add_pattern(parser, &parser->patterns->applications, "", item);
	return NULL;
}

static struct error *add_items(const char *list, bool excluding, struct patterns *patterns)
{
	struct list_parser parser = { .patterns = patterns, .excluding = excluding };
	scoped_free char *copy = xstrdup(list);
	struct error *err = NULL;
	for (char *item = copy, *rest; item && !err; item = rest) {
		rest = item;
		if (text_has_prefix(item, SAMPLE_PREFIX))
			perf_list_next(&rest);
		else
			rest = split_item(item);
		err = strchr(item, '\n') ? error_usage("it contains a line break") :
					   add_item(&parser, item);
	}
	text_destroy(&parser.prefix);
	return err ? error_context(err, "bad %s '%s'", excluding ? "exclusion" : "selector", list) :
		     NULL;
}

struct error *selector_parse(const char *selector, struct patterns *patterns)
{
	return add_items(selector, false, patterns);
}

struct error *selector_parse_exclusions(const char *list, struct patterns *patterns)
{
	return add_items(list, true, patterns);
}

bool kernel_pattern_matches(struct substring pattern, const char *selectors)
{
	size_t colons = count_colons(pattern.text, pattern.length);
	for (const char *end; (end = strchr(selectors, '\n')); selectors = end + 1) {
		struct substring name = { selectors, end - selectors };
		if (count_colons(selectors, name.length) == colons &&
		    pattern_matches_name(pattern, name))
			return true;
	}
	return false;
}

struct error *selector_warn_perf_syntax(const char *pattern, size_t length)
{
	scoped_free char *name = xstrndup(pattern, length);
	if (!starts_with_word(name, kernel_systems, COUNT_OF(kernel_systems)))
		return NULL;
	return error_new("'%s' selects an application's events; the kernel's tracepoint is spelled "
			 "'kernel:%s'",
			 name, name);
}
