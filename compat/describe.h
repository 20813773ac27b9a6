/* Turns LTTng's description of an event into one of weft's, and its probe's words into weft's. */
#pragma once

#include "compat/core.h"
#include "compat/ust.h"
#include "event/declaration.h"

enum word_form {
	WORD_AS_IT_IS,
	WORD_FLOAT,
	WORDS_RUN,
	WORDS_SWAPPED_RUN, /* of numbers in the other byte order */
	WORDS_TEXT,	   /* which may end before its count */
	WORDS_FIXED_TEXT,
};

struct translation {
	struct weft_event_ *event; /* NULL if there is no memory */
	bool is_refused;
	bool is_needed; /* since some words differ */
	uint8_t count;
	uint8_t forms[DECLARED_FIELDS_MAX];
	uint8_t sizes[DECLARED_FIELDS_MAX];
};

void translation_init(struct translation *translation, const char *provider,
		      const struct ust_event *event);
void translation_emit(const struct translation *translation, const uint64_t *words,
		      CALLER_PARAMETERS, const void *site);
