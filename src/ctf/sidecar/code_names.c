#include "ctf/sidecar/code_names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"

enum { WORD_MAX = 1024 };

static void put_word(struct text *out, const char *word)
{
	text_putc(out, ' ');
	escape_word(out, word ? word : "", word ? strnlen(word, WORD_MAX) : 0);
}

void code_name_format(struct text *out, const struct code_name *name)
{
	text_printf(out, "%" PRIu64 " %" PRIu32 " ", name->time, name->pid_ns);
	name_owner_format(out, (int32_t)name->pid, name->user);
	text_printf(out, " %" PRIx64 " %" PRIx64, name->address, name->offset);
	put_word(out, name->function);
	put_word(out, name->object);
	put_word(out, name->build_id);
	for (size_t i = 0; i < name->place_count; i++) {
		put_word(out, name->places[i].function);
		put_word(out, name->places[i].file);
		text_printf(out, " %u", name->places[i].line);
	}
	text_putc(out, '\n');
}

static uint64_t key_of(uint32_t pid, uint64_t address)
{
	return address ^ (uint64_t)pid << 42;
}

static const char *intern(struct code_names *names, char *word)
{
	return string_map_enter(&names->words, string_key(unescape_word(word)))->key;
}

static void add_line(struct code_names *names, char *line)
{
	char *words[8];
	for (size_t i = 0; i < COUNT_OF(words); i++)
		if (!(words[i] = strsep(&line, " ")))
			return;
	struct code_name *name = xcalloc(1, sizeof(*name));
	*name = (struct code_name){
		.time = strtoull(words[0], NULL, 10),
		.pid_ns = strtoul(words[1], NULL, 10),
		.address = strtoull(words[3], NULL, 16),
		.offset = strtoull(words[4], NULL, 16),
		.function = intern(names, words[5]),
		.object = intern(names, words[6]),
		.build_id = intern(names, words[7]),
		.boot = names->boot,
	};
	name->pid = name_owner_parse(words[2], &name->user);
	while (line && name->place_count < SOURCE_LOCATIONS_MAX) {
		char *function = strsep(&line, " "), *file = strsep(&line, " "),
		     *number = strsep(&line, " ");
		if (number)
			*array_push(name->places, name->place_count) =
				(struct source_location){ intern(names, function),
							  intern(names, file),
							  strtoul(number, NULL, 10) };
	}
	name->next_in_chain = map_put(&names->by_address, key_of(name->pid, name->address), name);
}

void code_names_load(struct code_names *names, const char *path)
{
	scoped_text struct text contents = { 0 };
	if (!file_read(AT_FDCWD, path, GIB, &contents))
		code_names_parse(names, (char *)text_string(&contents));
}

void code_names_parse(struct code_names *names, char *lines)
{
	for (char *rest = lines; rest;)
		add_line(names, strsep(&rest, "\n"));
}

static void destroy_chain(void *first)
{
	for (struct code_name *name = first, *next_in_chain; name; name = next_in_chain) {
		next_in_chain = name->next_in_chain;
		free(name->places);
		free(name);
	}
}

void code_names_destroy(struct code_names *names)
{
	map_destroy(&names->by_address, destroy_chain);
	string_map_destroy(&names->words, NULL);
}

void code_names_expire(struct code_names *names, const struct liveness *liveness)
{
	struct map kept = { 0 };
	map_for_each (struct code_name, first, &names->by_address) {
		uint64_t key = key_of(first->pid, first->address);
		struct code_name *chain = first;
		for (struct code_name **link = &chain, *name; (name = *link);) {
			bool has_ended = name->pid &&
					 liveness->has_ended(liveness, name->pid_ns, name->pid, 0);
			if (has_ended && name->had_ended) {
				*link = take_ptr(&name->next_in_chain);
				destroy_chain(name);
			} else {
				name->had_ended = has_ended;
				link = &name->next_in_chain;
			}
		}
		if (chain)
			map_put(&kept, key, chain);
	}
	map_destroy(&names->by_address, NULL);
	names->by_address = kept;
}

const struct code_name *code_names_find(const struct code_names *names, struct name_scope scope,
					uint32_t pid_ns, uint32_t pid, uint64_t address,
					uint64_t time)
{
	if (is_kernel_address(address))
		pid = pid_ns = 0;
	const struct code_name *best = NULL;
	for (const struct code_name *name = map_get(&names->by_address, key_of(pid, address)); name;
	     name = name->next_in_chain)
		if (name->address == address && name->pid_ns == pid_ns && name->time <= time &&
		    (!name->user || name->user == scope.user) &&
		    name_scope_has_boot(scope, name->boot) && (!best || name->time > best->time))
			best = name;
	return best;
}
