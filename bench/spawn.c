/* Usage: spawn ROUNDS PROGRAM... Runs the programs in turn, and prints each run's nanoseconds. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (long round = argc > 2 ? strtol(argv[1], NULL, 10) : 0; round > 0; round--) {
		for (int i = 2; i < argc; i++) {
			struct timespec start, end;
			pid_t pid;
			int status;
			clock_gettime(CLOCK_MONOTONIC, &start);
			if (posix_spawn(&pid, argv[i], NULL, NULL, (char *[]){ argv[i], NULL },
					environ) ||
			    waitpid(pid, &status, 0) < 0 || status)
				return 1;
			clock_gettime(CLOCK_MONOTONIC, &end);
			printf("%ld%c",
			       (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec -
				       start.tv_nsec,
			       i + 1 < argc ? ' ' : '\n');
		}
	}
	return 0;
}
