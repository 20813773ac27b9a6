#include "control/ipc/codec.h"

#include "unit.h"

struct sample {
	char *name;
	char *note;
	unsigned small;
	double ratio;
	struct strings words;
};

static void sample_codec(struct codec *codec, struct sample *sample)
{
	codec_string(codec, &sample->name);
	codec_optional_string(codec, &sample->note);
	codec_bounded(codec, &sample->small, 3);
	codec_double(codec, &sample->ratio);
	codec_strings(codec, &sample->words);
}

static struct sample example = { "web", NULL, 3, 0.5, { (char *[]){ "", "two" }, 2 } };

static bool decodes(const struct text *bytes, size_t length)
{
	struct sample sample = { 0 };
	struct codec *decoder = CODEC_DECODER(cursor_over(bytes->data, length));
	sample_codec(decoder, &sample);
	sample_codec(CODEC_FREER, &sample);
	return codec_succeeded(decoder);
}

TEST(a_copy_is_equal_and_shares_nothing)
{
	struct sample copy;
	codec_copy(sample_codec, &copy, &example);
	assert_string_equal(copy.name, "web");
	assert_ptr_not_equal(copy.name, example.name);
	assert_null(copy.note);
	assert_true(copy.small == 3 && copy.ratio == 0.5 && copy.words.count == 2);
	assert_string_equal(copy.words.items[1], "two");
	sample_codec(CODEC_FREER, &copy);
}

TEST(input_of_any_other_length_is_refused)
{
	scoped_text struct text bytes = { 0 };
	sample_codec(CODEC_ENCODER(&bytes), &example);
	size_t whole = bytes.length;
	text_putc(&bytes, '\0');
	for (size_t length = 0; length <= bytes.length; length++)
		assert_int_equal(decodes(&bytes, length), length == whole);
}

TEST(a_number_out_of_range_is_refused)
{
	struct sample sample = example;
	sample.small = 4;
	scoped_text struct text bytes = { 0 };
	sample_codec(CODEC_ENCODER(&bytes), &sample);
	assert_false(decodes(&bytes, bytes.length));
}

TEST(an_array_grows_only_with_its_input)
{
	uint64_t count = UINT32_MAX;
	struct strings words = { 0 };
	struct codec *decoder = CODEC_DECODER(cursor_over(&count, sizeof(count)));
	codec_strings(decoder, &words);
	assert_false(codec_succeeded(decoder));
	assert_true(words.count <= 1);
	strings_destroy(&words);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_copy_is_equal_and_shares_nothing),
		cmocka_unit_test(input_of_any_other_length_is_refused),
		cmocka_unit_test(a_number_out_of_range_is_refused),
		cmocka_unit_test(an_array_grows_only_with_its_input),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
