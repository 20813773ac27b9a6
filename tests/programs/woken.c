/*
 * Blocks several times, and is woken each time in the way that the first argument names. Only
 * meanwhile is its thread named "woken", so a filter can choose exactly those wake-ups.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common.h"

enum { ROUNDS = 10, BLOCK_SIZE = 4096 };

static void ignore(int signal)
{
	(void)signal;
}

static void await_alarms(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	prctl(PR_SET_NAME, "woken");
	ualarm(10000, 10000);
	for (int i = 0; i < ROUNDS; i++)
		pause();
	ualarm(0, 0);
}

/* A child writes a byte for each read, and stays until this process has ended. */
static void await_bytes(int read_fd, int write_fd)
{
	if (fork() == 0) {
		prctl(PR_SET_NAME, "sender");
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (int i = 0; i < ROUNDS; i++) {
			usleep(10000);
			check(write(write_fd, "", 1) == 1);
		}
		pause();
	}
	char byte;
	prctl(PR_SET_NAME, "woken");
	for (int i = 0; i < ROUNDS; i++)
		check(read(read_fd, &byte, 1) == 1);
}

static void await_pipe(void)
{
	int ends[2];
	check(pipe(ends) == 0);
	await_bytes(ends[0], ends[1]);
}

static void await_datagrams(void)
{
	struct sockaddr_in address = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int server = socket(AF_INET, SOCK_DGRAM, 0), client = socket(AF_INET, SOCK_DGRAM, 0);
	socklen_t size = sizeof(address);
	check(bind(server, (void *)&address, size) == 0);
	check(getsockname(server, (void *)&address, &size) == 0);
	check(connect(client, (void *)&address, size) == 0);
	await_bytes(server, client);
}

static void await_reads(const char *path)
{
	int fd = open(path, O_RDONLY | O_DIRECT);
	void *block = aligned_alloc(BLOCK_SIZE, BLOCK_SIZE);
	check(fd >= 0 && block);
	prctl(PR_SET_NAME, "woken");
	for (int i = 0; i < ROUNDS; i++)
		check(pread(fd, block, BLOCK_SIZE, 0) == BLOCK_SIZE);
}

int main(int argc, char **argv)
{
	check(argc > 1);
	if (is(argv[1], "timer"))
		await_alarms();
	else if (is(argv[1], "task"))
		await_pipe();
	else if (is(argv[1], "network"))
		await_datagrams();
	else
		await_reads(argv[2]);
	prctl(PR_SET_NAME, "done");
	return 0;
}
