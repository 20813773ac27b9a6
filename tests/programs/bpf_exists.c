/* Prints those of its arguments that are the ids of loaded eBPF programs, or else all the ids. */
#include <linux/bpf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	static union bpf_attr request;
	while (argc == 1 && syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &request, sizeof(request)) == 0)
		printf("%u\n", request.start_id = request.next_id);
	for (int i = 1; i < argc; i++) {
		request.prog_id = strtoul(argv[i], NULL, 10);
		if (syscall(SYS_bpf, BPF_PROG_GET_FD_BY_ID, &request, sizeof(request)) >= 0)
			puts(argv[i]);
	}
	return 0;
}
