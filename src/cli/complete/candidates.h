/*
 * Splits the line that the user has typed, and collects the candidates for completing its current
 * word. Candidates come from traced programs and from directories, and so cannot be trusted. Each
 * reaches the shell quoted, and one with characters that could act on a terminal is left out.
 */
#pragma once

#include "base/strings.h"

/* A command line, split into words as a shell would split it. Nothing in it is expanded. */
struct typed_line {
	struct strings words; /* the words without their quotes */
	size_t current;	      /* the index of the word that ends at the cursor, and may be empty */
	char quote;	      /* the quote that is open at the cursor, or 0 */
	char *stem;	      /* the end of the current word that Readline will replace, as typed */
};

/*
 * Splits the line whose text is `before` and `after` the cursor. `breaks` holds the characters at
 * which Readline begins a new word, which decide `line->stem`.
 */
void typed_line_split(struct typed_line *line, const char *before, const char *after,
		      const char *breaks);
void typed_line_destroy(struct typed_line *line);

/* The candidates so far. Set `line` and `typed`, and zero the rest. */
struct candidates {
	const struct typed_line *line;
	const char *typed;   /* the text that a candidate must begin with */
	struct strings rows; /* a line of output for each candidate */
	/* "files" or "folders" to make the shell complete those itself, or else NULL. */
	const char *action;
};

/*
 * Adds `name` as a candidate, if it begins with the typed text. `help` is a description to show
 * beside the name, or NULL.
 */
void suggest_described(struct candidates *candidates, const char *name, const char *help);

/* Formats a name, and adds it as a candidate if it begins with the typed text. */
__attribute__((format(printf, 2, 3))) void suggest(struct candidates *candidates,
						   const char *format, ...);

/*
 * Suggests each word of `choices`, which has the form "a|b|c". A capital letter begins a
 * placeholder, which is left for the user to type, so "exec:PROGRAM" suggests "exec:".
 */
void suggest_choices(struct candidates *candidates, const char *choices);

/*
 * Completes the path that begins `skip` bytes into the typed text. It suggests directories and,
 * unless `ending` is NULL, other files with `ending` appended.
 */
void suggest_paths(struct candidates *candidates, size_t skip, const char *ending);

/*
 * Prints the candidates for the scripts in completion/, and frees them. The first line is "words"
 * or the `action`, and the second is the `stem` of the typed line. Each further line is one
 * candidate: the text to insert, a tab, and the text to show in a list.
 */
void candidates_print(struct candidates *candidates);

/*
 * Returns a copy of `word` with a leading "~/" expanded to the home directory. The caller frees it.
 */
char *typed_path(const char *word);
