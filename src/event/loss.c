#include "event/loss.h"

static const struct loss_cause causes[LOSS_COUNT + 1] = {
	[LOSS_BUFFER_FULL] = { "buffer_full", "a buffer was full",
			       "raise --buffer-size, select fewer events, or record applications "
			       "with 'weft record --block'" },
	[LOSS_NO_BUFFER] = { "no_buffer",
			     "an application could not get a buffer, or a span outlasted its "
			     "channel",
			     "check the free space in the run directory, and the application's "
			     "limits and sandbox" },
	[LOSS_REGISTRY_FULL] = { "catalog_full", "there were too many event types",
				 "select fewer events" },
	[LOSS_TOO_LARGE] = { "too_large", "an event was larger than a quarter of the buffer",
			     "raise --buffer-size to 512k or more" },
	[LOSS_BUSY] = { "busy", "a thread could not finish writing its event to any buffer",
			"avoid single-stepping, and let glibc register rseq" },
	[LOSS_CORRUPT] = { "corrupt",
			   "an application overwrote its buffer, so more may have been lost",
			   "look for stray writes in the application" },
	[LOSS_WRITE_FAILED] = { "write_failed", "the trace could not be written",
				"free some disk space, or choose another directory with -o" },
	[LOSS_SKIPPED] = { "skipped",
			   "the kernel skipped weft's program while another was running; the count "
			   "is an upper bound, and covers all processes",
			   "select fewer events that occur in interrupts" },
	[LOSS_UNREADABLE] = { "unreadable",
			      "a filter could not read a field that it needed; the count is an "
			      "upper bound",
			      "record without that filter, and apply it in 'weft view'" },
	[LOSS_NO_STATE] = { "no_state", "the kernel had no room to remember a call's entry",
			    "select fewer calls, or leave out those that never return" },
	[LOSS_MISSED_RETURN] = { "missed_return", "the kernel did not follow a function's return",
				 "probe a function that fewer threads run at the same time" },
	[LOSS_KILLED] = { "killed",
			  "the recorder was killed with events that it had not yet written, so "
			  "more may have been lost",
			  "raise --buffer-size" },
	[LOSS_COUNT] = { "unknown", "the cause is one that this version of weft does not know",
			 "upgrade weft" },
};

const struct loss_cause *loss_cause(uint64_t loss)
{
	static const struct loss_cause overwritten = {
		"overwritten", "LTTng overwrote whole packets, so more may have been lost",
		"give the LTTng channel larger buffers"
	};
	if (loss == LOSS_OVERWRITTEN)
		return &overwritten;
	return &causes[loss < LOSS_COUNT ? loss : LOSS_COUNT];
}
