#include "control/session/session.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "record/common/timebase.h"

/* For a writer that had looked at the rules just before another engine took over. */
#define RETIREMENT (2 * NS_PER_S)
/* For one that has read the clock, and has yet to write. */
#define SETTLING (20 * NS_PER_MS)

/* For each channel, of those that keep events for snapshots, and again of those that are recent. */
enum { RETIRED_MAX = 4 };

struct change {
	struct engine *old; /* or NULL */
	struct engine *fresh;
	bool is_in_place;
	bool is_committed;
};

struct changes {
	struct change *items;
	size_t count;
};

static bool is_for(const struct engine *engine, enum domain domain, const char *name, bool is_map)
{
	return engine->domain == domain && engine->is_map == is_map &&
	       strcmp(engine->name, name) == 0;
}

struct engine *runner_engine(const struct runner *runner, enum domain domain, const char *name,
			     bool is_map)
{
	for (size_t i = 0; i < runner->engine_count; i++) {
		struct engine *engine = runner->engines[i];
		if (!engine->retired_at && is_for(engine, domain, name, is_map))
			return engine;
	}
	return NULL;
}

void runner_drop_engine(struct runner *runner, size_t index)
{
	struct engine *engine = runner->engines[index];
	memmove(&runner->engines[index], &runner->engines[index + 1],
		(--runner->engine_count - index) * sizeof(struct engine *));
	engine_finish(engine);
	maps_settle(&runner->maps, &runner->config, engine);
	engine_destroy(engine);
}

static bool keeps_events(const struct runner *runner, const struct engine *engine)
{
	if (!engine->session || engine->is_map || runner->config.path)
		return false;
	struct usage_of_rings usage = session_measure(engine->session);
	return usage.fullest > 0 || usage.has_state;
}

/* Of its channel's later ones that are retired too, and keep events or do not. */
static size_t count_later(const struct runner *runner, size_t index, bool keeps)
{
	const struct engine *engine = runner->engines[index];
	size_t count = 0;
	for (size_t i = index + 1; i < runner->engine_count; i++) {
		const struct engine *later = runner->engines[i];
		count += later->retired_at &&
			 is_for(later, engine->domain, engine->name, engine->is_map) &&
			 keeps_events(runner, later) == keeps;
	}
	return count;
}

static uint64_t drop_retired(struct runner *runner, uint64_t now)
{
	uint64_t next = UINT64_MAX;
	for (size_t i = runner->engine_count; i-- > 0;) {
		const struct engine *engine = runner->engines[i];
		if (!engine->retired_at)
			continue;
		bool keeps = keeps_events(runner, engine);
		uint64_t end = !engine->session ? 0 :
			       keeps		? UINT64_MAX :
						  engine->retired_at + RETIREMENT;
		if (end > now && count_later(runner, i, keeps) < RETIRED_MAX) {
			next = MIN(next, end);
			continue;
		}
		if (keeps)
			runner->warn(error_new("snapshots no longer have the oldest events of "
					       "channel '%s', since they reach back over only %d "
					       "changes",
					       engine->name, RETIRED_MAX));
		runner_drop_engine(runner, i);
	}
	return next;
}

static struct error *open_engine(struct runner *runner, struct engine *engine,
				 const struct engine *old)
{
	struct error *err = engine_open(engine, runner->output, old, runner->warn);
	if (!err && engine->session)
		server_watch(runner->server, session_fd(engine->session));
	return err;
}

/* Takes the engine. */
static struct error *prepare_change(struct runner *runner, struct changes *changes,
				    struct engine *fresh, const struct session_config *config,
				    const struct trigger_configs *triggers)
{
	struct engine *old = runner_engine(runner, fresh->domain, fresh->name, fresh->is_map);
	if (old && old->signature.length == fresh->signature.length &&
	    memcmp(old->signature.data, fresh->signature.data, old->signature.length) == 0) {
		engine_destroy(fresh);
		return NULL;
	}
	struct change *change = array_push(changes->items, changes->count);
	*change = (struct change){ old, .fresh = fresh };
	struct error *err = engine_plan(fresh, config, triggers, runner->warn);
	change->is_in_place = old && old->session &&
			      session_suits(old->session, &fresh->plan->options);
	return err;
}

static bool should_run(const struct runner *runner, const struct engine *engine)
{
	return runner->is_started && !engine->retired_at &&
	       (engine->is_map ||
		!channel_find(&runner->config, engine->domain, engine->name)->is_disabled);
}

