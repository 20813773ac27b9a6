/* Pauses a session that is running, changes its rules, or has another take its place. */
#include "record/recorder_state.h"

#include "record/user/publish.h"

static void post_pause(struct session *session, bool pauses)
{
	session->is_paused = pauses;
	session->recording.posting.rules_size = pauses ? 0 : session->rules_size;
	session_post(session);
}

void session_pause(struct session *session, bool pauses)
{
	if (session->is_stopped || session->is_retired)
		return;
	if (session->kernel)
		kernel_inlet_switch(session->kernel, !pauses);
	post_pause(session, pauses);
}

void session_pause_recording(struct session *session, bool pauses)
{
	if (pauses)
		session_pause(session, true);
	output_pause(session->recording.output, pauses);
	if (!pauses)
		session_pause(session, false);
}

void session_name_predecessor(struct session_options *options, const struct session *old)
{
	options->replaces = old ? old->recording.config.id : 0;
	options->lineage = old ? old->recording.config.lineage : 0;
}

void session_take_over(struct session *session, struct session *old)
{
	if (session->kernel && old->kernel)
		kernel_inlet_take_over(session->kernel, old->kernel);
	else if (session->kernel)
		kernel_inlet_switch(session->kernel, true);
	// The new one first, so that no event falls between them.
	post_pause(session, false);
	session_pause(old, true);
}

void session_retire(struct session *session)
{
	if (!session->is_paused)
		session_pause(session, true);
	session->is_retired = true;
	for (size_t i = 0; i < session->venue_count; i++)
		venue_leave_slot(session->venues[i]);
}

bool session_suits(const struct session *session, const struct session_options *options)
{
	const struct recording *recording = &session->recording;
	// Applications settle at their first event whether they learn their ids and namespaces.
	bool has_identity = (recording->posting.contexts | recording->posting.named_contexts) &
			    CONTEXTS_OF_IDENTITY;
	return session->traces_applications && !session->kernel && !options->kernel &&
	       recording->rules->action == ACTION_RECORD &&
	       contexts_equal(&recording->contexts, &options->contexts) &&
	       (has_identity || !(rules_contexts(&options->rules) & CONTEXTS_OF_IDENTITY));
}

struct error *session_check_rules(const struct rules *rules)
{
	scoped_free struct posting *posting = xcalloc(1, sizeof(*posting));
	return posting_set_rules(posting, rules);
}

void session_change_rules(struct session *session, const struct session_options *options)
{
	struct recording *recording = &session->recording;
	recording->rules = &options->rules;
	recording->channel = options->channel;
	error_destroy(posting_set_rules(&recording->posting, &options->rules));
	session->rules_size = recording->posting.rules_size;
	session_pause(session, session->is_paused);
}
