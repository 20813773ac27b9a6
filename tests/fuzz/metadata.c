/* Fuzzes a trace's metadata, and reads the trace's events by that metadata. */
#include <ctype.h>

#include "traces.h"

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

static struct cursor choose_word(struct cursor text, unsigned *seed)
{
	struct cursor word = cursor_over(text.at + rand_r(seed) % cursor_left(&text), 0);
	while (word.at < text.end && !is_in_word(*word.at))
		word.end = ++word.at;
	while (word.at > text.at && is_in_word(word.at[-1]))
		word.at--;
	while (word.end < text.end && is_in_word(*word.end))
		word.end++;
	return word;
}

/* Few changes of bytes get past the grammar, so most put one word in the place of another. */
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed)
{
	struct cursor input = cursor_over(data, size), text = fuzz_part(&input);
	if (!cursor_left(&text) || rand_r(&seed) % 3 == 0)
		return LLVMFuzzerMutate(data, size, room);
	struct cursor old = choose_word(text, &seed);
	return fuzz_replace(data, size, room, old, choose_word(text, &seed));
}

void fuzz(const char *data, size_t size)
{
	read_trace(data, size);
}
