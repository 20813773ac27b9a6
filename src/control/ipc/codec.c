#include "control/ipc/codec.h"

bool codec_succeeded(const struct codec *codec)
{
	return !codec->in.failed && !cursor_left(&codec->in);
}

void codec_require(struct codec *codec, bool condition)
{
	codec->in.failed |= codec->mode == CODEC_DECODE && !condition;
}

uint64_t codec_number(struct codec *codec, uint64_t value, uint64_t max)
{
	if (codec->mode == CODEC_ENCODE)
		text_add(codec->out, &value, sizeof(value));
	if (codec->mode != CODEC_DECODE)
		return value;
	value = cursor_u64(&codec->in);
	codec_require(codec, value <= max);
	return codec->in.failed ? 0 : value;
}

void codec_bool(struct codec *codec, bool *member)
{
	codec_bounded(codec, member, 1);
}

void codec_u32(struct codec *codec, uint32_t *member)
{
	codec_bounded(codec, member, UINT32_MAX);
}

void codec_u64(struct codec *codec, uint64_t *member)
{
	codec_bounded(codec, member, UINT64_MAX);
}

void codec_double(struct codec *codec, double *member)
{
	if (codec->mode == CODEC_ENCODE)
		text_add(codec->out, member, sizeof(*member));
	else if (codec->mode == CODEC_DECODE)
		cursor_copy(&codec->in, member, sizeof(*member));
}

void codec_string(struct codec *codec, char **member)
{
	if (codec->mode == CODEC_ENCODE)
		text_add(codec->out, *member, strlen(*member) + 1);
	else if (codec->mode == CODEC_DECODE)
		*member = string_copy(cursor_string(&codec->in));
	else
		free(*member);
}

void codec_optional_string(struct codec *codec, char **member)
{
	if (codec_number(codec, *member != NULL, 1))
		codec_string(codec, member);
}

void codec_strings(struct codec *codec, struct strings *member)
{
	codec_array(codec, member->items, member->count, codec_string);
}
