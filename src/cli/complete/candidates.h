/*
 * What may follow the word that is being completed. Names come from traced programs and from
 * directories, so each reaches the shell quoted, and one that could act on a terminal never does.
 */
#pragma once

#include "base/strings.h"

/* A command line, as a shell would split it. Nothing in it is expanded. */
struct typed_line {
	struct strings words; /* without their quotes */
	size_t current;	      /* the one that ends at the cursor, which may be empty */
	char quote;	      /* that is open there, or 0 */
	char *stem;	      /* what Readline will replace, as it was typed */
};

/* Of the texts on either side of the cursor. Readline's words also end at any of breaks. */
void typed_line_split(struct typed_line *line, const char *before, const char *after,
		      const char *breaks);
void typed_line_destroy(struct typed_line *line);

struct candidates {
	const struct typed_line *line;
	const char *typed; /* what names must begin with */
	struct strings rows;
	const char *action; /* if set, the shell's own "files" or "directories" instead */
};

/* help may be NULL. */
void suggest_described(struct candidates *candidates, const char *name, const char *help);
__attribute__((format(printf, 2, 3))) void suggest(struct candidates *candidates,
						   const char *format, ...);
/* Of "a|b|c". A capital begins a placeholder, which is left for the user to fill. */
void suggest_choices(struct candidates *candidates, const char *choices);
/* For the typed text past skip bytes: directories and, unless ending is NULL, files with that
 * added. */
void suggest_paths(struct candidates *candidates, size_t skip, const char *ending);

/*
 * Prints them for the scripts in completion/, and frees them: a line with "words" or the action; a
 * line with the stem; and a line for each, with the text to add, a tab, and how to list it.
 */
void candidates_print(struct candidates *candidates);

/* With ~/ as the home directory, for the caller to free. */
char *typed_path(const char *word);
