/* Attaches a program that does nothing to each of the hooks of system calls, until its input ends.
 */
#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
	const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV },
					 { .code = BPF_JMP | BPF_EXIT } };
	const char *const hooks[] = { "btf_trace_sys_enter", "btf_trace_sys_exit" };
	const struct btf *btf = btf__load_vmlinux_btf();
	for (int i = 0; i < 2; i++) {
		LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_RAW_TP,
			    .attach_btf_id = btf ? btf__find_by_name(btf, hooks[i]) : 0);
		int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual MIT/GPL", code, 2,
				       &options);
		if (fd < 0 || bpf_raw_tracepoint_open(NULL, fd) < 0) {
			perror(hooks[i]);
			return EXIT_FAILURE;
		}
	}
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
