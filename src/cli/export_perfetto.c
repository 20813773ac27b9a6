/* `weft export --to perfetto`, which writes a timeline in Perfetto's protobuf format. */
#include <unistd.h>

#include "analysis/format/perfetto/export.h"
#include "cli/common/terminal.h"
#include "cli/export.h"

static struct error *write_perfetto(const struct read_request *reading, struct query *query,
				    struct perfetto *perfetto)
{
	struct results results;
	struct error *err = reading_open_results(reading, reading->output, &results);
	if (err)
		return err;
	perfetto_begin(perfetto, &results.text);
	bool is_wanted;
	for (const struct event *event;
	     results_flow(&results) && (event = query_next_any(query, &is_wanted));)
		perfetto_take(perfetto, event, is_wanted);
	perfetto_end(perfetto);
	if (!(err = results_close(&results)) && reading->output)
		say("wrote %s; open it in Perfetto's UI", reading->output);
	return err ? err : reading_review(reading, query);
}

struct error *export_perfetto(const struct export_request *request, struct query *query)
{
	const struct read_request *reading = &request->reading;
	if (!reading->output && isatty(STDOUT_FILENO))
		return error_usage("Perfetto's format is not text; give a file, as in -o "
				   "trace.pftrace");
	struct perfetto *perfetto;
	struct error *err =
		perfetto_create(query, &reading->custom_pairs, reading->keeps_mangling, &perfetto);
	if (!err)
		err = write_perfetto(reading, query, perfetto);
	perfetto_destroy(perfetto);
	return err;
}
