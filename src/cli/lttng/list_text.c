#include "cli/lttng/list_text.h"

#include <inttypes.h>

#include "base/escape.h"

static void put_escaped(struct text *out, const char *before, const char *text, const char *after)
{
	text_puts(out, before);
	escape_terminal(out, text, strlen(text));
	text_puts(out, after);
}

static void put_overview(struct text *out, const struct session_info *session)
{
	const struct session_config *config = &session->config;
	text_printf(out, " [%s%s]\n", session->is_started ? "active" : "inactive",
		    config->mode == MODE_SNAPSHOT ? " snapshot" : "");
	if (config->path)
		put_escaped(out, "    Trace output: ", config->path, "\n");
	if (config->snapshots.path)
		put_escaped(out, "    Snapshot output: ", config->snapshots.path, "\n");
	if (config->live_timer)
		text_printf(out, "    Live timer interval: %" PRIu64 " us\n", config->live_timer);
	text_printf(out, "    Events: %" PRIu64 " recorded, %" PRIu64 " lost\n", session->events,
		    session->lost);
	text_printf(out, "    Recorder's process ID: %u\n", session->pid);
}

void list_text_summary(struct text *out, const struct session_info *session)
{
	put_escaped(out, "", session->config.name, "");
	put_overview(out, session);
}

void list_text_session(struct text *out, const struct session_info *session)
{
	const struct session_config *config = &session->config;
	put_escaped(out, "Recording session ", config->name, ":");
	put_overview(out, session);
	if (config->rotation_timer || config->rotation_size)
		text_puts(out, "\nAutomatic rotation schedules:\n");
	if (config->rotation_timer)
		text_printf(out, "    timer period: %" PRIu64 " us\n", config->rotation_timer);
	if (config->rotation_size)
		text_printf(out, "    size threshold: %" PRIu64 " bytes\n", config->rotation_size);
}

void list_text_domain(struct text *out, const struct session_config *config, enum domain domain)
{
	static const char *const titles[TRACKED_KINDS] = {
		"Process IDs:",	     "Virtual process IDs:", "User IDs:",
		"Virtual user IDs:", "Group IDs:",	     "Virtual group IDs:",
	};
	text_printf(out, "\n=== Domain: %s ===\n\nTracked process attributes\n",
		    domain == DOMAIN_KERNEL ? "Linux kernel" : "User space");
	for (enum tracked_id kind = 0; kind < TRACKED_KINDS; kind++) {
		if (domain != DOMAIN_KERNEL && kind != tracked_virtual(kind))
			continue;
		const struct id_tracker *tracker = &config->trackers[domain][kind];
		text_printf(out, "  %-22s%s", titles[kind],
			    !tracker->is_restricted ? "all" :
			    !tracker->ids.count	    ? "none" :
						      "");
		for (size_t i = 0; i < tracker->ids.count; i++)
			text_printf(out, "%s%u", i ? ", " : "", tracker->ids.items[i]);
		text_putc(out, '\n');
	}
}

static void put_attributes(struct text *out, const struct channel_config *channel)
{
	static const struct {
		enum channel_attribute number;
		const char *title, *unit;
		const char *when_zero; /* NULL leaves the line out */
	} attributes[] = {
		{ CHANNEL_SUBBUFFER_SIZE, "Sub-buffer size:", " bytes", "default" },
		{ CHANNEL_SUBBUFFER_COUNT, "Sub-buffer count:", "", "default" },
		{ CHANNEL_SWITCH_TIMER, "Switch timer:", " us", "inactive" },
		{ CHANNEL_READ_TIMER, "Read timer:", " us", "inactive" },
		{ CHANNEL_MONITOR_TIMER, "Monitor timer:", " us", "inactive" },
		{ CHANNEL_BLOCKING_TIMEOUT, "Blocking timeout:", " us", "0 us" },
		{ CHANNEL_FILE_COUNT, "Trace file count:", " per stream", NULL },
		{ CHANNEL_FILE_SIZE, "Trace file size:", " bytes", "unlimited" },
	};
	for (size_t i = 0; i < COUNT_OF(attributes); i++) {
		uint64_t number = channel->attributes[attributes[i].number];
		const char *word = number == UINT64_MAX ? "infinite" : attributes[i].when_zero;
		if (number && number != UINT64_MAX)
			text_printf(out, "      %-18s%" PRIu64 "%s\n", attributes[i].title, number,
				    attributes[i].unit);
		else if (word)
			text_printf(out, "      %-18s%s\n", attributes[i].title, word);
	}
	for (size_t i = 0; i < channel->contexts.count; i++)
		put_escaped(out, i ? ", " : "      Contexts:         ", channel->contexts.items[i],
			    i + 1 == channel->contexts.count ? "\n" : "");
}

static const char *state_suffix(bool is_disabled)
{
	return is_disabled ? " [disabled]" : " [enabled]";
}

void list_text_channel(struct text *out, const struct session_info *session,
		       const struct channel_config *channel)
{
	put_escaped(out, "\n- ", channel->name, ":");
	text_printf(out, "%s\n", state_suffix(channel->is_disabled));
	text_printf(out, "\n    Attributes:\n      Event-loss mode:  %s\n",
		    channel_config_overwrites(&session->config, channel) ? "overwrite" : "discard");
	put_attributes(out, channel);
	text_printf(out, "\n    Statistics:\n      Discarded events: %" PRIu64 "\n",
		    session->discarded[channel - session->config.channels]);
	text_printf(out, "\n    Recording event rules:\n%s",
		    channel->rule_count ? "" : "      None\n");
	for (size_t i = 0; i < channel->rule_count; i++) {
		text_puts(out, "      ");
		struct document line = { .out = out };
		document_open_object(&line, NULL);
		rule_config_describe(&line, &channel->rules[i]);
		document_plain(&line, state_suffix(channel->rules[i].is_disabled));
		document_close(&line);
	}
}
