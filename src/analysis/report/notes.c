#include "analysis/report/notes.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"

enum { UNMATCHED_NOTES_MAX = 8 };

__attribute__((format(printf, 2, 3))) static void note(struct report *report, const char *format,
						       ...)
{
	scoped_text struct text raw = { 0 };
	struct text safe = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&raw, format, args);
	va_end(args);
	escape_terminal(&safe, text_string(&raw), raw.length);
	*array_push(report->notes.items, report->notes.count) = text_take(&safe);
}

static void note_unmatched(struct report *report)
{
	const struct type_infos *infos = &report->state.infos;
	size_t noted = 0;
	for (size_t i = 0; i < infos->pair_count; i++) {
		const struct unmatched_counts *unmatched = &infos->pairs[i]->unmatched;
		const uint64_t counts[] = { unmatched->without_end, unmatched->without_start,
					    unmatched->across_losses };
		const char *const reasons[] = {
			report->has_window ? "that did not end within the time reported" :
					     "whose end is not in the trace",
			report->has_window ? "that did not begin within the time reported" :
					     "whose beginning is not in the trace",
			"during which events went missing"
		};
		scoped_text struct text list = { 0 };
		for (size_t k = 0; k < COUNT_OF(counts); k++)
			if (counts[k])
				text_printf(&list, "%s%s %s", list.length ? ", and " : "",
					    count_format(counts[k]).text, reasons[k]);
		if (list.length && noted++ < UNMATCHED_NOTES_MAX)
			note(report, "The figures of %s leave out %s.", infos->pairs[i]->name,
			     text_string(&list));
	}
	if (noted > UNMATCHED_NOTES_MAX)
		note(report,
		     "The figures of %zu more pairs also leave out some instances; --json lists "
		     "them all.",
		     noted - UNMATCHED_NOTES_MAX);
}

static void note_unfinished(struct report *report)
{
	size_t noted = 0;
	bool may_have_unwound = false, may_have_died = false;
	for (size_t i = 0; i < report->all_pair_count; i++) {
		const struct pair_stats *pair = report->pairs[i];
		may_have_unwound |= instance_may_have_unwound(&pair->longest_unfinished);
		may_have_died |= pair->longest_unfinished.may_have_died;
		if (!pair->maybe_unfinished || noted++ >= UNMATCHED_NOTES_MAX)
			continue;
		scoped_free char *thread = thread_title(pair->longest_silent.thread);
		note(report,
		     "Of %s, %s may be unfinished: still in progress when the recording ended. The "
		     "trace may instead just lack their ends. The instance most likely to be stuck "
		     "began at %s on %s, %s before the recording ended.",
		     pair->type->name, count_format(pair->maybe_unfinished).text,
		     report_time_format(report, pair->longest_silent.begin).text, thread,
		     duration_format((double)pair->longest_silent.duration).text);
	}
	if (noted > UNMATCHED_NOTES_MAX)
		note(report, "%zu more pairs may have unfinished instances; --json lists them all.",
		     noted - UNMATCHED_NOTES_MAX);
	if (may_have_unwound)
		note(report,
		     "A function call that is listed as unfinished may instead have been ended by "
		     "an exception or a longjmp, which the trace does not always show.");
	if (may_have_died)
		note(report, "This trace does not show when threads end, so a span or call that is "
			     "listed as unfinished may instead belong to a thread that has died.");
	if (report->is_search_given_up)
		note(report, "Spans and calls that have been stuck since before --begin are not "
			     "listed, because there are too many events to search. A report "
			     "without --begin lists them.");
}

static void note_missed_switch_ins(struct report *report)
{
	uint64_t count = 0;
	for (size_t i = 0; i < report->thread_count; i++)
		count += report->threads[i].missed_switch_ins;
	if (count)
		note(report,
		     "The threads' times leave out %s wait%s whose end is not in the trace. The "
		     "context switch that ends a wait can be missing because events were lost, "
		     "because of a filter or --cpu, or because the kernel did not report it.",
		     count_format(count).text, plural(count));
}

static void note_absent_cpu(struct report *report)
{
	for (size_t i = 0; i < report->state.recording_count; i++) {
		if (!scheduler_lacks_a_cpu(&report->state.recordings[i]))
			continue;
		note(report, "Threads were woken onto a CPU that has no events in the trace. The "
			     "time for which they ran there may be counted as waiting or blocked, "
			     "and two of their system calls may be counted as one.");
		return;
	}
}

