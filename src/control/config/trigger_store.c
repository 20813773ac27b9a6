#include "control/config/trigger_store.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "control/ipc/endpoint.h"

#define TRIGGERS_FILE "triggers"

void trigger_config_to_line(struct text *out, const struct trigger_config *trigger)
{
	escape_word(out, trigger->base.name, strlen(trigger->base.name));
	for (size_t i = 0; i <= trigger->words.count; i++) {
		const char *word = i ? trigger->words.items[i - 1] : trigger->directory;
		text_putc(out, ' ');
		escape_word(out, word, strlen(word));
	}
}

struct error *trigger_config_from_words(struct trigger_config *trigger, const char *name,
					const char *directory, const struct strings *words)
{
	scoped_free char **args = xcalloc(words->count + 1, sizeof(*args));
	for (size_t i = 0; i < words->count; i++)
		args[i] = words->items[i];
	// The words come from a file or a request, so a "--help" among them must not print or exit.
	options_forbid_help();
	struct error *err = trigger_config_parse(trigger, directory, args);
	string_set(&trigger->base.name, name);
	return err || !name ? err : name_check("trigger", name);
}

struct error *trigger_config_from_line(struct trigger_config *trigger, const char *line)
{
	scoped_free char *copy = xstrdup(line);
	scoped_free char **words = NULL;
	size_t count = 0;
	for (char *rest = copy, *word; (word = strsep(&rest, " \t\r\n"));)
		if (*word)
			*array_push(words, count) = unescape_word(word);
	*trigger = (struct trigger_config){ 0 };
	if (count < 2)
		return error_new("'%s' is not a stored trigger", line);
	return trigger_config_from_words(trigger, words[0], words[1],
					 &(struct strings){ words + 2, count - 2 });
}

struct error *trigger_configs_load(struct trigger_configs *ret)
{
	*ret = (struct trigger_configs){ 0 };
	scoped_fd int fd = control_directory_open(false);
	scoped_text struct text lines = { 0 };
	int code = fd < 0 ? ENOENT : file_read(fd, TRIGGERS_FILE, 64 * MIB, &lines);
	struct error *err = code && code != ENOENT ? error_os(code, "cannot read the triggers") :
						     NULL;
	for (char *rest = (char *)text_string(&lines), *line;
	     !err && (line = strsep(&rest, "\n")) && *line;)
		err = trigger_config_from_line(array_push(ret->items, ret->count), line);
	return err;
}

struct error *trigger_configs_store(const struct text *lines)
{
	scoped_fd int fd = control_directory_open(false);
	int code = fd < 0 ? -fd : lines->length ? file_replace(fd, TRIGGERS_FILE, lines) : 0;
	if (!code && !lines->length)
		unlinkat(fd, TRIGGERS_FILE, 0);
	return code ? error_os(code, "cannot store the triggers") : NULL;
}
