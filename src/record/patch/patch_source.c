#include "record/patch/patch_source.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "binary/program_kind.h"
#include "kernel/count_reader.h"
#include "record/common/agent_reports.h"
#include "record/common/probe_table_file.h"
#include "record/patch/runtime_files.h"
#include "record/patch/table_builder.h"

/* How often to look for children that were forked while other processes were being changed. */
enum { ROUNDS_MAX = 4 };

struct patch_source {
	struct source base;
	struct kernel_catalog *catalog;
	const struct scope_options *scope;
	struct text table;
	char *table_path;
	struct agent_reports reports;
	struct live_patcher *patcher;		 /* NULL if the agent is only preloaded */
	const struct elf_object *static_command; /* the COMMAND's file if that is static, or NULL */
	/* The processes of a -p scope that may have patches. New ones are added at the end. */
	struct number_list members;
	struct map is_member;
	size_t restored_count; /* how many of `members` have been dealt with at the end */
	uint64_t longest_stop;
	bool has_begun;
	bool has_warned;
};

static struct patch_source *patch_of(const struct source *source)
{
	return (struct patch_source *)source;
}

static bool is_wanted(const struct recorder_options *options)
{
	return options->patched;
}

static const struct elf_object *find_static_command(const struct patch_source *patch,
						    const struct elf_objects *runtime_files)
{
	for (size_t i = 0; patch->scope->kind == SCOPE_COMMAND && i < runtime_files->count; i++) {
		const struct elf_object *object = runtime_files->items[i];
		if (elf_is_static_program(object->elf) &&
		    object_is_program(object, *patch->scope->command))
			return object;
	}
	return NULL;
}

static struct error *create(struct recording *recording, const struct recorder_options *options,
			    UNUSED uid_t command_uid, struct source **ret)
{
	struct patch_source *patch = xcalloc(1, sizeof(*patch));
	patch->base = (struct source){ &patch_source_ops, .recording = recording };
	patch->catalog = options->patched;
	patch->scope = &options->scope;
	*ret = &patch->base;

	struct elf_objects runtime_files;
	runtime_files_find(patch->catalog, &runtime_files);
	patch->static_command = find_static_command(patch, &runtime_files);
	struct error *err = probe_table_build(patch->catalog, &runtime_files, recording->config.id,
					      &patch->table);
	free(runtime_files.items);
	recording->probe_table = (const struct probe_table *)patch->table.data;
	recording->agent_reports = &patch->reports;
	recording->has_gaps |= patch->catalog->misses_calls;
	recording->state.symbolizer.spaces.probed = &patch->catalog->objects;
	timebase_keep_conversions(&recording->timebase);
	if (!err && (patch->scope->kind == SCOPE_PIDS || patch_source_needs_exec(*ret)))
		err = live_patcher_create(recording->probe_table, &patch->patcher);
	return err;
}

static struct error *add_process(struct source *source, const struct process *process)
{
	struct patch_source *patch = patch_of(source);
	if (!map_put(&patch->is_member, process->pid, patch))
		*array_push(patch->members.items, patch->members.count) = process->pid;
	return NULL;
}

/* Forgets the members that have ended, whose ids other processes can get. */
static void update_scope(struct source *source, UNUSED bool has_changed)
{
	struct patch_source *patch = patch_of(source);
	size_t kept = patch->restored_count;
	for (size_t i = kept; i < patch->members.count; i++) {
		uint32_t pid = patch->members.items[i];
		if (process_tracker_has(source->recording->tracker, pid))
			patch->members.items[kept++] = pid;
		else
			map_take(&patch->is_member, pid);
	}
	patch->members.count = kept;
}

/* Returns an error if the agent could patch nothing that was asked for, and otherwise warns. */
static struct error *check_refusals(struct patch_source *patch, const struct patch_outcome *outcome)
{
	uint32_t pid = outcome->pid;
	if (!outcome->refused_count)
		return NULL;
	struct recording *recording = patch->base.recording;
	scoped_free char *refusal =
		patch_refusal_describe(recording->probe_table, outcome->first_refusal);
	struct error *err = outcome->refused_count == 1 ?
				    error_new("in process %u, %s", pid, refusal) :
				    error_new("in process %u, %s; nor are %s more probes", pid,
					      refusal,
					      count_format(outcome->refused_count - 1).text);
	if (outcome->refused_count >= patch->catalog->patched.count)
		return err;
	recording_report_gap(recording, &patch->has_warned, err);
	return NULL;
}

static bool was_given(const struct patch_source *patch, uint32_t pid)
{
	for (size_t i = 0; i < patch->scope->pids.count; i++)
		if (patch->scope->pids.items[i] == pid)
			return true;
	return false;
}