static void note_unknowns(struct report *report)
{
	const struct type_infos *infos = &report->state.infos;
	for (size_t i = 0; i < infos->pair_count; i++) {
		uint64_t count = infos->pairs[i]->unmatched.ambiguous;
		if (count)
			note(report,
			     "For the pair %s, %s end event%s could belong to either of two starts "
			     "with the same key, so neither start was paired.",
			     infos->pairs[i]->name, count_format(count).text, plural(count));
	}
	for (size_t i = 0; i < report->pair_count; i++) {
		if (!report->pairs[i]->may_have_errors)
			continue;
		note(report,
		     "Errors are shown as ? for %s, and for any other pair whose return value "
		     "could not be read or has no known type. To give the type, record a program "
		     "that has debug information, or record with --fetch 'ret=$retval:s32' if the "
		     "function returns an int.",
		     report->pairs[i]->type->name);
		break;
	}
}

static void note_deleted(struct report *report)
{
	const struct recordings *recordings = &report->state.infos.recordings;
	bool has_deleted = false;
	for (size_t i = 0; i < recordings->count; i++)
		has_deleted |= recordings->items[i].has_deleted;
	if (has_deleted)
		note(report,
		     "The oldest events were deleted to make room for newer ones. A span or call "
		     "that began in the deleted part is not listed, even if it is still stuck.");
}

static bool lacks_wakeups(const struct trace_state *state)
{
	for (size_t i = 0; i < state->recording_count; i++)
		if (state->recordings[i].has_switches && !state->recordings[i].has_wakeups)
			return true;
	return false;
}

void report_add_notes(struct report *report)
{
	const struct type_infos *infos = &report->state.infos;
	// A loss that began before the window counts from where the window opens.
	int64_t first_loss = report->state.window_begin == INT64_MAX ?
				     report->first_loss :
				     MAX(report->first_loss, report->state.first);
	if (report->lost)
		note(report,
		     "Events were lost between %s and %s, so the counts, the totals and the "
		     "threads' times are incomplete, and the slowest instances may be missing.",
		     report_time_format(report, first_loss).text,
		     report_time_format(report, report->last_loss).text);
	note_deleted(report);
	if (reader_is_damaged(report->printer.reader))
		note(report, "The trace is damaged. The events in the damaged parts are missing, "
			     "and are not counted as lost, so any figure may be incomplete.");
	if (report->state.whole_from != INT64_MIN)
		note(report,
		     "Some CPUs' earlier events are not there, as happens at the edge of a "
		     "snapshot, where each CPU's buffer reaches back to a different time. All "
		     "figures are incomplete before %s. To leave that part out, give that time to "
		     "--begin.",
		     report_time_format(report, report->state.whole_from).text);
	if (report->pauses)
		note(report,
		     "The recording was paused %s time%s, for %s in all. Events per second are "
		     "averaged over the paused time too, but the threads' times leave it out.%s",
		     count_format(report->pauses).text, plural(report->pauses),
		     duration_format((double)report->paused).text,
		     report->heap.block_count ?
			     " Memory that was freed during a pause is listed as never freed." :
			     "");
	note_unmatched(report);
	note_unfinished(report);
	note_unknowns(report);
	note_missed_switch_ins(report);
	note_absent_cpu(report);
	if (report->heap.block_count && !report->heap.has_frees)
		note(report, "The trace has no frees, so all the memory that was allocated is "
			     "listed as never freed.");
	if (report->heap.block_count && !report->heap.profile.stacks)
		note(report, "Record with --stack to see where the memory was allocated.");
	if (report->event_total && !report->thread_count)
		note(report,
		     "The events do not say which thread wrote them, so each self time is the "
		     "whole duration, and a --pair with no --key may match events of different "
		     "threads. To avoid that, record the contexts vpid and vtid.");
	else if (report->slow_count && !infos->has_switches)
		note(report,
		     "The scheduler's events are not in the trace. Record with 'sudo weft record "
		     "-k' to have the report say why the slowest instances were slow.");
	else if (lacks_wakeups(&report->state))
		note(report, "Wake-ups are not in the trace, so the time shown as blocked includes "
			     "the time that a woken thread then waited for a CPU.");
}