static void commit_change(struct runner *runner, struct change *change)
{
	change->is_committed = true;
	struct engine *old = change->old, *fresh = change->fresh;
	*array_push(runner->engines, runner->engine_count) = fresh;
	if (change->is_in_place) {
		fresh->session = take_ptr(&old->session);
		fresh->is_running = old->is_running;
		fresh->discarded_before = old->discarded_before;
		session_change_rules(fresh->session, &fresh->plan->options);
	} else if (old) {
		fresh->discarded_before = engine_discarded(old);
	}
	fresh->discarded_sampled = old ? old->discarded_sampled : 0;
	bool was_running = old && old->is_running;
	if (old)
		engine_replace(fresh, old, should_run(runner, fresh));
	else
		engine_run(fresh, should_run(runner, fresh));
	if (fresh->is_running && !was_running)
		error_destroy(session_dump_state(fresh->session));
}

static void run_engines(struct runner *runner)
{
	for (size_t i = 0; i < runner->engine_count; i++)
		engine_run(runner->engines[i], should_run(runner, runner->engines[i]));
}

/*
 * All the new engines are opened before any takes over, so that a failure changes nothing. Only if
 * the board has no room for that do those so far go ahead, which frees their old ones' slots.
 */
static struct error *open_changes(struct runner *runner, struct changes *changes)
{
	struct error *err = NULL;
	for (struct change *change = changes->items;
	     !err && change < changes->items + changes->count; change++) {
		if (change->is_in_place ||
		    !(err = open_engine(runner, change->fresh, change->old)) || err->code != EBUSY)
			continue;
		for (struct change *earlier = changes->items; earlier < change; earlier++)
			if (earlier->old && !earlier->is_committed)
				commit_change(runner, earlier);
		error_destroy(err);
		err = open_engine(runner, change->fresh, change->old);
	}
	return err;
}

static struct error *change_engines(struct runner *runner, struct session_config *config,
				    struct trigger_configs *triggers)
{
	struct changes changes = { 0 };
	struct error *err = session_config_check(config);
	for (size_t i = 0; i < config->channel_count && !err; i++)
		err = prepare_change(runner, &changes,
				     engine_for_channel(config, &config->channels[i]), config,
				     triggers);
	for (size_t i = 0; i < config->map_count && !err; i++)
		err = prepare_change(runner, &changes,
				     engine_for_map(config, &config->maps[i], triggers), config,
				     triggers);
	if (!err && runner->was_started)
		err = open_changes(runner, &changes);
	if (!err) {
		struct session_config old_config = runner->config;
		struct trigger_configs old_triggers = runner->triggers;
		runner->config = *config;
		runner->triggers = *triggers;
		*config = old_config;
		*triggers = old_triggers;
	}
	for (struct change *change = changes.items; change < changes.items + changes.count;
	     change++) {
		if (change->is_committed)
			continue;
		if (err) {
			engine_finish(change->fresh);
			engine_destroy(change->fresh);
		} else {
			commit_change(runner, change);
		}
	}
	free(changes.items);
	return err;
}

static struct error *reconcile(struct runner *runner, struct session_config *config,
			       struct trigger_configs *triggers)
{
	struct error *err = change_engines(runner, config, triggers);
	// Any that went ahead is changed back.
	if (err && runner->was_started)
		error_destroy(change_engines(runner, &runner->config, &runner->triggers));
	run_engines(runner);
	drop_retired(runner, clock_ns(CLOCK_MONOTONIC));
	runner->next_flush = runner->next_sample = 0;
	return err;
}

struct error *runner_check(const struct session_config *config, bool starts)
{
	scoped(trigger_configs_destroy) struct trigger_configs triggers;
	struct error *err = trigger_configs_load(&triggers);
	size_t count = config->channel_count + config->map_count, slots = 0;
	for (size_t i = 0; i < count && !err; i++) {
		struct engine *engine =
			i < config->channel_count ?
				engine_for_channel(config, &config->channels[i]) :
				engine_for_map(config, &config->maps[i - config->channel_count],
					       &triggers);
		err = engine_plan(engine, config, &triggers, error_destroy);
		slots += rules_reach_applications(&engine->plan->options.rules);
		engine_destroy(engine);
	}
	if (!err && starts && !count)
		return error_new("it is to be started, and has no channel");
	if (!err && starts && slots > BOARD_SLOTS)
		return error_new("it has more than %d channels and maps for applications",
				 BOARD_SLOTS);
	return err;
}

