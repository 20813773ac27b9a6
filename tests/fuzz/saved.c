/* A file of saved sessions. Its rules are planned, and what was loaded must survive saving. */
#include "control/config/saved.h"

#include "control/config/recorder_plan.h"
#include "control/config/trigger_config.h"
#include "control/config/trigger_store.h"
#include "fuzz.h"

/* From a tag to the first that closes one of its name. Empty if there is none. */
static struct cursor choose_element(const char *data, size_t size, unsigned *seed)
{
	const char *end = data + size, *start = memrchr(data, '<', rand_r(seed) % size);
	const char *inside = start ? memchr(start, '>', end - start) : NULL;
	if (!inside)
		return cursor_over(data, 0);
	scoped_free char *closing = xasprintf("</%.*s", (int)(inside - start), start + 1);
	const char *found = memmem(inside, end - inside, closing, strlen(closing));
	return cursor_over(start, found ? found + strlen(closing) - start : 0);
}

/* Few changes of bytes leave XML, so most copy or drop an element, or change only some text. */
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed)
{
	const char *tag = size ? memrchr(data, '<', rand_r(&seed) % size) : NULL;
	int choice = rand_r(&seed) % 4;
	if (!tag || choice == 0)
		return LLVMFuzzerMutate(data, size, room);
	struct cursor place = cursor_over(tag, 0), element = choose_element(data, size, &seed);
	if (choice == 1)
		return rand_r(&seed) % 2 ? fuzz_replace(data, size, room, place, element) :
					   fuzz_replace(data, size, room, element, place);
	char text[128];
	while (place.at > data && place.at[-1] != '>' && cursor_left(&place) < sizeof(text))
		place.at--;
	memcpy(text, place.at, cursor_left(&place));
	size_t length = LLVMFuzzerMutate(text, cursor_left(&place), sizeof(text));
	return fuzz_replace(data, size, room, place, cursor_over(text, length));
}

static void plan_channel(const struct session_config *config, const struct channel_config *channel)
{
	succeeds(channel_config_overwrite_warning(config, channel));
	channel_config_subbuffer_size(channel);
	channel_config_subbuffer_count(channel);
	scoped_text struct text out = { 0 };
	for (size_t i = 0; i < channel->rule_count; i++) {
		for (int json = 0; json <= 1; json++) {
			struct document document = document_json_or_plain(&out, json);
			document_open_object(&document, NULL);
			rule_config_describe(&document, &channel->rules[i]);
			document_close(&document);
		}
		struct recorder_plan *plan = recorder_plan_create(RECORDER_RECORDS);
		succeeds(recorder_plan_add_rule(plan, &channel->rules[i],
						DOMAIN_BIT(channel->domain),
						config->trackers[channel->domain]));
		recorder_plan_destroy(plan);
	}
}

static void save_again(const struct saved_session *session)
{
	scoped(session_config_destroy) struct session_config copy;
	session_config_copy(&copy, &session->config);
	scoped_text struct text out = { 0 };
	if (!succeeds(saved_write(&out, &copy, session->is_started, &(struct strings){ 0 })))
		return;
	scoped(saved_sessions_destroy) struct saved_sessions again = { 0 };
	struct error *err = saved_read(&again, out.data, out.length, false);
	if (err)
		fuzz_fail(__FILE__, __LINE__, err->message);
	require(again.count == 1 && again.sessions->config.channel_count == copy.channel_count);
	fuzz_used();
}

void fuzz(const char *data, size_t size)
{
	scoped(saved_sessions_destroy) struct saved_sessions saved = { 0 };
	if (!succeeds(saved_read(&saved, data, size, false)))
		return;
	for (size_t i = 0; i < saved.count; i++) {
		const struct session_config *config = &saved.sessions[i].config;
		for (size_t j = 0; j < config->channel_count; j++)
			plan_channel(config, &config->channels[j]);
		save_again(&saved.sessions[i]);
	}
	for (size_t i = 0; i < saved.triggers.count; i++) {
		scoped(trigger_config_destroy) struct trigger_config trigger;
		succeeds(trigger_config_from_line(&trigger, saved.triggers.items[i]));
	}
}
