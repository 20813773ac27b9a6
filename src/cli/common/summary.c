#include "cli/common/summary.h"

#include <stdlib.h>

#include "cli/common/run_checks.h"
#include "cli/common/terminal.h"
#include "ctf/read/reader.h"

void summary_print_losses(const struct recorder_options *options, const struct totals *totals,
			  const char *noun)
{
	if (noun &&
	    (totals->all_lost || totals->truncated || totals->unreadable || totals->unbinned))
		print_note("%s %s%s lost",
			   totals->all_lost ? count_format(totals->all_lost).text : "no", noun,
			   plural(totals->all_lost));
	if (totals->unbinned)
		print_note("  %s counted but in no histogram, because the value was out of range "
			   "or there was no room for another bin, so percentiles may be far off; "
			   "raise --max-keys",
			   count_format(totals->unbinned).text);
	for (int loss = 0; loss < LOSS_COUNT; loss++)
		if (totals->lost[loss])
			print_note("  %s lost because %s (%s); %s",
				   count_format(totals->lost[loss]).text, loss_cause(loss)->reason,
				   loss_cause(loss)->name, loss_cause(loss)->remedy);
	if (totals->truncated)
		print_note("  %s cut to fit a size limit: that of an event (64 KiB)%s or of the "
			   "fields that a span carries to be filtered or counted at its exit%s",
			   count_format(totals->truncated).text,
			   options->kernel || options->patched ?
				   ", of a string in the kernel or at a probe (4 KiB)" :
				   "",
			   options->kernel || options->patched ? "" : "; record smaller fields");
	if (totals->unreadable)
		print_note("  %s had a field that could not be read (unreadable); the trace marks "
			   "each such field",
			   count_format(totals->unreadable).text);
	if (totals->stacks)
		print_note("  %s had a stack that is incomplete because the recorder was too late: "
			   "the process had ended, or its files were gone or out of reach",
			   count_format(totals->stacks).text);
	if (totals->unnamed)
		print_note("  %s thread%s ended before the recorder could learn %s",
			   count_format(totals->unnamed).text, plural(totals->unnamed),
			   totals->unnamed == 1 ? "its name" : "their names");
	if (totals->clamped)
		print_note("  %s given a later time than the clock showed, to keep each stream in "
			   "time order",
			   count_format(totals->clamped).text);
}

void summary_print(const struct recorder_options *options, const struct recorder_outcome *outcome,
		   const struct output *output)
{
	const struct totals *totals = &outcome->totals;
	struct reader *reader = reader_create(NULL, NULL);
	error_destroy(reader_add(reader, totals->parts ? output_last_part(output).path :
							 output_path(output)));
	check_after_run(options, outcome, reader, NULL,
			options->starts_paused ? "the trace is empty, or no trigger started it" :
						 "the trace is empty");
	reader_destroy(reader);
	scoped_free char *parts =
		totals->parts ?
			xasprintf(", as %u %s%s", totals->parts,
				  options->output.form == OUTPUT_CHUNKS ? "chunk" : "snapshot",
				  plural(totals->parts)) :
			xstrdup("");
	print_note("recorded %s event%s (%s) in %s%s; %s lost", count_format(totals->events).text,
		   plural(totals->events), size_format(totals->bytes).text, output_path(output),
		   parts, totals->all_lost ? count_format(totals->all_lost).text : "none");
	if (totals->deleted)
		print_note("  %s of the oldest deleted, %s", count_format(totals->deleted).text,
			   totals->deleted_for_disk ?
				   "since the disk has less room than --max-size" :
				   "to stay within --max-size");
	if (totals->exceeds_limit)
		print_note("  the trace is larger than --max-size, since one chunk or snapshot, "
			   "with its metadata and the names of threads and functions, needs more; "
			   "raise --max-size");
	summary_print_losses(options, totals, NULL);
}
