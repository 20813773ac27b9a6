#include "base/nearest_name.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/memory.h"

enum { NAME_LENGTH_MAX = 128 };

/* Returns the edit distance. Swapping two adjacent letters is one edit, and case is ignored. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned char rows[3][NAME_LENGTH_MAX + 1] = { { 0 } };
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		unsigned char *row = rows[i % 3];
		const unsigned char *above = rows[(i + 2) % 3];
		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			int differs = tolower((unsigned char)a[i - 1]) !=
				      tolower((unsigned char)b[j - 1]);
			int best = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + differs);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				best = MIN(best, rows[(i + 1) % 3][j - 2] + 1);
			row[j] = best;
		}
	}
	return rows[a_length % 3][b_length];
}

void nearest_consider(struct nearest_name *nearest, const char *name)
{
	size_t typed_length = strlen(nearest->typed);
	size_t length = strlen(name);
	if (typed_length > NAME_LENGTH_MAX || length > NAME_LENGTH_MAX)
		return;
	size_t distance = edit_distance(nearest->typed, typed_length, name, length);
	bool is_prefix = typed_length >= 4 && strncmp(name, nearest->typed, typed_length) == 0;
	if ((is_prefix || distance <= MIN(1 + typed_length / 4, 3)) &&
	    (!nearest->best || distance < nearest->distance)) {
		nearest->best = name;
		nearest->distance = distance;
	}
}

struct error *nearest_advise(const struct nearest_name *nearest, struct error *err,
			     const char *otherwise)
{
	if (nearest->best)
		return error_advise(err, "did you mean '%s'?", nearest->best);
	return error_advise(err, "%s", otherwise);
}
