#include "base/facts.h"

#include "base/escape.h"

void facts_plain(const struct facts *facts, const char *key, const char *value)
{
	text_printf(facts->out, facts->json ? ", \"%s\": %s" : ", %s: %s", key, value);
}

void facts_quote(const struct facts *facts, const char *text)
{
	(facts->json ? escape_json : escape_terminal)(facts->out, text, strlen(text));
}

void facts_text(const struct facts *facts, const char *key, const char *text)
{
	if (text || facts->json)
		facts_plain(facts, key, text ? "" : "null");
	if (text)
		facts_quote(facts, text);
}

void facts_list(const struct facts *facts, const char *key, const struct strings *list)
{
	if (list->count || facts->json)
		facts_plain(facts, key, facts->json ? "[" : "");
	for (size_t i = 0; i < list->count; i++) {
		text_puts(facts->out, !i ? "" : facts->json ? ", " : " ");
		facts_quote(facts, list->items[i]);
	}
	text_puts(facts->out, facts->json ? "]" : "");
}

void facts_number(const struct facts *facts, const char *key, uint64_t number)
{
	facts_plain(facts, key, "");
	text_unsigned(facts->out, number, 0);
}
