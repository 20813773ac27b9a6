/* `weft export --to perfetto`, which writes a timeline in Perfetto's protobuf format. */
#include <unistd.h>

#include "analysis/format/perfetto/export.h"
#include "cli/common/terminal.h"
#include "cli/export.h"

static struct error *write_perfetto(const struct trace_input *input, struct query *query,
				    struct perfetto *perfetto)
{
	struct results results;
	struct error *err = trace_input_open_results(input, input->output, &results);
	if (err)
		return err;
	perfetto_begin(perfetto, &results.text);
	bool is_wanted;
	for (const struct event *event;
	     results_flush_if_full(&results) && (event = query_next_any(query, &is_wanted));)
		perfetto_take(perfetto, event, is_wanted);
	perfetto_end(perfetto);
	if (!(err = results_close(&results)) && input->output)
		print_note("wrote %s; open it in Perfetto's UI", input->output);
	return err ? err : trace_input_check_query(input, query);
}

struct error *export_perfetto(const struct export_request *request, struct query *query)
{
	const struct trace_input *input = &request->input;
	if (!input->output && isatty(STDOUT_FILENO))
		return error_usage(
			"Perfetto's format is not text; give a file, as in -o trace.pftrace");
	struct perfetto *perfetto;
	struct error *err =
		perfetto_create(query, &input->custom_pairs, input->keeps_mangling, &perfetto);
	if (!err)
		err = write_perfetto(input, query, perfetto);
	perfetto_destroy(perfetto);
	return err;
}
