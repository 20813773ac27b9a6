/* Checks the map against a plain array, through growth and removal. */
#include "base/map.h"
#include "unit.h"

static char first, second;

TEST(an_empty_map_has_no_keys)
{
	struct map map = { 0 };
	assert_null(map_get(&map, 0));
	assert_null(map_take(&map, 0));
	map_for_each (char, value, &map)
		fail();
	map_destroy(&map, NULL);
}

TEST(putting_and_taking_return_the_previous_value)
{
	struct map map = { 0 };
	assert_null(map_put(&map, 0, &first));
	assert_null(map_put(&map, UINT64_MAX, &first));
	assert_ptr_equal(map_put(&map, 0, &second), &first);
	assert_int_equal(map.count, 2);
	assert_ptr_equal(map_take(&map, 0), &second);
	assert_null(map_take(&map, 0));
	assert_ptr_equal(map_get(&map, UINT64_MAX), &first);
	assert_int_equal(map.count, 1);
	map_destroy(&map, NULL);
}

static uint64_t random_number(void)
{
	static uint64_t state = 1;
	state ^= state << 13;
	state ^= state >> 7;
	return state ^= state << 17;
}

/* Many small tables, so that collisions often wrap around the end of one. */
TEST(removing_a_key_keeps_all_the_others)
{
	enum { KEYS = 24 };
	for (int round = 0; round < 200; round++) {
		uint64_t keys[KEYS];
		void *expected[KEYS] = { 0 };
		for (int i = 0; i < KEYS; i++)
			keys[i] = random_number();
		struct map map = { 0 };
		for (int change = 0; change < 200; change++) {
			size_t chosen = random_number() % KEYS, count = 0;
			if (expected[chosen])
				assert_ptr_equal(map_take(&map, keys[chosen]), expected[chosen]);
			else
				assert_null(map_put(&map, keys[chosen], &keys[chosen]));
			expected[chosen] = expected[chosen] ? NULL : &keys[chosen];
			for (int i = 0; i < KEYS; i++) {
				assert_ptr_equal(map_get(&map, keys[i]), expected[i]);
				count += expected[i] != NULL;
			}
			assert_int_equal(map.count, count);
		}
		map_destroy(&map, NULL);
	}
}

static void count_visit(void *visits)
{
	++*(int *)visits;
}

TEST(looping_and_destroying_visit_each_value_once)
{
	enum { KEYS = 1000 };
	int visits[KEYS] = { 0 };
	struct map map = { 0 };
	for (uint64_t i = 0; i < KEYS; i++)
		map_put(&map, i << 32, &visits[i]);
	map_for_each (int, value, &map)
		count_visit(value);
	map_destroy(&map, count_visit);
	for (int i = 0; i < KEYS; i++)
		assert_int_equal(visits[i], 2);
	assert_null(map_get(&map, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_map_has_no_keys),
		cmocka_unit_test(putting_and_taking_return_the_previous_value),
		cmocka_unit_test(removing_a_key_keeps_all_the_others),
		cmocka_unit_test(looping_and_destroying_visit_each_value_once),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
