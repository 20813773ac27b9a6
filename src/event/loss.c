#include "event/loss.h"

static const struct loss_cause causes[LOSS_COUNT + 1] = {
	[LOSS_BUFFER_FULL] = { "buffer_full", "a buffer was full",
			       "raise --buffer-size, select fewer events, or for applications use "
			       "--block" },
	[LOSS_NO_BUFFER] = { "no_buffer",
			     "an application could not get a buffer, or a span outlasted its "
			     "channel",
			     "check the room in the run directory, and the application's limits "
			     "and "
			     "sandbox" },
	[LOSS_REGISTRY_FULL] = { "catalog_full", "there were too many event types",
				 "select fewer events" },
	[LOSS_TOO_LARGE] = { "too_large", "an event did not fit a quarter of the buffer",
			     "raise --buffer-size to 512k or more" },
	[LOSS_BUSY] = { "busy", "a writer found no ring that it could finish on",
			"avoid single-stepping, and let glibc register rseq" },
	[LOSS_CORRUPT] = { "corrupt", "an application overwrote its buffer (at least so many)",
			   "look for stray writes in the application" },
	[LOSS_WRITE_FAILED] = { "write_failed", "the trace could not be written",
				"free some room, or choose another directory with -o" },
	[LOSS_SKIPPED] = { "skipped",
			   "the kernel skipped weft's program while one was running (at most so "
			   "many, of any process)",
			   "select fewer events that occur in interrupts" },
	[LOSS_UNREADABLE] = { "unreadable",
			      "a filter needed more than could be read (at most so many)",
			      "record without that filter, and apply it in 'weft view'" },
	[LOSS_NO_STATE] = { "no_state", "the kernel had no room to remember a call's entry",
			    "select fewer calls, or ones that return" },
	[LOSS_MISSED_RETURN] = { "missed_return", "the kernel did not follow a function's return",
				 "probe a function that fewer tasks are in at once" },
	[LOSS_KILLED] = { "killed",
			  "the recorder was killed with events in hand (at least so many)",
			  "raise --buffer-size" },
	[LOSS_COUNT] = { "unknown", "of a cause that this weft does not know", "upgrade weft" },
};

const struct loss_cause *loss_cause(uint64_t loss)
{
	static const struct loss_cause overwritten = { "overwritten",
						       "LTTng overwrote whole packets (at least so "
						       "many)",
						       "give its channel more room" };
	if (loss == LOSS_OVERWRITTEN)
		return &overwritten;
	return &causes[loss < LOSS_COUNT ? loss : LOSS_COUNT];
}
