/* For the targets that read traces. */
#pragma once

#include "analysis/calls.h"
#include "analysis/print.h"
#include "analysis/query.h"
#include "ctf/format.h"
#include "fuzz.h"

/* The files of a trace, in the order of the input's parts. */
static inline struct reader *open_trace(const char *data, size_t size)
{
	static const char *const files[] = {
		"user/" CTF_METADATA_FILE,
		"user/stream_0",
		"user/stream_1",
		TRACE_SIDE_FOLDER "/" TRACE_THREADS_FILE,
		TRACE_SIDE_FOLDER "/" TRACE_SYMBOLS_FILE,
		TRACE_SIDE_FOLDER "/" TRACE_LOSSES_FILE,
	};
	struct cursor input = cursor_over(data, size);
	for (size_t i = 0; i < COUNT_OF(files); i++)
		fuzz_file(files[i], fuzz_part(&input));
	struct reader *reader = reader_create(NULL, NULL);
	if (succeeds(reader_add(reader, fuzz_folder())))
		return reader;
	reader_destroy(reader);
	return NULL;
}

/* As weft view does, in both its forms. */
static inline void print_trace(struct query *query)
{
	struct reader *reader = query->reader;
	struct map unreturned;
	calls_find_unreturned(reader, query->begin, query->end, &unreturned);
	struct printer plain = { reader, &unreturned, .colour = true, .stacks.reader = reader };
	struct printer json = { reader, &unreturned, .json = true, .stacks.reader = reader };
	scoped_text struct text out = { 0 };
	for (const struct event *event; (event = query_next(query)); out.length = 0) {
		print_event(&plain, &out, event, NULL);
		print_event(&json, &out, event, NULL);
	}
	printer_destroy(&plain);
	printer_destroy(&json);
	map_destroy(&unreturned, NULL);
}

/* Takes the reader. The filter and the offset to begin at may be NULL. */
static inline void query_trace(struct reader *reader, const char *filter, const char *begin,
			       void (*use)(struct query *query))
{
	struct query_options options = { .rules = RULES_INIT };
	require(!filter || succeeds(rules_filter(&options.rules, filter)));
	require(!begin || succeeds(moment_parse(begin, &options.begin)));
	rules_finish(&options.rules, NULL);
	struct query query;
	query_init(&query, &options, reader);
	use(&query);
	if (query.has_events && !reader_is_damaged(reader))
		fuzz_used();
	query_destroy(&query);
	rules_destroy(&options.rules);
	reader_destroy(reader);
}
