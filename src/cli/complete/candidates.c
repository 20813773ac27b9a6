#include "cli/complete/candidates.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/dir_listing.h"
#include "base/escape.h"

#define BLANKS " \t\n"
#define SPECIAL_IN_QUOTES "$`\"\\"

/* Adds the word at `*at` to the line, and steps past it. `breaks` is NULL after the cursor. */
static void split_word(struct typed_line *line, const char **at, const char *breaks)
{
	scoped_text struct text word = { 0 };
	const char *c = *at, *stem = c, *opening = NULL;
	bool is_dangling = false;
	for (; *c && (opening || !strchr(BLANKS, *c)); c++) {
		if (opening ? *c == *opening : *c == '\'' || *c == '"') {
			opening = opening ? NULL : c;
		} else if (*c == '\\' &&
			   (!opening || (*opening == '"' && strchr(SPECIAL_IN_QUOTES, c[1])))) {
			is_dangling = !c[1];
			if (!is_dangling && *++c != '\n')
				text_putc(&word, *c);
		} else {
			text_putc(&word, *c);
			// Bash makes Readline keep "$" and "@" in the word that they begin.
			if (!opening && breaks && strchr(breaks, *c))
				stem = strchr("$@", *c) ? c : c + 1;
		}
	}
	strings_add(&line->words, text_string(&word));
	*at = c;
	if (!breaks || *c)
		return;
	stem = opening ? opening + 1 : stem;
	line->stem = xstrndup(stem, c - is_dangling - stem);
	if (opening)
		line->quote = *opening;
}

static void skip_blanks(const char **at)
{
	while (strspn(*at, BLANKS) || text_has_prefix(*at, "\\\n"))
		*at += **at == '\\' ? 2 : 1;
}

void typed_line_split(struct typed_line *line, const char *before, const char *after,
		      const char *breaks)
{
	*line = (struct typed_line){ 0 };
	while (!line->stem) {
		skip_blanks(&before);
		split_word(line, &before, breaks);
	}
	line->current = line->words.count - 1;

	// The rest of the cursor's own word does not count.
	if (line->quote && strchr(after, line->quote))
		after = strchr(after, line->quote) + 1;
	if (*line->words.items[line->current])
		after += strcspn(after, BLANKS);
	for (skip_blanks(&after); *after; skip_blanks(&after))
		split_word(line, &after, NULL);
}

void typed_line_destroy(struct typed_line *line)
{
	strings_destroy(&line->words);
	free(line->stem);
}

/*
 * Appends `text`, escaped for use inside the open `quote`, or outside quotes if that is 0. Returns
 * false if the quotes would have to be closed for that, which Readline cannot follow.
 */
static bool put_quoted(struct text *out, const char *text, char quote)
{
	for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
		if ((quote == '\'' && *c == '\'') || (quote == '"' && strchr("\"!", *c)))
			return false;
		bool is_plain = *c >= 0x80 || isalnum(*c) || strchr("_-+.,:/=", *c);
		if (quote ? quote == '"' && strchr(SPECIAL_IN_QUOTES, *c) : !is_plain)
			text_putc(out, '\\');
		text_putc(out, (char)*c);
	}
	return true;
}

void suggest_described(struct candidates *candidates, const char *name, const char *help)
{
	if (!*name || !text_has_prefix(name, candidates->typed))
		return;
	// The rest of a name could complete a substitution that the user has begun.
	if (candidates->line->quote == '"' && strpbrk(candidates->typed, "$`"))
		return;
	scoped_text struct text shown = { 0 }, row = { 0 };
	escape_terminal(&shown, name, strlen(name));
	if (strcmp(text_string(&shown), name) != 0 ||
	    !put_quoted(&row, name + strlen(candidates->typed), candidates->line->quote))
		return;
	if (help)
		text_printf(&row, "\t%-22s -- %s", name, help);
	else
		text_printf(&row, "\t%s", name);
	strings_add(&candidates->rows, text_string(&row));
}

void suggest(struct candidates *candidates, const char *format, ...)
{
	scoped_text struct text name = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&name, format, args);
	va_end(args);
	suggest_described(candidates, text_string(&name), NULL);
}

void suggest_choices(struct candidates *candidates, const char *choices)
{
	for (const char *at = choices; *at; at += strcspn(at, "|"), at += *at == '|') {
		at += strspn(at, "[=");
		int length = 0;
		while (!strchr("|]", at[length]) && !isupper((unsigned char)at[length]))
			length++;
		suggest(candidates, "%.*s", length, at);
	}
}

char *typed_path(const char *word)
{
	const char *home = getenv("HOME");
	return home && text_has_prefix(word, "~/") ? xasprintf("%s%s", home, word + 1) :
						     xstrdup(word);
}

void suggest_paths(struct candidates *candidates, size_t skip, const char *ending)
{
	const char *path = candidates->typed + skip, *slash = strrchr(path, '/');
	const char *base = slash ? slash + 1 : path;
	scoped_free char *written = xstrndup(path, base - path);
	scoped_free char *directory = typed_path(slash ? written : ".");
	scoped_dir DIR *listing = dir_open(AT_FDCWD, directory);
	struct stat info;
	for (const char *name; (name = dir_next(listing));)
		if (text_has_prefix(name, base) && fstatat(dirfd(listing), name, &info, 0) == 0 &&
		    (ending || S_ISDIR(info.st_mode)))
			suggest(candidates, "%.*s%s%s", (int)(base - candidates->typed),
				candidates->typed, name, S_ISDIR(info.st_mode) ? "/" : ending);
}

static int compare_rows(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

void candidates_print(struct candidates *candidates)
{
	char **rows = candidates->rows.items;
	// The scripts would take a stem that has a newline for two lines.
	if (!strchr(candidates->line->stem, '\n')) {
		printf("%s\n%s\n", candidates->action ? candidates->action : "words",
		       candidates->line->stem);
		if (rows)
			qsort(rows, candidates->rows.count, sizeof(*rows), compare_rows);
		for (size_t i = 0; rows && i < candidates->rows.count; i++)
			if (!i || strcmp(rows[i], rows[i - 1]) != 0)
				puts(rows[i]);
	}
	strings_destroy(&candidates->rows);
}
