/* weft doctor */
#include <stdlib.h>

#include "base/document.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/common/options.h"
#include "cli/common/results.h"
#include "cli/common/terminal.h"
#include "cli/doctor_checks.h"

struct request {
	const char *output;
	bool json;
};

static const struct option doctor_options[] = {
	{ 'o', "output", "FILE", option_text, .offset = offsetof(struct request, output) },
	{ 0, "json", NULL, option_flag, .offset = offsetof(struct request, json) },
	{ 0 },
};

static void print_finding(struct text *out, const struct finding *finding, bool json)
{
	static const char *const words[] = {
		[VERDICT_OK] = "ok", [VERDICT_LIMITED] = "limited", [VERDICT_MISSING] = "missing"
	};
	struct document document = document_json_or_plain(out, json);
	document_open_object(&document, NULL);
	if (json) {
		document_text(&document, "check", finding->name);
		document_text(&document, "status", words[finding->verdict]);
	} else {
		text_printf(out, "%-14s %-8s ", finding->name, words[finding->verdict]);
	}
	document_title(&document, "detail", finding->detail);
	document_close(&document);
}

int doctor_run(char **args)
{
	struct request request = { 0 };
	const struct option_group groups[] = { { doctor_options, &request }, { 0 } };
	struct error *err = options_parse(&(struct usage){ "doctor", groups, false }, args);
	if (!err && *args)
		err = error_usage("doctor takes no operand, such as '%s'", *args);
	struct results results;
	if (err || (err = results_open(&results, request.output)))
		return fail(err);

	scoped(checkup_destroy) struct checkup checkup;
	checkup_run(&checkup);
	for (size_t i = 0; i < checkup.count; i++)
		print_finding(&results.text, &checkup.items[i], request.json);
	err = results_close(&results);
	return err ? fail(err) : EXIT_SUCCESS;
}
