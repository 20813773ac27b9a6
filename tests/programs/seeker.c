/*
 * Makes numbered system calls until SIGTERM. It prints how many it has made, at first and last.
 * With any argument, it does not pause between the calls.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FIRST = 100000 };

static volatile sig_atomic_t is_ending;

static void end(int number)
{
	is_ending = number;
}

int main(int argc, char **argv)
{
	(void)argv;
	signal(SIGTERM, end);
	long count = 0;
	while (!is_ending) {
		syscall(SYS_lseek, -1, FIRST + count++, 0);
		if (count == 1)
			dprintf(STDOUT_FILENO, "1\n");
		// So that the trace stays short.
		if (argc == 1)
			usleep(200);
	}
	printf("%ld\n", count);
	return 0;
}
