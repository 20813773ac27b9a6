/* blocked COUNT: has that many threads blocked in a read of one pipe at once, and then wakes them.
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS_MAX = 5000 };

static int ends[2];
static atomic_int tids[THREADS_MAX];

static void *read_one(void *tid)
{
	char byte;
	atomic_store((atomic_int *)tid, gettid());
	return read(ends[0], &byte, 1) == 1 ? NULL : tid;
}

static int is_asleep(int tid)
{
	char path[64], stat[256] = "";
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", tid);
	int fd = open(path, O_RDONLY);
	int is_read = read(fd, stat, sizeof(stat) - 1) > 0;
	close(fd);
	return is_read && strstr(stat, ") S ");
}

int main(int argc, char **argv)
{
	static pthread_t threads[THREADS_MAX];
	static const char bytes[THREADS_MAX];
	int count = argc > 1 ? atoi(argv[1]) : 0;
	if (count < 0 || count > THREADS_MAX || pipe(ends) < 0)
		return 1;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 128 * 1024);
	for (int i = 0; i < count; i++)
		if (pthread_create(&threads[i], &attributes, read_one, &tids[i]) != 0)
			return 1;
	for (int i = 0; i < count; i++)
		while (!is_asleep(tids[i]))
			usleep(1000);
	if (write(ends[1], bytes, count) != count)
		return 1;
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
