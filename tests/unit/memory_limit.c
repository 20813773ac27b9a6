/* Tests how the memory limit is read from either version of cgroups. */
#include "base/memory_limit.h"

#include <sys/stat.h>

#include "scratch.h"

static void put(const char *directory, const char *name, const char *value)
{
	mkdirat(scratch_fd, directory, 0700);
	scoped_free char *path = xasprintf("%s/%s", directory, name);
	scoped_fd int fd = openat(scratch_fd, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	assert_int_equal(file_write(fd, value, strlen(value), -1), 0);
}

TEST(the_lowest_limit_of_a_cgroup_and_its_ancestors_counts)
{
	put("a", "memory.max", "9000\n");
	put("a", "memory.high", "5000\n");
	put("a/b", "memory.max", "max\n");
	put("a/b", "memory.high", "7000\n");
	assert_int_equal(memory_limit_of_cgroups(scratch_path, "0::/a/b\n"), 5000);
	assert_int_equal(memory_limit_of_cgroups(scratch_path, "0::/\n"), UINT64_MAX);
}

TEST(a_container_under_version_1_finds_its_limit_at_the_top)
{
	put("memory", "memory.limit_in_bytes", "4096\n");
	const char *membership = "5:cpu,cpuacct:/\n4:memory:/docker/1f\n0::/\n";
	assert_int_equal(memory_limit_of_cgroups(scratch_path, membership), 4096);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(the_lowest_limit_of_a_cgroup_and_its_ancestors_counts),
		scratch_test(a_container_under_version_1_finds_its_limit_at_the_top),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
