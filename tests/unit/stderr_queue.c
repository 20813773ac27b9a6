#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/stderr_queue.h"
#include "unit.h"

enum { LINES = 50000, CHILDREN = 20 };

static bool is_child;

/* Runs after the queue's own handler. LeakSanitizer can hang in the child of a threaded process. */
static void skip_later_handlers(void)
{
	if (is_child)
		_exit(0);
}

/* Adds far more than a pipe holds, and forks meanwhile. Each child prints a line to `other_fd`. */
static _Noreturn void produce(int other_fd)
{
	atexit(skip_later_handlers);
	stderr_queue_begin();
	for (int i = 0; i < LINES; i++) {
		char line[16];
		stderr_queue_add(line, snprintf(line, sizeof(line), "%d\n", i));
		if (i % (LINES / CHILDREN) == 0 && !fork()) {
			is_child = true;
			dup2(other_fd, STDERR_FILENO);
			stderr_queue_add("child\n", 6);
			exit(0);
		}
	}
	while (wait(NULL) > 0)
		continue;
	close(other_fd);
	exit(0);
}

static void assert_all_arrives(int flags)
{
	int lines[2], others[2];
	assert_int_equal(pipe(lines) | pipe(others) | fcntl(lines[1], F_SETFL, flags), 0);
	fflush(NULL);
	pid_t producer = fork();
	if (!producer) {
		dup2(lines[1], STDERR_FILENO);
		alarm(60);
		produce(others[1]);
	}
	close(others[1]);
	// Standard error is not read before the producer has added its last line.
	char line[16];
	FILE *file = fdopen(others[0], "r");
	int count = 0;
	for (; fgets(line, sizeof(line), file); count++)
		assert_string_equal(line, "child\n");
	assert_int_equal(count, CHILDREN);
	fclose(file);
	assert_int_equal(fcntl(lines[1], F_GETFL) & O_NONBLOCK, flags);
	close(lines[1]);

	file = fdopen(lines[0], "r");
	for (count = 0; fgets(line, sizeof(line), file); count++)
		assert_int_equal(strtol(line, NULL, 10), count);
	assert_int_equal(count, LINES);
	fclose(file);
	int status;
	assert_int_equal(waitpid(producer, &status, 0), producer);
	assert_int_equal(status, 0);
}

TEST(a_late_reader_gets_every_line_once_and_in_order)
{
	assert_all_arrives(0);
}

TEST(also_if_another_process_has_made_the_descriptor_non_blocking)
{
	assert_all_arrives(O_NONBLOCK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_late_reader_gets_every_line_once_and_in_order),
		cmocka_unit_test(also_if_another_process_has_made_the_descriptor_non_blocking),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
