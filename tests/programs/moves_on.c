/* Emits the largest event, changes its own cpuset, and emits again. Takes the file and the CPUs. */
#include <fcntl.h>

#include "common.h"

WEFT_EVENT(test, note, WEFT_STRING(text));

int main(int argc, char **argv)
{
	static char large[65537], small[101];
	memset(large, 'x', sizeof(large) - 1);
	memset(small, 'y', sizeof(small) - 1);
	weft_trace(test, note, large);

	check(argc == 3);
	int fd = open(argv[1], O_WRONLY);
	check(write(fd, argv[2], strlen(argv[2])) > 0);
	weft_trace(test, note, large);
	// These go round a small ring, with time for the recorder to follow.
	for (int i = 0; i < 2000; i++) {
		weft_trace(test, note, small);
		if (i % 200 == 0)
			usleep(100000);
	}
	return 0;
}
