/*
 * Serialises C structs for the control sockets. One function describes each struct, by calling the
 * functions below on its members in order:
 *
 *	static void user_codec(struct codec *codec, struct user *user)
 *	{
 *		codec_string(codec, &user->name);
 *		codec_u32(codec, &user->id);
 *	}
 *
 * Depending on the codec's mode, that same function encodes the struct, decodes it, or frees what
 * it points to, so the three cannot disagree. Both ends are on one machine, and use its byte order.
 *
 * Decoding trusts nothing. It fills a zeroed struct, checks every length and range, and allocates
 * memory only in proportion to the input. After a failure, the struct is fit only to be freed.
 */
#pragma once

#include <assert.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/strings.h"

struct codec {
	enum { CODEC_ENCODE, CODEC_DECODE, CODEC_FREE } mode;
	struct text *out; /* encoding appends to this, and does not write to the struct */
	struct cursor in; /* decoding reads this, and sets `in.failed` if the input is malformed */
};

/* Each macro below makes a codec in one mode, which lasts until the enclosing block ends. */
#define CODEC_ENCODER(text) (&(struct codec){ CODEC_ENCODE, .out = (text) })
#define CODEC_DECODER(cursor) (&(struct codec){ CODEC_DECODE, .in = (cursor) })
#define CODEC_FREER (&(struct codec){ .mode = CODEC_FREE })

/* Returns whether a decoder has read all of its input, and has found no fault in it. */
bool codec_succeeded(const struct codec *codec);
/* Makes decoding fail unless `condition` is true. Use it for rules that involve several members. */
void codec_require(struct codec *codec, bool condition);

/*
 * When decoding, returns the next number, or fails and returns 0 if that exceeds `max`. In the
 * other modes it returns `value`, which an encoder also writes.
 */
uint64_t codec_number(struct codec *codec, uint64_t value, uint64_t max);

/* Encodes or decodes an integer or enum member whose values run from 0 to `max`. */
#define codec_bounded(codec, member, max)                               \
	do {                                                            \
		uint64_t number_ = codec_number(codec, *(member), max); \
		if ((codec)->mode == CODEC_DECODE)                      \
			*(member) = number_;                            \
	} while (0)

void codec_bool(struct codec *codec, bool *member);
void codec_u32(struct codec *codec, uint32_t *member);
void codec_u64(struct codec *codec, uint64_t *member);
void codec_double(struct codec *codec, double *member);
/* Encodes, decodes or frees a string that is never NULL once it has been decoded. */
void codec_string(struct codec *codec, char **member);
/* Encodes, decodes or frees a string that may be NULL. */
void codec_optional_string(struct codec *codec, char **member);
void codec_strings(struct codec *codec, struct strings *member);

/* Encodes, decodes or frees an array that array_push() grows. `item_codec` handles each element. */
#define codec_array(codec, items, count, item_codec)                          \
	do {                                                                  \
		size_t count_ = codec_number(codec, count, UINT32_MAX);       \
		for (size_t i_ = 0; i_ < count_ && !(codec)->in.failed; i_++) \
			item_codec(codec, (codec)->mode == CODEC_DECODE ?     \
						  array_push(items, count) :  \
						  &(items)[i_]);              \
		if ((codec)->mode == CODEC_FREE)                              \
			free(items);                                          \
	} while (0)

/* Makes `*into` a deep copy of those members of `*from` that `struct_codec` describes. */
#define codec_copy(struct_codec, into, from)                                                     \
	do {                                                                                     \
		scoped_text struct text bytes_ = { 0 };                                          \
		struct_codec(CODEC_ENCODER(&bytes_), (__typeof__(into))(from));                  \
		memset(into, 0, sizeof(*(into)));                                                \
		struct codec *decoder_ = CODEC_DECODER(cursor_over(bytes_.data, bytes_.length)); \
		struct_codec(decoder_, into);                                                    \
		assert(codec_succeeded(decoder_));                                               \
	} while (0)
