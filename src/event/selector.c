#include "event/selector.h"

#include <ctype.h>
#include <stdlib.h>

/* The words that name a source. An application's provider of such a name needs "user:". */
static const char *const source_words[] = {
	"kernel", "tracepoint", "syscall", "kprobe", "kretprobe",  "uprobe", "uretprobe", "usdt",
	"sample", "fentry",	"fexit",   "perf",   "watchpoint", "python", "java",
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

static struct error *check_name(const char *name)
{
	const char *colon = strchr(name, ':');
	if (!*name)
		return error_usage("a name is missing");
	if (colon == name)
		return error_usage("the provider is missing before ':'");
	if (colon && !colon[1])
		return error_usage("the name is missing after ':'; '%s*' selects them all", name);
	if (colon && strchr(colon + 1, ':'))
		return error_usage("'%s' has too many colons; write PROVIDER:NAME", name);
	for (const unsigned char *c = (const unsigned char *)name; *c; c++)
		if (*c < 0x80 && !isalnum(*c) && !strchr("_$*:", *c))
			return error_usage("a name cannot contain '%c'; the only wildcard is *",
					   *c);
	return NULL;
}

/* provider is that of the item before, with its colon, or empty. */
static struct error *add_item(const char *item, bool excluding, struct text *provider,
			      struct text *patterns)
{
	if (strncmp(item, "user:", 5) == 0 &&
	    (strchr(item + 5, ':') || strcmp(item + 5, "*") == 0)) {
		item += 5;
		provider->length = 0;
	} else if (starts_with_word(item, source_words, COUNT_OF(source_words))) {
		int length = (int)strcspn(item, ":");
		return error_usage("this weft has no source '%.*s'; for an application's provider "
				   "of that name, write 'user:%s'",
				   length, item, item);
	}
	struct error *err = check_name(item);
	if (err)
		return err;

	const char *colon = strchr(item, ':');
	if (colon) {
		provider->length = 0;
		text_add(provider, item, colon + 1 - item);
	} else if (provider->length) {
		text_puts(patterns, text_string(provider));
	} else if (excluding) {
		text_printf(patterns, "*:%s\n", item);
	} else if (!strchr(item, '*')) {
		return error_usage("write PROVIDER:NAME, such as '%s:*' or '*:%s'", item, item);
	}
	text_printf(patterns, "%s\n", item);
	return NULL;
}

static struct error *add_items(const char *list, bool excluding, struct text *patterns)
{
	scoped_text struct text provider = { 0 };
	scoped_free char *copy = xstrdup(list);
	for (char *rest = copy; rest;) {
		struct error *err = add_item(strsep(&rest, ","), excluding, &provider, patterns);
		if (err)
			return error_context(err, "bad %s '%s'",
					     excluding ? "exclusion" : "selector", list);
	}
	return NULL;
}

struct error *selector_parse(const char *selector, struct text *patterns)
{
	return add_items(selector, false, patterns);
}

struct error *selector_parse_exclusions(const char *list, struct text *patterns)
{
	return add_items(list, true, patterns);
}

struct error *selector_check_spelling(const char *pattern, size_t length)
{
	scoped_free char *name = xstrndup(pattern, length);
	if (!starts_with_word(name, kernel_systems, COUNT_OF(kernel_systems)))
		return NULL;
	return error_new("'%s' selects an application's events; the kernel's tracepoint is spelled "
			 "'kernel:%s'",
			 name, name);
}
