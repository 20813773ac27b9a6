/* Tests which pieces of a recording the retention deletes, and that it counts their events. */
#include "sink/retention.h"

#include <sys/stat.h>

#include "scratch.h"

/* Makes an empty file, and tells the retention that it is a finished piece of this size. */
static void add_piece(struct retention *retention, const char *name, int64_t bytes, uint64_t events)
{
	assert_int_equal(mknodat(scratch_fd, name, S_IFREG | 0600, 0), 0);
	retention_note_write(retention, bytes, events);
	retention_add(retention, scratch_fd, name, bytes, events);
}

TEST(the_oldest_pieces_go_first_and_only_as_needed)
{
	struct retention *retention = retention_create(1000);
	add_piece(retention, "a", 300, 1);
	add_piece(retention, "b", 300, 10);
	add_piece(retention, "c", 300, 100);
	assert_true(retention_make_room(retention, 100, true));
	assert_true(scratch_has("a"));
	assert_true(retention_make_room(retention, 401, true));
	assert_true(!scratch_has("a") && !scratch_has("b") && scratch_has("c"));
	assert_int_equal(retention_state(retention).deleted_events, 11);
	assert_int_equal(retention_state(retention).bytes, 300);
	retention_destroy(retention);
	assert_true(scratch_has("c"));
}

TEST(the_last_events_are_deleted_only_for_newer_events)
{
	struct retention *retention = retention_create(1000);
	add_piece(retention, "events", 600, 5);
	add_piece(retention, "empty", 100, 0);
	assert_false(retention_make_room(retention, 500, false));
	assert_true(scratch_has("events") && !scratch_has("empty"));
	assert_true(retention_make_room(retention, 500, true));
	assert_int_equal(retention_state(retention).deleted_events, 5);
	retention_destroy(retention);
}

TEST(without_a_limit_only_a_named_piece_is_deleted)
{
	struct retention *retention = retention_create(0);
	add_piece(retention, "a", 300, 1);
	add_piece(retention, "b", 300, 10);
	assert_true(retention_make_room(retention, INT64_MAX, true));
	retention_delete(retention, scratch_fd, "b");
	retention_delete(retention, scratch_fd, "b");
	assert_true(scratch_has("a") && !scratch_has("b"));
	assert_int_equal(retention_state(retention).deleted_events, 10);
	retention_keep_all(retention);
	retention_delete(retention, scratch_fd, "a");
	assert_true(scratch_has("a"));
	retention_destroy(retention);
}

TEST(a_disk_that_stays_full_does_not_take_the_whole_recording)
{
	struct retention *retention = retention_create(0);
	for (char name[] = "a"; *name <= 'h'; ++*name)
		add_piece(retention, name, 1 << 20, 1);
	while (retention_free_disk(retention, scratch_fd, 0))
		continue;
	assert_true(!scratch_has("f") && scratch_has("g") && scratch_has("h"));
	assert_int_equal(retention_state(retention).deleted_events, 6);
	assert_int_equal(retention_state(retention).failures, 7);
	retention_destroy(retention);
}

TEST(deleting_a_directory_follows_no_link)
{
	struct retention *retention = retention_create(100);
	assert_int_equal(mkdirat(scratch_fd, "chunk", 0700), 0);
	assert_int_equal(mkdirat(scratch_fd, "other", 0700), 0);
	assert_int_equal(mknodat(scratch_fd, "other/file", S_IFREG | 0600, 0), 0);
	assert_int_equal(symlinkat("../other", scratch_fd, "chunk/link"), 0);
	retention_add(retention, scratch_fd, "chunk", 100, 1);
	assert_true(retention_make_room(retention, 1, true));
	assert_true(!scratch_has("chunk") && scratch_has("other/file"));
	retention_destroy(retention);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_oldest_pieces_go_first_and_only_as_needed),
		scratch_test(the_last_events_are_deleted_only_for_newer_events),
		scratch_test(without_a_limit_only_a_named_piece_is_deleted),
		scratch_test(a_disk_that_stays_full_does_not_take_the_whole_recording),
		scratch_test(deleting_a_directory_follows_no_link),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