static struct error *attach(struct patch_source *patch, uint32_t pid)
{
	struct patch_outcome outcome;
	struct error *err = live_patcher_attach(patch->patcher, (pid_t)pid, &outcome);
	patch->longest_stop = MAX(patch->longest_stop, outcome.stopped_ns);
	if (!err)
		err = check_refusals(patch, &outcome);
	if (!err || (err->code != ESRCH && was_given(patch, pid)))
		return err;
	if (err->code == ESRCH)
		error_destroy(err);
	else
		recording_report_gap(patch->base.recording, &patch->has_warned, err);
	return NULL;
}

static void note_member(void *source, const struct process *process)
{
	error_destroy(add_process(source, process));
}

/*
 * Visits the members from `*done` on, and then any that have been forked meanwhile from one that
 * had yet to be visited.
 */
static struct error *visit_members(struct patch_source *patch, size_t *done,
				   struct error *(*visit)(struct patch_source *patch, uint32_t pid))
{
	struct process_tracker *tracker = patch->base.recording->tracker;
	struct error *err = NULL;
	for (int round = 0; round < ROUNDS_MAX && !err && (!round || *done < patch->members.count);
	     round++) {
		while (!err && *done < patch->members.count) {
			uint32_t pid = patch->members.items[(*done)++];
			err = process_tracker_has(tracker, pid) ? visit(patch, pid) : NULL;
		}
		process_tracker_poll(tracker, note_member, patch);
	}
	return err;
}

static struct error *start(struct source *source)
{
	struct patch_source *patch = patch_of(source);
	struct error *err = probe_table_file_write(source->recording->config.id, &patch->table,
						   &patch->table_path);
	if (err || patch->scope->kind != SCOPE_PIDS)
		return err;
	patch->has_begun = true;
	return visit_members(patch, &(size_t){ 0 }, attach);
}

static struct error *admit_command(struct source *source, pid_t command,
				   UNUSED struct scope_bit *gate)
{
	// A static program does not load the agent. It is patched from outside.
	struct patch_source *patch = patch_of(source);
	if (!patch->static_command)
		agent_reports_expect(&patch->reports, command, *patch->scope->command);
	return NULL;
}

const char *patch_source_table_path(const struct source *source)
{
	return patch_of(source)->table_path;
}

bool patch_source_needs_exec(const struct source *source)
{
	return patch_of(source)->static_command;
}

struct error *patch_source_patch_command(struct source *source, struct held_command *command)
{
	struct patch_source *patch = patch_of(source);
	struct patch_outcome outcome;
	struct error *err =
		held_command_patch(command, patch->patcher, patch->static_command, &outcome);
	return err ? err : check_refusals(patch, &outcome);
}

uint64_t patch_source_longest_stop(const struct source *source)
{
	return patch_of(source)->longest_stop;
}

static struct error *detach(struct patch_source *patch, uint32_t pid)
{
	struct error *err = live_patcher_detach(patch->patcher, (pid_t)pid);
	if (err && err->code != ESRCH)
		patch->base.recording->warn(error_advise(err, "its patches stay, and do nothing"));
	else
		error_destroy(err);
	return NULL;
}

static void stop(struct source *source)
{
	struct patch_source *patch = patch_of(source);
	if (patch->has_begun)
		error_destroy(visit_members(patch, &patch->restored_count, detach));
	patch->has_begun = false;
}

static void destroy(struct source *source)
{
	struct patch_source *patch = patch_of(source);
	stop(source);
	source->recording->probe_table = NULL;
	source->recording->agent_reports = NULL;
	live_patcher_destroy(patch->patcher);
	agent_reports_destroy(&patch->reports);
	map_destroy(&patch->is_member, NULL);
	free(patch->members.items);
	free(patch->table_path);
	text_destroy(&patch->table);
	free(patch);
}

static void read_counts(struct source *source, struct count_visitor *visitor)
{
	visitor->user = KERNEL_UID;
	sites_visit_named(&patch_of(source)->catalog->patched, source->recording->rules, visitor);
}

static void report_gaps(struct source *source)
{
	scoped(strings_destroy) struct strings warnings = { 0 };
	agent_reports_list_gaps(&patch_of(source)->reports, source->recording->probe_table,
				&warnings);
	for (size_t i = 0; i < warnings.count; i++)
		recording_report_gap(source->recording, NULL,
				     error_new("%s; as root, --probe-by kernel sees those calls",
					       warnings.items[i]));
}

const struct source_ops patch_source_ops = {
	.is_wanted = is_wanted,
	.create = create,
	.destroy = destroy,
	.start = start,
	.admit_command = admit_command,
	.add_process = add_process,
	.update_scope = update_scope,
	.read_counts = read_counts,
	.stop = stop,
	.report_gaps = report_gaps,
};
