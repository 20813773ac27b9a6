#include "base/string_map.h"

#include <stdio.h>

#include "unit.h"

static char first, second;

TEST(keys_differ_by_bytes_length_and_tag)
{
	struct string_map map = { 0 };
	assert_null(string_map_get(&map, string_key("a")));
	assert_null(string_map_put(&map, string_key("a"), &first));
	assert_null(string_map_get(&map, tagged_key("a", 1)));
	assert_null(string_map_get(&map, (struct string_key){ "a", 2, 0 }));
	assert_null(string_map_get(&map, (struct string_key){ NULL, 0, 0 }));
	assert_ptr_equal(string_map_put(&map, string_key("a"), &second), &first);
	assert_ptr_equal(string_map_get(&map, (struct string_key){ "ab", 1, 0 }), &second);
	assert_int_equal(string_map_count(&map), 1);
	string_map_destroy(&map, NULL);
}

TEST(keys_with_one_hash_stay_apart)
{
	// Only the low half of a tag goes into the hash.
	struct string_key one = tagged_key("a", 0), other = tagged_key("a", UINT64_C(1) << 32);
	struct string_map map = { 0 };
	string_map_put(&map, one, &first);
	assert_null(string_map_put(&map, other, &second));
	assert_ptr_equal(string_map_get(&map, one), &first);
	assert_ptr_equal(string_map_get(&map, other), &second);
	string_map_destroy(&map, NULL);
}

TEST(a_copied_key_stays_in_place_as_the_map_grows)
{
	struct string_map map = { 0 };
	char name[16] = "0";
	const char *copy = string_map_enter(&map, string_key(name))->key;
	for (int i = 0; i < 1000; i++) {
		snprintf(name, sizeof(name), "%d", i);
		string_map_put(&map, string_key(name), &first);
	}
	assert_ptr_equal(string_map_enter(&map, string_key("0"))->key, copy);
	assert_string_equal(copy, "0");
	size_t count = 0;
	string_map_for_each (entry, &map)
		count += entry->value == &first;
	assert_int_equal(count, 1000);
	string_map_destroy(&map, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_differ_by_bytes_length_and_tag),
		cmocka_unit_test(keys_with_one_hash_stay_apart),
		cmocka_unit_test(a_copied_key_stays_in_place_as_the_map_grows),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
