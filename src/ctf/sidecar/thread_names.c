#include "ctf/sidecar/thread_names.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/units.h"

#define END_WORD "ended"

enum { NAMES_KEPT = 8 };

struct history {
	struct thread_name *names;
	size_t count;
	bool had_ended; /* at the last thread_names_expire() */
};

static void put_name(struct text *out, const char *name)
{
	text_putc(out, ' ');
	escape_word(out, name, strlen(name));
}

void name_owner_format(struct text *out, int32_t pid, uint32_t user)
{
	text_signed(out, pid);
	if (user)
		text_printf(out, ":%" PRIu32, user);
}

int32_t name_owner_parse(const char *word, uint32_t *ret_user)
{
	char *rest;
	int32_t pid = (int32_t)strtol(word, &rest, 10);
	*ret_user = *rest == ':' ? strtoul(rest + 1, NULL, 10) : 0;
	return pid;
}

void thread_name_format(struct text *out, const struct thread_name *name)
{
	text_printf(out, "%" PRIu64 " %" PRIu32 " ", name->time, name->pid_ns);
	name_owner_format(out, name->pid, name->user);
	text_printf(out, " %" PRIu32, name->tid);
	if (name->is_end) {
		text_puts(out, " " END_WORD);
	} else {
		put_name(out, name->process);
		put_name(out, name->thread);
	}
	text_putc(out, '\n');
}

void thread_ids_describe(struct text *out, uint32_t pid_ns, int64_t pid, int64_t tid)
{
	text_putc(out, '[');
	if (pid >= 0)
		text_signed(out, pid);
	if (tid >= 0 && tid != pid)
		text_printf(out, "/%" PRId64, tid);
	if (pid_ns && pid_ns != INITIAL_PID_NS)
		text_printf(out, "@%" PRIu32, pid_ns);
	text_putc(out, ']');
}

static void take_name(char *word, char name[THREAD_NAME_SIZE + 1])
{
	memcpy(name, word, strnlen(unescape_word(word), THREAD_NAME_SIZE));
}

static uint64_t thread_key(uint32_t pid_ns, uint32_t tid)
{
	return (uint64_t)pid_ns << 32 | tid;
}

/* Returns how many of a thread's names, which are in time order, are from `time` or before. */
static size_t count_until(const struct history *history, uint64_t time)
{
	size_t low = 0;
	for (size_t high = history->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (history->names[middle].time <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void thread_names_add(struct thread_names *table, const struct thread_name *name)
{
	struct history *history = map_get(&table->by_id, thread_key(name->pid_ns, name->tid));
	if (!history) {
		history = xcalloc(1, sizeof(*history));
		map_put(&table->by_id, thread_key(name->pid_ns, name->tid), history);
	}
	size_t at = count_until(history, name->time);
	history->had_ended = false;
	const struct thread_name *before = at ? &history->names[at - 1] : NULL;
	if (before && before->time == name->time && before->user == name->user &&
	    before->is_end == name->is_end && before->boot == name->boot)
		return;
	*array_push(history->names, history->count) = *name;
	memmove(history->names + at + 1, history->names + at,
		(history->count - 1 - at) * sizeof(*name));
	history->names[at] = *name;
}

static void add_line(struct thread_names *table, char *line)
{
	char *words[6];
	for (size_t i = 0; i < COUNT_OF(words); i++)
		words[i] = strsep(&line, " ");
	if (!words[4] || (!words[5] && strcmp(words[4], END_WORD) != 0))
		return;
	struct thread_name name = {
		.time = strtoull(words[0], NULL, 10),
		.pid_ns = strtoul(words[1], NULL, 10),
		.tid = strtoul(words[3], NULL, 10),
		.is_end = !words[5],
		.boot = table->boot,
	};
	name.pid = name_owner_parse(words[2], &name.user);
	if (!name.is_end) {
		take_name(words[4], name.process);
		take_name(words[5], name.thread);
	}
	thread_names_add(table, &name);
}

void thread_names_load(struct thread_names *table, const char *path)
{
	scoped_text struct text contents = { 0 };
	if (!file_read(AT_FDCWD, path, GIB, &contents))
		thread_names_parse(table, (char *)text_string(&contents));
}

void thread_names_parse(struct thread_names *table, char *lines)
{
	for (char *rest = lines; rest;)
		add_line(table, strsep(&rest, "\n"));
}

static void history_destroy(void *history)
{
	free(((struct history *)history)->names);
	free(history);
}

void thread_names_destroy(struct thread_names *table)
{
	map_destroy(&table->by_id, history_destroy);
}

void thread_names_expire(struct thread_names *table, const struct liveness *liveness)
{
	struct map kept = { 0 };
	map_for_each (struct history, history, &table->by_id) {
		struct thread_name last = history->names[history->count - 1];
		bool has_ended = liveness->has_ended(liveness, last.pid_ns, last.pid, last.tid);
		if (has_ended && history->had_ended) {
			history_destroy(history);
			continue;
		}
		// The thread's earlier names were for events that have been read by now.
		if (history->count > NAMES_KEPT) {
			memmove(history->names, history->names + history->count - NAMES_KEPT,
				NAMES_KEPT * sizeof(last));
			history->count = NAMES_KEPT;
		}
		history->had_ended = has_ended;
		map_put(&kept, thread_key(last.pid_ns, last.tid), history);
	}
	map_destroy(&table->by_id, NULL);
	table->by_id = kept;
}

static bool is_in_scope(const struct thread_name *name, struct name_scope scope)
{
	return (!name->user || name->user == scope.user) && name_scope_has_boot(scope, name->boot);
}

/* Returns the one user who has reported a thread. That is root if root has, or if several have. */
static __attribute__((noinline)) uint32_t sole_user(const struct history *history,
						    struct name_scope scope)
{
	uint32_t user = ANY_USER;
	for (size_t i = 0; user && i < history->count; i++) {
		const struct thread_name *name = &history->names[i];
		if (name_scope_has_boot(scope, name->boot))
			user = user == ANY_USER || user == name->user ? name->user : 0;
	}
	return user;
}

const struct thread_name *thread_names_find(const struct thread_names *table,
					    struct name_scope scope, uint32_t pid_ns, uint32_t tid,
					    uint64_t time)
{
	const struct history *history = map_get(&table->by_id, thread_key(pid_ns, tid));
	if (!history)
		return NULL;
	if (scope.user == ANY_USER)
		scope.user = sole_user(history, scope);
	// Prefer the latest name by that time, and otherwise take the first one after it.
	size_t count = count_until(history, time);
	const struct thread_name *names = history->names;
	for (const struct thread_name *after = names + count; after > names; after--)
		if (!after[-1].is_end && is_in_scope(after - 1, scope))
			return after - 1;
	for (const struct thread_name *name = names + count; name < names + history->count; name++)
		if (!name->is_end && is_in_scope(name, scope))
			return name;
	return NULL;
}

uint64_t thread_names_find_end(const struct thread_names *table, struct name_scope scope,
			       uint32_t pid_ns, uint32_t tid, uint64_t time)
{
	const struct history *history = map_get(&table->by_id, thread_key(pid_ns, tid));
	if (!history)
		return 0;
	if (scope.user == ANY_USER)
		scope.user = sole_user(history, scope);
	for (size_t i = count_until(history, time); i < history->count; i++)
		if (history->names[i].is_end && is_in_scope(&history->names[i], scope))
			return history->names[i].time;
	return 0;
}
