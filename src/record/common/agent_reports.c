#include "record/common/agent_reports.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/units.h"
#include "record/common/probe_types.h"

enum { PROCESSES_MAX = 65536 };

/* The execs of one process that have begun, less those that have failed or arrived. */
struct open_execs {
	int64_t count;
	char program[sizeof(((struct mapping_entry *)0)->path) + 1];
};

void agent_reports_destroy(struct agent_reports *reports)
{
	map_destroy(&reports->execs, free);
}

static void count_exec(struct agent_reports *reports, uint32_t pid, const char *program)
{
	struct open_execs *execs = map_get(&reports->execs, pid);
	if (!execs && reports->execs.count == PROCESSES_MAX)
		return;
	if (!execs)
		map_put(&reports->execs, pid, execs = xcalloc(1, sizeof(*execs)));
	// After a change of user, an arrival is in another buffer, and may be read first.
	execs->count += program ? 1 : -1;
	if (program)
		strncpy(execs->program, program, sizeof(execs->program) - 1);
	if (!execs->count)
		free(map_take(&reports->execs, pid));
}

void agent_reports_add(struct agent_reports *reports, const struct mapping_entry *entry)
{
	if (entry->offset >= PATCH_REPORTS)
		return;
	enum patch_report report = entry->offset;
	uint32_t pid = writer_pid(entry->writer);
	if (!reports->logged[report]++) {
		reports->first_pid[report] = pid;
		reports->first_refusal = report == REPORT_REFUSED ? entry->inode :
								    reports->first_refusal;
	}
	if (report <= REPORT_ARRIVED)
		count_exec(reports, pid, report == REPORT_EXEC ? entry->path : NULL);
}

void agent_reports_expect(struct agent_reports *reports, uint32_t pid, const char *program)
{
	reports->counts[REPORT_EXEC]++;
	reports->logged[REPORT_EXEC]++;
	count_exec(reports, pid, program);
}

char *patch_refusal_describe(const struct probe_table *table, uint64_t detail)
{
	static const char *const reasons[PATCH_REFUSALS] = {
		[REFUSAL_NONE] = "of an unknown fault",
		[REFUSAL_CHANGED] = "a debugger or another tracer has changed its code in memory",
		[REFUSAL_NO_MEMORY] = "there is no free memory near its code",
		[REFUSAL_UNWRITABLE] = "the process may not change its own code",
	};
	const char *reason = reasons[detail % 256 < PATCH_REFUSALS ? detail % 256 : REFUSAL_NONE];
	if (detail >> 8 == WHOLE_FILE)
		return xasprintf("a whole file is not patched, since %s", reason);
	scoped_free char *name = probe_types_site_name(table, detail >> 8);
	return name ? xasprintf("'%s' is not patched, since %s", name, reason) :
		      xasprintf("a function by which weft follows dlopen and exec is not patched, "
				"since %s",
				reason);
}

static void add_warning(struct strings *warnings, char *warning)
{
	*array_push(warnings->items, warnings->count) = warning;
}

/* Returns "process N", with how many others there are. The caller frees it. */
static char *name_processes(uint32_t pid, uint64_t count)
{
	if (!pid)
		return xasprintf("%s process%s", count_format(count).text, count == 1 ? "" : "es");
	return count > 1 ? xasprintf("process %u and %s more", pid, count_format(count - 1).text) :
			   xasprintf("process %u", pid);
}

static void list_escapes(const struct agent_reports *reports, struct strings *warnings)
{
	const uint64_t *counts = reports->counts;
	int64_t escapes = (int64_t)(counts[REPORT_EXEC] - counts[REPORT_EXEC_FAILED] -
				    counts[REPORT_ARRIVED]);
	uint32_t pid = 0;
	const char *program = NULL;
	// An arrival whose exec nobody saw begin must not hide another's escape, so go by process
	// if every detail has been read.
	if (memcmp(counts, reports->logged, (REPORT_ARRIVED + 1) * sizeof(*counts)) == 0 &&
	    reports->execs.count < PROCESSES_MAX) {
		escapes = 0;
		for (size_t i = 0; i < reports->execs.capacity; i++) {
			const struct map_entry *entry = &reports->execs.entries[i];
			const struct open_execs *execs = entry->value;
			if (!execs || execs->count < 0)
				continue;
			escapes += execs->count;
			if (!pid || entry->key < pid) {
				pid = entry->key;
				program = execs->program;
			}
		}
	}
	if (escapes <= 0)
		return;
	scoped_free char *who = name_processes(pid, escapes);
	scoped_free char *example = program && *program ? xasprintf(" ('%s')", program) :
							  xstrdup("");
	add_warning(
		warnings,
		xasprintf("%s escaped the patches by running a program%s that weft could not get "
			  "into, so its calls are neither recorded nor counted; that happens with "
			  "-p, a cleared environment, a seccomp filter, a static or set-uid "
			  "program, and one that cannot read weft's agent",
			  who, example));
}

void agent_reports_list_gaps(const struct agent_reports *reports, const struct probe_table *table,
			     struct strings *warnings)
{
	list_escapes(reports, warnings);
	for (int report = REPORT_REFUSED; report <= REPORT_LOST_TRACK; report++) {
		if (!reports->counts[report])
			continue;
		scoped_free char *who =
			name_processes(reports->first_pid[report],
				       report == REPORT_CONFINED || !reports->first_pid[report] ?
					       reports->counts[report] :
					       1);
		scoped_free char *refusal = patch_refusal_describe(
			table,
			reports->logged[REPORT_REFUSED] ? reports->first_refusal : UINT64_MAX);
		if (report == REPORT_REFUSED)
			add_warning(
				warnings,
				xasprintf(
					"in %s, %s; other probes or processes may be affected too",
					who, refusal));
		else if (report == REPORT_CONFINED)
			add_warning(
				warnings,
				xasprintf("%s installed a seccomp filter or another restriction "
					  "that forbids what a patch needs, so later calls "
					  "there are neither recorded nor counted",
					  who));
		else
			add_warning(warnings,
				    xasprintf("weft could not follow what %s loaded or "
					      "executed, so calls may be missing; that happens "
					      "without /proc, under a debugger, and with a C "
					      "library that weft cannot patch",
					      who));
	}
}
