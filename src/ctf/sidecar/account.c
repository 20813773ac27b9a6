#include "ctf/sidecar/account.h"

#include <inttypes.h>
#include <stdlib.h>

void part_account_format(struct text *out, const struct part_account *account)
{
	text_printf(out, "recorded %" PRIu64 "\ndeleted %" PRIu64 "\n", account->recorded,
		    account->deleted);
	text_printf(out, "cut %" PRIu64 "\nclamped %" PRIu64 "\nunreadable %" PRIu64 "\n",
		    account->truncated, account->clamped, account->unreadable);
	text_printf(out, "stacks %" PRIu64 "\nunnamed %" PRIu64 "\n", account->lost_stacks,
		    account->unnamed_threads);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		text_printf(out, "lost.%s %" PRIu64 "\n", loss_cause(loss)->name,
			    account->lost[loss]);
	text_printf(out, "begin %" PRIu64 "\nend %" PRIu64 "\n", account->begin, account->end);
	if (account->killed_at)
		text_printf(out, "killing %" PRIu64 "\n", account->killed_at);
	if (account->is_continued)
		text_puts(out, "continued 1\n");
}

/* Reads the number after `label`. Returns false if the text lacks the label. */
static bool parse_number(const char *text, const char *label, uint64_t *ret)
{
	const char *found = strstr(text, label);
	if (found)
		*ret = strtoull(found + strlen(label), NULL, 10);
	return found;
}

struct part_account part_account_parse(const char *text)
{
	struct part_account account = { .is_continued = strstr(text, "\ncontinued 1\n") };
	account.is_written = text_has_prefix(text, "recorded ") &&
			     parse_number(text, "recorded ", &account.recorded);
	parse_number(text, "\ndeleted ", &account.deleted);
	parse_number(text, "\nkilling ", &account.killed_at);
	account.has_times = parse_number(text, "\nbegin ", &account.begin) &&
			    parse_number(text, "\nend ", &account.end);
	return account;
}