struct error *runner_apply(struct runner *runner, struct session_config *config)
{
	bool reschedules = config->rotation_timer != runner->config.rotation_timer;
	struct error *err = reconcile(runner, config, &runner->triggers);
	runner->rotated_at = reschedules && !err ? clock_ns(CLOCK_MONOTONIC) : runner->rotated_at;
	return err;
}

struct error *runner_reload_triggers(struct runner *runner)
{
	scoped(trigger_configs_destroy) struct trigger_configs triggers;
	struct error *err = trigger_configs_load(&triggers);
	if (!runner->is_started || runner->next_sample == UINT64_MAX)
		monitor_note_discards(runner);
	return err ? err : reconcile(runner, &runner->config, &triggers);
}

/* As the kernel has it, outside any time namespace. */
static uint64_t trace_time(int64_t *ret_epoch_offset)
{
	uint64_t now = trace_clock_read();
	*ret_epoch_offset = (int64_t)(clock_ns(CLOCK_REALTIME) - now);
	return now;
}

static void tell_of_moved(const struct runner *runner)
{
	if (output_moved_aside(runner->output))
		runner->warn(error_new("the trace that was in '%s' is now in '%s'",
				       runner->config.path, output_moved_aside(runner->output)));
}

static struct error *open_output(struct runner *runner)
{
	const struct session_config *config = &runner->config;
	uid_t first = config->channel_count ? KERNEL_UID : geteuid();
	for (size_t i = 0; i < config->channel_count; i++)
		first = config->channels[i].domain == DOMAIN_APPLICATIONS ? geteuid() : first;
	int64_t epoch_offset;
	uint64_t now = trace_time(&epoch_offset);
	struct output_options options = { config->path ? OUTPUT_ARCHIVED : OUTPUT_SNAPSHOTS,
					  config->path, .name = config->name,
					  .is_live = config->mode == MODE_LIVE };
	struct error *err = output_create(&options, first, &(struct contexts){ 0 }, now,
					  epoch_offset, &runner->output);
	if (!err)
		tell_of_moved(runner);
	runner->chunk_began = date_format(DATE_WITH_ZONE);
	return err;
}

static struct error *renew_output(struct runner *runner)
{
	if (output_is_intact(runner->output))
		return NULL;
	runner_flush(runner);
	struct error *err = output_renew(runner->output, trace_clock_read());
	if (err)
		return err;
	tell_of_moved(runner);
	runner_begin_chunk(runner);
	return NULL;
}

/* After a first start that failed. */
static void close_all(struct runner *runner)
{
	for (size_t i = 0; i < runner->engine_count; i++)
		engine_close(runner->engines[i]);
	if (runner->output)
		output_discard(runner->output);
	output_destroy(take_ptr(&runner->output));
}

struct error *runner_start(struct runner *runner)
{
	if (!runner->engine_count)
		return error_new("session '%s' has no channel; add a rule with 'weft enable-event'",
				 runner->config.name);
	struct error *err = runner->output ? renew_output(runner) : open_output(runner);
	for (size_t i = 0; i < runner->engine_count && !err; i++)
		err = runner->engines[i]->retired_at ?
			      NULL :
			      open_engine(runner, runner->engines[i], NULL);
	if (err || (err = output_account(runner->output, false))) {
		if (!runner->was_started)
			close_all(runner);
		return err;
	}
	runner->is_started = runner->was_started = true;
	runner->is_chunk_unused = runner->has_told_losses = false;
	runner->rotated_at = clock_ns(CLOCK_MONOTONIC);
	runner->next_sample = 0;
	output_pause(runner->output, false);
	run_engines(runner);
	if ((err = runner_dump_state(runner)))
		runner->warn(err);
	return NULL;
}

void runner_flush(struct runner *runner)
{
	for (size_t i = 0; i < runner->engine_count; i++)
		if (runner->engines[i]->session)
			session_flush(runner->engines[i]->session);
}

static struct error *check_output(const struct runner *runner)
{
	const struct error *failure = output_failure(runner->output);
	return !failure ? NULL :
			  error_new("the trace is not complete: %s; free some room, and rotate or "
				    "clear the session",
				    failure->message);
}

struct error *runner_stop(struct runner *runner)
{
	runner->is_started = false;
	run_engines(runner);
	output_pause(runner->output, true);
	runner_flush(runner);
	output_settle(runner->output, 0);
	runner->next_flush = 0;
	struct error *err = runner->config.path ? check_output(runner) : NULL;
	error_keep(&err, output_account(runner->output, true));
	return err;
}

