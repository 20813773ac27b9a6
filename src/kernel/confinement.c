#include "kernel/confinement.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "kernel/confinement_programs.h"

/* Threads may go on starting faster than they can be given events. The programs report those. */
enum { ROUNDS_MAX = 16 };

static const struct {
	enum probe_gap gap;
	const char *warning;
} gap_warnings[] = {
	{ GAP_NOT_INHERITABLE,
	  "a new process gets the probes in files a moment after it begins, and its calls until "
	  "then are not counted; there is no such gap if weft can mount or write tracefs" },
	{ GAP_NOT_INHERITED,
	  "a process was without the probes in files for a moment, as happens when it runs a "
	  "set-user-ID program, and its calls meanwhile are not counted" },
	{ GAP_NOT_ANCHORED,
	  "a new process may have been without the probes in files for a moment, and its calls "
	  "meanwhile are not counted; Linux 6.12 and later have no such gap" },
};

static struct globals *globals_of(const struct confinement *confinement)
{
	return confinement->hooks->config.memory->globals;
}

/* Places the uprobes in each process in scope that lacks them, and drops those of ended ones. */
static struct error *update_processes(struct confinement *confinement)
{
	struct hooks *hooks = confinement->hooks;
	struct map threads = { 0 }, processes = { 0 };
	struct error *err = scope_list(&hooks->scope, &threads, &processes);
	for (size_t i = 0; i < processes.capacity && !err; i++)
		if (processes.entries[i].value &&
		    !map_get(&confinement->probed, processes.entries[i].key))
			err = hooks_probe_process(hooks, processes.entries[i].key);
	map_destroy(&threads, NULL);
	map_destroy(&confinement->probed, NULL);
	confinement->probed = processes;
	links_drop_ended(&hooks->links);
	return err;
}

static void close_anchor(void *argument)
{
	struct number_list *fds = argument;
	for (size_t i = 0; i < fds->count; i++)
		close((int)fds->items[i]);
	free(fds->items);
	free(fds);
}

/* Moves a thread's anchor to `kept`, or makes one there. Returns 0 or an errno. */
static int keep_anchored(struct confinement *confinement, const struct listed_thread *thread,
			 struct map *kept)
{
	if (map_get(kept, thread->task))
		return 0;
	struct number_list *fds = map_take(&confinement->anchors, thread->task);
	if (!fds) {
		fds = xcalloc(1, sizeof(*fds));
		int code = uprobe_events_anchor(&confinement->hooks->uprobes, thread->tid, fds);
		if (code) {
			close_anchor(fds);
			return code;
		}
	}
	map_put(kept, thread->task, fds);
	return 0;
}

/*
 * Lists the threads in scope, gives events to those that lack them and are not yet in `given`, and
 * adds them to `given`. If the kernel needs anchors, it also brings those up to date.
 */
static struct error *visit_threads(struct confinement *confinement, struct map *given)
{
	struct uprobe_events *events = &confinement->hooks->uprobes;
	scoped_text struct text list = { 0 };
	struct error *err = program_iterate(confinement->iterator_fd, &list);
	if (err)
		return err;
	const struct listed_thread *threads = (const void *)text_string(&list);
	struct map kept = { 0 };
	int failure = 0;
	for (size_t i = 0; i < list.length / sizeof(*threads); i++) {
		int code = events->need_anchors ? keep_anchored(confinement, &threads[i], &kept) :
						  0;
		if (!code && !threads[i].has_events && !map_put(given, threads[i].tid, given))
			code = uprobe_events_give(events, threads[i].tid);
		if (code && code != ESRCH)
			failure = code;
	}
	map_destroy(&confinement->anchors, close_anchor);
	confinement->anchors = kept;
	err = failure ? error_os(failure, "cannot place the probes in a thread") : NULL;
	return failure == EMFILE ? error_advise(err, "raise the hard limit of 'ulimit -n'") : err;
}

static struct error *update(struct confinement *confinement)
{
	confinement->requests = globals_of(confinement)->probe_requests;
	if (!confinement->hooks->uprobes.is_open)
		return update_processes(confinement);
	// A thread may have started others before it was given its events.
	struct map given = { 0 };
	struct error *err = NULL;
	for (size_t round = 0, before = SIZE_MAX;
	     round < ROUNDS_MAX && before != given.count && !err; round++) {
		before = given.count;
		err = visit_threads(confinement, &given);
	}
	map_destroy(&given, NULL);
	return err;
}

/* A uprobe for one process follows that process's first thread. */
static struct error *check_first_threads(const struct number_list *pids)
{
	for (size_t i = 0; i < pids->count; i++) {
		scoped_free char *status = file_read_system("/proc/%u/status", pids->items[i]);
		if (status && strstr(status, "\nState:\tZ"))
			return error_new(
				"the main thread of process %u has ended, so weft needs to "
				"mount or write tracefs to probe it; run weft as root",
				pids->items[i]);
	}
	return NULL;
}

struct error *confinement_init(struct confinement *confinement, struct hooks *hooks)
{
	bool inherits = hooks->uprobes.is_open;
	if (!hooks->has_user_probes || !hooks_confine_uprobes(hooks) ||
	    (inherits && !hooks->uprobes.ids.count))
		return NULL;
	*confinement = (struct confinement){ hooks, .iterator_fd = -1 };
	struct error *err = inherits ? confinement_iterator_load(hooks, &confinement->iterator_fd) :
				       check_first_threads(hooks->scope.request.pids);
	if (!err)
		err = confinement_programs_attach(hooks);
	return err ? err : update(confinement);
}

void confinement_destroy(struct confinement *confinement)
{
	if (!confinement->hooks)
		return;
	close_indirect(&confinement->iterator_fd);
	map_destroy(&confinement->anchors, close_anchor);
	map_destroy(&confinement->probed, NULL);
}

struct error *confinement_begin(struct confinement *confinement)
{
	if (!confinement->hooks)
		return NULL;
	confinement->hooks->links.tracing_has_begun = true;
	globals_of(confinement)->probe_gaps = 0;
	return update(confinement);
}

struct error *confinement_update(struct confinement *confinement)
{
	return confinement->hooks &&
			       confinement->requests != globals_of(confinement)->probe_requests ?
		       update(confinement) :
		       NULL;
}

struct error *confinement_take_gap(struct confinement *confinement)
{
	uint64_t gaps = confinement->hooks ? globals_of(confinement)->probe_gaps : 0;
	for (size_t i = 0; i < COUNT_OF(gap_warnings); i++) {
		if (gaps & ~confinement->reported_gaps & gap_warnings[i].gap) {
			confinement->reported_gaps |= gap_warnings[i].gap;
			return error_new("%s", gap_warnings[i].warning);
		}
	}
	return NULL;
}
