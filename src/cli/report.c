/* `weft report`, which summarises traces as text, as JSON or as a web page. */
#include <stdlib.h>

#include "analysis/report/report.h"
#include "cli/commands.h"
#include "cli/common/terminal.h"
#include "cli/common/trace_input.h"

enum { TOP_DEFAULT = 20, SLOWEST_DEFAULT = 5, SLOWEST_MAX = 1000 };

struct request {
	struct trace_input input;
	struct report_options options;
	const char *html_path;
	bool json;
};

#define AT(member) .offset = offsetof(struct request, member)

static const struct option report_options[] = {
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0, "html", "FILE", option_text, AT(html_path) },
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

static struct error *write_html(const struct request *request, struct report *report)
{
	struct results results;
	struct error *err = trace_input_open_results(&request->input, request->html_path, &results);
	if (err)
		return err;
	report_print_html(&results.text, report, request->input.title);
	if (!(err = results_close(&results)))
		print_note("wrote %s", request->html_path);
	return err;
}

static struct error *print(const struct request *request, struct report *report)
{
	struct results results;
	struct error *err =
		trace_input_open_results(&request->input, request->input.output, &results);
	if (err)
		return err;
	report->printer.colour = wants_colour(results.fd);
	(request->json ? report_print_json : report_print_text)(&results.text, report);
	return results_close(&results);
}

static struct error *run(const struct request *request)
{
	const struct trace_input *input = &request->input;
	scoped(query_destroy) struct query query;
	query_init(&query, &input->query, input->reader);
	scoped(report_destroy) struct report report;
	struct error *err = report_gather(&report, &request->options, &query);
	progress_end();
	if (!err)
		err = trace_input_check_query(input, &query);
	if (!err && request->html_path)
		err = write_html(request, &report);
	if (!err && (!request->html_path || request->json || input->output))
		err = print(request, &report);
	return err;
}

int report_run(char **args)
{
	struct request request = { .input = TRACE_INPUT_INIT,
				   .options = { .top = TOP_DEFAULT, .slowest = SLOWEST_DEFAULT } };
	const struct option_group groups[] = {
		{ report_options, &request },
		{ pair_options, &request.input.custom_pairs },
		{ rule_options, &request.input.query.rules },
		{ trace_input_options, &request.input },
		{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "report", groups, false }, args);
	rules_add_default(&request.input.query.rules, NULL);
	request.options.custom_pairs = request.input.custom_pairs;
	request.options.keeps_mangling = request.input.keeps_mangling;
	request.options.wants_timelines = request.html_path;
	if (!err && !(err = check(&request)) && !(err = trace_input_open(&request.input, args)))
		err = run(&request);
	return trace_input_close(&request.input, err);
}