struct error *runner_dump_state(struct runner *runner)
{
	struct error *err = runner->is_started ? NULL :
						 error_new("session '%s' must be started first",
							   runner->config.name);
	for (size_t i = 0; i < runner->engine_count && !err; i++)
		err = runner->engines[i]->is_running ?
			      session_dump_state(runner->engines[i]->session) :
			      NULL;
	return err;
}

struct error *runner_resample_clock(struct runner *runner)
{
	if (runner->config.mode == MODE_LIVE)
		return error_new("a live session's readers have its metadata already, so that "
				 "cannot change");
	if (!runner->is_started)
		return error_new("session '%s' must be started first", runner->config.name);
	int64_t epoch_offset;
	trace_time(&epoch_offset);
	output_set_epoch(runner->output, epoch_offset);
	return runner->config.path ? check_output(runner) : NULL;
}

struct totals runner_totals(const struct runner *runner)
{
	return runner->output ? totals_since(output_totals(runner->output), &runner->cleared) :
				(struct totals){ 0 };
}

static void publish(struct runner *runner, uint64_t settled)
{
	runner->settled = MAX(runner->settled, settled);
	output_settle(runner->output, runner->settled);
	scoped_fd int fd =
		openat(runner->place_fd, SETTLED_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	file_write(fd, &runner->settled, sizeof(runner->settled), 0);
}

/* For live readers, and for switch timers that are shorter than the engines' own. */
static uint64_t flush_in_time(struct runner *runner, uint64_t now)
{
	const struct session_config *config = &runner->config;
	uint64_t period = config->mode == MODE_LIVE ? config->live_timer : UINT64_MAX;
	for (size_t i = 0; runner->is_started && i < config->channel_count; i++)
		if (config->channels[i].numbers[CHANNEL_SWITCH_TIMER])
			period = MIN(period, config->channels[i].numbers[CHANNEL_SWITCH_TIMER]);
	if (period == UINT64_MAX || !runner->output || !config->path)
		return UINT64_MAX;
	if (now < runner->next_flush)
		return runner->next_flush;
	uint64_t settled = trace_clock_read() - SETTLING;
	runner_flush(runner);
	for (size_t i = 0; i < runner->engine_count; i++)
		if (runner->engines[i]->session)
			settled = MIN(settled, session_settled(runner->engines[i]->session));
	if (config->mode == MODE_LIVE)
		publish(runner, settled);
	return runner->next_flush =
		       clock_ns(CLOCK_MONOTONIC) + MAX(MIN(period, UINT32_MAX) * 1000, NS_PER_MS);
}

uint64_t runner_work(struct runner *runner)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	// Before the buffers are drained, or they would always seem empty.
	uint64_t times[] = { monitor_sample(runner, now), drop_retired(runner, now), 0, 0 },
		 next = UINT64_MAX;
	for (size_t i = 0; i < runner->engine_count; i++) {
		uint64_t own = runner->engines[i]->session ?
				       session_work(runner->engines[i]->session) :
				       UINT64_MAX;
		next = MIN(next, own);
	}
	times[2] = flush_in_time(runner, now);
	times[3] = runner_keep_schedule(runner, now);
	for (size_t i = 0; i < COUNT_OF(times); i++)
		next = MIN(next, times[i]);
	return next;
}

static struct error *finish_output(struct runner *runner, char **ret_chunk)
{
	if (runner->chunks && runner_chunk_is_needless(runner)) {
		output_discard(runner->output);
		return NULL;
	}
	struct error *err = output_finish(runner->output, trace_clock_read());
	if (output_failure(runner->output))
		error_keep(&err, error_new("the trace is not complete: %s",
					   output_failure(runner->output)->message));
	if (runner->chunks)
		error_keep(&err, runner_archive_last(runner, ret_chunk));
	return err;
}

struct error *runner_finish(struct runner *runner, char **ret_chunk)
{
	if (runner->is_finished)
		return NULL;
	runner->is_finished = true;
	if (runner->output)
		output_mark_end(runner->output);
	runner->is_started = false;
	run_engines(runner);
	while (runner->engine_count)
		runner_drop_engine(runner, runner->engine_count - 1);
	if (!runner->output || !runner->config.path)
		return NULL;
	struct error *err = finish_output(runner, ret_chunk);
	// The next command may want the folder before this process has ended.
	output_release(runner->output);
	return err;
}

void runner_destroy(struct runner *runner)
{
	engines_await();
	free(runner->engines);
	output_destroy(runner->output);
	maps_destroy(&runner->maps);
	map_destroy(&runner->held, NULL);
	trigger_configs_destroy(&runner->triggers);
	session_config_destroy(&runner->config);
}
