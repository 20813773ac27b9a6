/* `weft recover`, which lists, saves or discards the buffers that killed recorders have left. */
#include <stdio.h>
#include <stdlib.h>

#include "base/document.h"
#include "cli/commands.h"
#include "cli/common/results.h"
#include "cli/common/summary.h"
#include "cli/common/terminal.h"
#include "control/client/client.h"
#include "record/recovery.h"

struct recover_request {
	const char *output;
	bool lists, discards, json;
};

#define AT(member) .offset = offsetof(struct recover_request, member)

static const struct option recover_options[] = {
	{ 'o', "output", "DIR", option_text, AT(output) },
	{ 0, "list", NULL, option_flag, AT(lists) },
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0, "discard", NULL, option_flag, AT(discards) },
	{ 0 },
};

/* Returns how many manifests, from the index `first` on, belong to the same killed process. */
static size_t count_of_same_process(const struct manifests *manifests, size_t first)
{
	size_t end = first;
	while (end < manifests->count &&
	       manifests_share_process(&manifests->items[first], &manifests->items[end]))
		end++;
	return end - first;
}

struct time_text {
	char text[48];
};

/* Formats nanoseconds since 1970 in local time, as `weft view` does. */
static struct time_text format_local_time(int64_t time)
{
	struct time_text result;
	size_t length =
		strftime(result.text, sizeof(result.text), "%F %T",
			 localtime_r(&(time_t){ (time_t)(time / NS_PER_S) }, &(struct tm){ 0 }));
	snprintf(result.text + length, sizeof(result.text) - length, ".%09u",
		 (unsigned)(time % NS_PER_S));
	return result;
}

static struct time_text format_utc_time(int64_t time)
{
	struct time_text result;
	strftime(result.text, sizeof(result.text), "%FT%TZ",
		 gmtime_r(&(time_t){ (time_t)(time / NS_PER_S) }, &(struct tm){ 0 }));
	return result;
}

/* Returns when a killed recorder was last known to be alive, in nanoseconds since 1970. */
static int64_t last_alive(const struct manifest *manifest)
{
	return (int64_t)manifest->progress.alive_at + manifest->epoch_offset;
}

static struct error *list(const struct manifests *manifests, bool json)
{
	struct results results;
	error_destroy(results_open(&results, NULL));
	struct document document = document_json_or_plain(&results.text, json);
	for (size_t i = 0; i < manifests->count; i += count_of_same_process(manifests, i)) {
		const struct manifest *manifest = &manifests->items[i];
		document_open_object(&document, NULL);
		document_title(&document, "name", manifest->name);
		document_unsigned(&document, "pid", manifest->pid);
		document_text(&document, "began",
			      format_utc_time((int64_t)manifest->began_at).text);
		document_text(&document, "killed", format_utc_time(last_alive(manifest)).text);
		document_text(&document, "trace", *manifest->path ? manifest->path : NULL);
		document_close(&document);
	}
	if (!manifests->count)
		print_note("no killed recorder has left buffers");
	return results_close(&results);
}

/* Finds the first manifest of the killed recorder that has this name or pid. NULL matches any. */
static struct error *find_recorder(const struct manifests *manifests, const char *name, size_t *ret)
{
	size_t found = 0;
	for (size_t i = 0; i < manifests->count; i += count_of_same_process(manifests, i)) {
		scoped_free char *pid = xasprintf("%u", manifests->items[i].pid);
		if (!name || strcmp(name, manifests->items[i].name) == 0 ||
		    strcmp(name, pid) == 0) {
			*ret = i;
			found++;
		}
	}
	if (found > 1)
		return error_usage("%zu recorders have left buffers; name one, or give its pid, as "
				   "'weft recover --list' shows",
				   found);
	return found ? NULL :
	       name  ? error_new("no recorder '%s' has left buffers; 'weft recover --list' shows "
				  "those that have",
				 name) :
		       error_new("no killed recorder has left buffers in this run directory");
}

static struct error *run(const struct recover_request *request, const struct manifests *manifests,
			 const char *name)
{
	size_t first = 0;
	struct recovery_result recovered = { 0 };
	struct error *err = find_recorder(manifests, name, &first);
	if (err)
		return err;
	const struct manifest *manifest = &manifests->items[first];
	size_t count = count_of_same_process(manifests, first);
	err = request->discards ?
		      recovery_discard(manifest, count) :
		      recover_buffers(manifest, count, request->output, warn, &recovered);
	const struct totals *totals = &recovered.totals;
	if (recovered.path) {
		print_note("recorded %s event%s (%s) in %s; %s lost",
			   count_format(totals->events).text, plural(totals->events),
			   size_format(totals->bytes).text, recovered.path,
			   totals->all_lost ? count_format(totals->all_lost).text : "none");
		summary_print_losses(&(struct recorder_options){ 0 }, totals, NULL);
		print_note(
			"the recording ended at %s; later events were neither recorded nor counted",
			format_local_time(recovered.ended).text);
		print_note("the recorder was last known to be running at %s",
			   format_local_time(last_alive(manifest)).text);
	}
	if (recovered.continues_trace)
		print_note("the recovered events follow those in %s", manifest->path);
	if (!err && endpoint_state_of(manifest->name) == ENDPOINT_DEAD)
		err = client_remove_dead_session(manifest->name);
	free(recovered.path);
	return err;
}

int recover_run(char **args)
{
	struct recover_request request = { 0 };
	const struct option_group groups[] = { { recover_options, &request }, { 0 } };
	scoped(manifests_destroy) struct manifests manifests;
	manifests_read(&manifests);
	struct error *err = options_parse(&(struct usage){ "recover", groups, false }, args);
	if (!err && *args && args[1])
		err = error_usage("give one NAME");
	bool lists = request.lists || request.json;
	if (!err && lists + request.discards + (request.output != NULL) > 1)
		err = error_usage("give only one of --output, --discard, and --list or --json");
	if (!err && lists && *args)
		err = error_usage("--list shows all the recorders, and takes no NAME");
	if (!err)
		err = lists ? list(&manifests, request.json) : run(&request, &manifests, *args);
	return err ? fail(err) : EXIT_SUCCESS;
}
