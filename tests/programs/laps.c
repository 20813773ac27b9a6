/* Laps a small ring with calls whose paths can be checked, and asks its parent for snapshots. */
#include <signal.h>
#include <sys/syscall.h>

#include "common.h"

int main(int argc, char **argv)
{
	check(argc == 2);
	// If the recorder crashes, the new parent is a stranger, which must get no signal.
	pid_t recorder = getppid();
	static char path[4096];
	for (long n = 1000, snapshots = number(argv[1]); snapshots; n++) {
		size_t length = 2000 + n % 1999;
		memset(path, (int)('a' + n % 26), length);
		path[length] = '\0';
		syscall(SYS_faccessat, n, path, 0);
		if (n % 10000 == 0) {
			check(getppid() == recorder && kill(recorder, SIGUSR2) == 0);
			snapshots--;
		}
	}
	return 0;
}
