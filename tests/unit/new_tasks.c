#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target/new_tasks.h"
#include "unit.h"

static pid_t start_child(void)
{
	pid_t child = fork();
	assert_true(child >= 0);
	// The child stays in /proc until it is reaped.
	if (!child)
		_exit(0);
	return child;
}

/* Looks once, and checks that `child` is listed. Returns whether all processes were. */
static bool assert_lists(struct new_tasks *tasks, pid_t child)
{
	struct number_list ids = { 0 };
	bool are_all = new_tasks_list(tasks, &ids);
	assert_int_equal(waitpid(child, NULL, 0), child);
	assert_true(number_list_has(&ids, child));
	assert_int_equal(number_list_has(&ids, getpid()), are_all);
	free(ids.items);
	return are_all;
}

TEST(every_new_process_is_listed_and_few_looks_list_all)
{
	struct new_tasks tasks = { 0 };
	assert_true(assert_lists(&tasks, start_child()));
	int whole_listings = 0;
	for (int i = 0; i < 100; i++)
		whole_listings += assert_lists(&tasks, start_child());
	assert_in_range(whole_listings, 0, 50);
	new_tasks_destroy(&tasks);
}

TEST(ids_that_have_wrapped_around_are_noticed)
{
	struct new_tasks tasks = { 0 };
	assert_lists(&tasks, start_child());
	tasks.last_id = INT32_MAX;
	assert_true(assert_lists(&tasks, start_child()));
	new_tasks_destroy(&tasks);
}

TEST(so_is_a_whole_lap_of_the_ids)
{
	struct new_tasks tasks = { 0 };
	assert_lists(&tasks, start_child());
	pid_t child = start_child();
	tasks.last_id = child;
	tasks.checked_at = 0;
	tasks.checked_forks -= 32768;
	assert_true(assert_lists(&tasks, child));
	new_tasks_destroy(&tasks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_new_process_is_listed_and_few_looks_list_all),
		cmocka_unit_test(ids_that_have_wrapped_around_are_noticed),
		cmocka_unit_test(so_is_a_whole_lap_of_the_ids),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
