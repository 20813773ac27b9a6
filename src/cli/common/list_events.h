/* Finds and prints the events that can be traced, for `weft events` and `weft list -u` or `-k`. */
#pragma once

#include "base/units.h"
#include "binary/event_notes.h"
#include "rule/rule.h"

/* What to list, and how. Set `rules` to RULES_INIT, and zero the rest. Then apply the options. */
struct events_request {
	struct rules rules;
	struct number_list pids;
	const char *output; /* a file, or NULL for standard output */
	bool fields;	    /* this flag and the next four are the options of the same names */
	bool kernel;
	bool contexts;
	bool definitions;
	bool json;

	/* The rest is the working state of list_events(). */
	bool shows_objects;		 /* each line names the file that declares its event */
	bool has_selector;		 /* the user gave a selector */
	struct text text;		 /* the list so far */
	struct declared_events declared; /* the events of every file and process so far */
};

/*
 * Prints the events that the request selects. Applications' events are taken from `files`, which
 * ends with NULL, and from `request->pids`. With neither, they come from every running process.
 */
struct error *list_events(struct events_request *request, char **files);
void events_request_destroy(struct events_request *request);

/* Appends a line for each context, with its type and the domains that have it. */
void list_contexts(struct text *out, bool json);
