#include <stdlib.h>

#include "analysis/report/report.h"
#include "cli/commands.h"
#include "cli/common/read_traces.h"
#include "cli/common/terminal.h"

enum { TOP_DEFAULT = 20, SLOWEST_DEFAULT = 5, SLOWEST_MAX = 1000 };

struct request {
	struct read_request reading;
	struct report_options options;
	const char *page;
	bool json;
};

#define AT(member) .offset = offsetof(struct request, member)

static const struct option report_options[] = {
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0, "html", "FILE", option_text, AT(page) },
	{ 0, "outstanding", NULL, option_flag, AT(options.finds_outstanding) },
	{ 0, "top", "N", option_count, AT(options.top) },
	{ 0, "slowest", "N", option_count, AT(options.slowest) },
	{ 0 },
};

static struct error *check(const struct request *request)
{
	if (!request->options.top)
		return error_usage("--top must be at least 1");
	if (request->options.slowest > SLOWEST_MAX)
		return error_usage("--slowest can be at most %d", SLOWEST_MAX);
	return NULL;
}

static struct error *draw(const struct request *request, struct report *report)
{
	struct results results;
	struct error *err = reading_open_results(&request->reading, request->page, &results);
	if (err)
		return err;
	report_print_html(&results.text, report, request->reading.title);
	if (!(err = results_close(&results)))
		say("wrote %s", request->page);
	return err;
}

static struct error *print(const struct request *request, struct report *report)
{
	struct results results;
	struct error *err =
		reading_open_results(&request->reading, request->reading.output, &results);
	if (err)
		return err;
	report->printer.colour = wants_colour(results.fd);
	(request->json ? report_print_json : report_print_text)(&results.text, report);
	return results_close(&results);
}

static struct error *run(const struct request *request)
{
	const struct read_request *reading = &request->reading;
	scoped(query_destroy) struct query query;
	query_init(&query, &reading->query, reading->reader);
	scoped(report_destroy) struct report report;
	struct error *err = report_gather(&report, &request->options, &query);
	progress_end();
	if (!err)
		err = reading_review(reading, &query);
	if (!err && request->page)
		err = draw(request, &report);
	if (!err && (!request->page || request->json || reading->output))
		err = print(request, &report);
	return err;
}

int report_run(char **args)
{
	struct request request = { .reading = READ_REQUEST_INIT,
				   .options = { .top = TOP_DEFAULT, .slowest = SLOWEST_DEFAULT } };
	const struct option_group groups[] = {
		{ report_options, &request },
		{ pair_options, &request.reading.custom_pairs },
		{ rule_options, &request.reading.query.rules },
		{ reading_options, &request.reading },
		{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "report", groups, false }, args);
	rules_add_default(&request.reading.query.rules, NULL);
	request.options.custom_pairs = request.reading.custom_pairs;
	request.options.keeps_mangling = request.reading.keeps_mangling;
	request.options.wants_timelines = request.page;
	if (!err && !(err = check(&request)) && !(err = reading_open(&request.reading, args)))
		err = run(&request);
	return reading_end(&request.reading, err);
}
