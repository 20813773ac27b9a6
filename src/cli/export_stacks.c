/* `weft export --to folded` and `--to flamegraph`, which both add up the weights of call stacks. */
#include <stdlib.h>

#include "analysis/format/flamegraph.h"
#include "analysis/format/folded.h"
#include "cli/common/terminal.h"
#include "cli/export.h"

static void write_flamegraph(struct text *out, const struct profile *profile,
			     const struct export_request *request)
{
	scoped_free char *title = xasprintf("Stacks by %s%s",
					    request->weights.count ? request->weight :
					    request->weight	   ? "time off CPU" :
								     "count",
					    profile->lost ? " (some events were lost)" : "");
	flamegraph_draw(out, profile, title,
			request->weights.count ? request->weight :
			request->weight	       ? "ns" :
						 "stacks");
}

static bool flush_if_full(void *results)
{
	return results_flush_if_full(results);
}

static struct error *export_stacks(const struct export_request *request, struct query *query,
				   bool as_flamegraph)
{
	const struct trace_input *input = &request->input;
	size_t count;
	const struct event_type *const *types = reader_types(input->reader, &count);
	struct profile_options options = { request->weight && !request->weights.count,
					   request->weights.items, input->keeps_mangling };
	struct error *err = options.formula ? formula_check(options.formula, "--weight",
							    NEEDS_NUMBER, types, count, true) :
					      NULL;
	if (err)
		return err;

	scoped(profile_destroy) struct profile profile;
	profile_gather(&profile, query, &options);
	progress_end();
	if ((err = trace_input_check_query(input, query)))
		return err;
	if (!profile.stacks && options.is_off_cpu)
		return error_new("there are no stacks to export; record with -e "
				 "kernel:sched_switch --stack, and note that a wait has a stack "
				 "only if it began during the recording");
	if (!profile.stacks)
		return error_new("there are no stacks to export; record with --stack");
	if (profile.lost)
		warn(error_new("%s events were lost, so the weights are too low",
			       count_format(profile.lost).text));
	if (profile.missed_switch_ins)
		warn(error_new("the weights leave out %s wait%s whose end is not in the trace",
			       count_format(profile.missed_switch_ins).text,
			       plural(profile.missed_switch_ins)));
	if (profile.unweighted && !options.is_off_cpu)
		warn(error_new("%s of %s stacks are left out, since '%s' is unavailable or "
			       "negative in their events",
			       count_format(profile.unweighted).text,
			       count_format(profile.stacks).text, request->weight));

	struct results results;
	if ((err = trace_input_open_results(input, input->output, &results)))
		return err;
	if (as_flamegraph)
		write_flamegraph(&results.text, &profile, request);
	else
		folded_print(&results.text, &profile, flush_if_full, &results);
	return results_close(&results);
}

struct error *export_folded(const struct export_request *request, struct query *query)
{
	return export_stacks(request, query, false);
}

struct error *export_flamegraph(const struct export_request *request, struct query *query)
{
	return export_stacks(request, query, true);
}
