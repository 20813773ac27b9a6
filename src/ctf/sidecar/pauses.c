#include "ctf/sidecar/pauses.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"

void pause_format(struct text *out, uint64_t begin, uint64_t end)
{
	text_printf(out, "%" PRIu64 " %" PRIu64 "\n", begin, end);
}

static int by_begin(const void *left, const void *right)
{
	const struct pause *a = left, *b = right;
	return (a->begin > b->begin) - (a->begin < b->begin);
}

void pauses_merge(struct pauses *pauses)
{
	if (!pauses->count)
		return;
	qsort(pauses->items, pauses->count, sizeof(struct pause), by_begin);
	struct pause *last = pauses->items;
	for (const struct pause *next = last + 1; next < pauses->items + pauses->count; next++) {
		if (next->begin <= last->end)
			last->end = MAX(last->end, next->end);
		else
			*++last = *next;
	}
	pauses->count = last + 1 - pauses->items;
}

void pauses_load(struct pauses *pauses, const char *path, int64_t epoch_offset)
{
	scoped_text struct text contents = { 0 };
	if (file_read(AT_FDCWD, path, GIB, &contents))
		return;
	for (char *rest = (char *)text_string(&contents); rest;) {
		char *at = strsep(&rest, "\n");
		struct pause pause;
		pause.begin = (int64_t)(strtoull(at, &at, 10) + (uint64_t)epoch_offset);
		pause.end = (int64_t)(strtoull(at, &at, 10) + (uint64_t)epoch_offset);
		// A last line without a newline was truncated.
		if (rest && pause.begin < pause.end)
			*array_push(pauses->items, pauses->count) = pause;
	}
}

void pauses_add(struct pauses *pauses, const struct pauses *more)
{
	for (size_t i = 0; i < more->count; i++)
		*array_push(pauses->items, pauses->count) = more->items[i];
}

void pauses_destroy(struct pauses *pauses)
{
	free(pauses->items);
}

static size_t count_ended(const struct pauses *pauses, int64_t time)
{
	size_t low = 0;
	for (size_t high = pauses->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (pauses->items[middle].end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct pause pauses_find_next(const struct pauses *pauses, int64_t time)
{
	size_t ended = count_ended(pauses, time);
	return ended < pauses->count ? pauses->items[ended] :
				       (struct pause){ INT64_MAX, INT64_MAX };
}

struct pause_period pauses_period_at(const struct pauses *pauses, int64_t time)
{
	struct pause next = pauses_find_next(pauses, time);
	if (next.begin <= time)
		return (struct pause_period){ true, next.begin, next.end };
	size_t ended = count_ended(pauses, time);
	return (struct pause_period){ false, ended ? pauses->items[ended - 1].end : INT64_MIN,
				      next.begin };
}

bool pauses_find_overlap(const struct pauses *pauses, int64_t begin, int64_t end, struct pause *ret)
{
	struct pause pause = pauses_find_next(pauses, begin);
	*ret = (struct pause){ MAX(pause.begin, begin), MIN(pause.end, end) };
	return ret->begin < ret->end;
}
