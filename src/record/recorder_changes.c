/* Pauses a session that is running, changes its rules, or has another take its place. */
#include "record/recorder_state.h"

#include "record/user/publish.h"

static void post_pause(struct recorder *recorder, bool pauses)
{
	recorder->is_paused = pauses;
	recorder->recording.desc.rules_size = pauses ? 0 : recorder->rules_size;
	recorder_publish(recorder);
}

void recorder_pause(struct recorder *recorder, bool pauses)
{
	if (recorder->is_stopped || recorder->is_retired)
		return;
	if (recorder->kernel)
		kernel_reader_switch(recorder->kernel, !pauses);
	post_pause(recorder, pauses);
}

void recorder_pause_recording(struct recorder *recorder, bool pauses)
{
	if (pauses)
		recorder_pause(recorder, true);
	output_pause(recorder->recording.output, pauses);
	if (!pauses)
		recorder_pause(recorder, false);
}

void recorder_name_predecessor(struct recorder_options *options, const struct recorder *old)
{
	options->replaces = old ? old->recording.config.id : 0;
	options->lineage = old ? old->recording.config.lineage : 0;
}

void recorder_take_over(struct recorder *recorder, struct recorder *old)
{
	if (recorder->kernel && old->kernel)
		kernel_reader_take_over(recorder->kernel, old->kernel);
	else if (recorder->kernel)
		kernel_reader_switch(recorder->kernel, true);
	// The new one first, so that no event falls between them.
	post_pause(recorder, false);
	recorder_pause(old, true);
}

void recorder_retire(struct recorder *recorder)
{
	if (!recorder->is_paused)
		recorder_pause(recorder, true);
	recorder->is_retired = true;
	for (size_t i = 0; i < recorder->rundir_count; i++)
		rundir_leave_slot(recorder->rundirs[i]);
}

bool recorder_can_change_rules(const struct recorder *recorder,
			       const struct recorder_options *options)
{
	const struct recording *recording = &recorder->recording;
	// Applications settle at their first event whether they learn their ids and namespaces.
	bool has_identity = (recording->desc.contexts | recording->desc.named_contexts) &
			    CONTEXTS_OF_IDENTITY;
	return recorder->traces_applications && !recorder->kernel && !options->kernel &&
	       recording->rules->mode == RECORDER_RECORDS &&
	       contexts_equal(&recording->contexts, &options->contexts) &&
	       (has_identity || !(rules_contexts(&options->rules) & CONTEXTS_OF_IDENTITY));
}

struct error *recorder_check_rules(const struct rules *rules)
{
	scoped_free struct recorder_desc *desc = xcalloc(1, sizeof(*desc));
	return recorder_desc_set_rules(desc, rules);
}

void recorder_change_rules(struct recorder *recorder, const struct recorder_options *options)
{
	struct recording *recording = &recorder->recording;
	recording->rules = &options->rules;
	recording->channel = options->channel;
	error_destroy(recorder_desc_set_rules(&recording->desc, &options->rules));
	recorder->rules_size = recording->desc.rules_size;
	recorder_pause(recorder, recorder->is_paused);
}
