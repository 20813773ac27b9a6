#include "bpf/loader.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/units.h"

/* Some helpers are only for programs whose licence is compatible with the GPL, as MIT's is. */
#define LICENCE "Dual MIT/GPL"
#define LOG_SIZE (16 * MIB - 1)

static const struct {
	enum bpf_prog_type type;
	enum bpf_attach_type attach;
	int result;
} kinds[] = {
	[PROGRAM_RAW_TRACEPOINT] = { BPF_PROG_TYPE_TRACING, BPF_TRACE_RAW_TP, 0 },
	// Returning 0 would hide the event from perf's other users.
	[PROGRAM_TRACEPOINT] = { BPF_PROG_TYPE_TRACEPOINT, 0, 1 },
	[PROGRAM_ITERATOR] = { BPF_PROG_TYPE_TRACING, BPF_TRACE_ITER, 0 },
	[PROGRAM_CALLED] = { BPF_PROG_TYPE_RAW_TRACEPOINT, 0, 0 },
	[PROGRAM_FUNCTION_EXIT] = { BPF_PROG_TYPE_TRACING, BPF_TRACE_FEXIT, 0 },
	[PROGRAM_SAMPLE] = { BPF_PROG_TYPE_PERF_EVENT, 0, 0 },
	[PROGRAM_PROBE] = { BPF_PROG_TYPE_KPROBE, 0, 0 },
	[PROGRAM_MULTI_KPROBE] = { BPF_PROG_TYPE_KPROBE, BPF_TRACE_KPROBE_MULTI, 0 },
	[PROGRAM_MULTI_UPROBE] = { BPF_PROG_TYPE_KPROBE, (enum bpf_attach_type)ATTACH_UPROBE_MULTI,
				   0 },
};

/* The kernel demands BTF for functions and task storage, but accepts almost any types. */
enum { TYPE_INT = 1, TYPE_BYTES, TYPE_PROTOTYPE, TYPE_FUNCTION };

static int load_types(size_t byte_count)
{
	struct btf *btf = btf__new_empty();
	if (!btf)
		return -1;
	btf__add_int(btf, "int", sizeof(int), BTF_INT_SIGNED);
	btf__add_array(btf, TYPE_INT, TYPE_INT, byte_count / sizeof(int));
	btf__add_func_proto(btf, TYPE_INT);
	btf__add_func(btf, "weft", BTF_FUNC_STATIC, TYPE_PROTOTYPE);
	uint32_t size;
	const void *data = btf__raw_data(btf, &size);
	int fd = data ? bpf_btf_load(data, size, NULL) : -1;
	int code = errno;
	btf__free(btf);
	errno = code;
	return fd;
}

/* Returns the last line of the verifier's log that is not a statistic. */
static const char *find_reason(char *log)
{
	const char *reason = "it gave no reason";
	for (char *rest = log; rest;) {
		const char *line = strsep(&rest, "\n");
		if (*line && !text_has_prefix(line, "processed ") &&
		    !text_has_prefix(line, "verification time") &&
		    !text_has_prefix(line, "stack depth"))
			reason = line;
	}
	return reason;
}

/* Makes an error from errno or, by loading the program again, from the verifier's log. */
static struct error *explain_load_failure(const struct machine_code *code, enum bpf_prog_type type,
					  struct bpf_prog_load_opts *options)
{
	if (errno == EMFILE || errno == ENFILE || errno == ENOMEM || errno == EPERM)
		return error_os(errno, "cannot load a program into the kernel");
	if (errno == E2BIG)
		return error_usage("the filters are too complex for the kernel to verify; shorten "
				   "them, or select fewer events");

	scoped_free char *log = xcalloc(LOG_SIZE, 1);
	options->log_buf = log;
	options->log_size = LOG_SIZE;
	options->log_level = 1;
	close_indirect(&(int){
		bpf_prog_load(type, "weft", LICENCE, code->instructions, code->count, options) });
	if (getenv("WEFT_DEBUG_VERIFIER"))
		fputs(log, stderr);
	return error_new("the kernel refused the eBPF program (%s); simplify the rule, and report "
			 "this as a bug",
			 find_reason(log));
}

struct error *program_image_make(struct generator *gen, enum program_kind kind, uint32_t target,
				 struct program_image *ret)
{
	*ret = (struct program_image){ .kind = kind,
				       .is_sleepable = gen->is_sleepable,
				       .target = target };
	return generator_finish(gen, kinds[kind].result, &ret->code);
}

struct error *program_image_load(const struct program_image *image, int *ret)
{
	const struct machine_code *code = &image->code;
	enum bpf_prog_type type = kinds[image->kind].type;
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = kinds[image->kind].attach,
		    .attach_btf_id = image->target, .attach_btf_obj_fd = image->target_btf_fd,
		    .prog_flags = image->is_sleepable ? BPF_F_SLEEPABLE : 0);
	scoped_free struct bpf_func_info *functions =
		xcalloc(code->function_count, sizeof(*functions));
	scoped_fd int types_fd = code->function_count > 1 ? load_types(sizeof(int)) : -1;
	if (types_fd >= 0) {
		for (size_t i = 0; i < code->function_count; i++)
			functions[i] = (struct bpf_func_info){ code->functions[i], TYPE_FUNCTION };
		options.prog_btf_fd = types_fd;
		options.func_info = functions;
		options.func_info_cnt = code->function_count;
		options.func_info_rec_size = sizeof(*functions);
	}
	*ret = code->function_count > 1 && types_fd < 0 ?
		       -1 :
		       bpf_prog_load(type, "weft", LICENCE, code->instructions, code->count,
				     &options);
	return *ret < 0 ? explain_load_failure(code, type, &options) : NULL;
}

struct error *program_load(struct generator *gen, enum program_kind kind, uint32_t target, int *ret)
{
	struct program_image image;
	struct error *err = program_image_make(gen, kind, target, &image);
	if (!err)
		err = program_image_load(&image, ret);
	machine_code_destroy(&image.code);
	return err;
}

int program_load_empty(enum program_kind kind)
{
	struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV },
				   { .code = BPF_JMP | BPF_EXIT } };
	int fd = -1;
	error_destroy(program_image_load(
		&(struct program_image){ .code = { code, COUNT_OF(code), NULL, 0 }, .kind = kind },
		&fd));
	return fd < 0 ? -1 : fd;
}

struct error *program_iterate(int program_fd, struct text *out)
{
	scoped_fd int link_fd = bpf_link_create(program_fd, 0, BPF_TRACE_ITER, NULL);
	scoped_fd int fd = link_fd < 0 ? -1 : bpf_iter_create(link_fd);
	for (ssize_t count = 1; fd >= 0 && (count >= 0 || errno == EAGAIN || errno == EINTR);) {
		if (!(count = read(fd, text_reserve(out, 64 * KIB), 64 * KIB)))
			return NULL;
		out->length += count > 0 ? count : 0;
	}
	return error_os(errno, "cannot list the kernel's tasks");
}

int program_call(int program_fd, const uint64_t *arguments, size_t count)
{
	LIBBPF_OPTS(bpf_test_run_opts, options, .ctx_in = arguments,
		    .ctx_size_in = count * sizeof(*arguments));
	return bpf_prog_test_run_opts(program_fd, &options) < 0 ? -1 : (int)options.retval;
}

uint64_t program_misses(int program_fd)
{
	struct bpf_prog_info info = { 0 };
	bpf_obj_get_info_by_fd(program_fd, &info, &(uint32_t){ sizeof(info) });
	return info.recursion_misses;
}

struct error *task_storage_create(size_t size, int *ret)
{
	scoped_fd int types_fd = load_types(size);
	LIBBPF_OPTS(bpf_map_create_opts, options, .btf_fd = types_fd, .btf_key_type_id = TYPE_INT,
		    .btf_value_type_id = TYPE_BYTES, .map_flags = BPF_F_NO_PREALLOC);
	*ret = types_fd < 0 ? -1 :
			      bpf_map_create(BPF_MAP_TYPE_TASK_STORAGE, "weft_calls", sizeof(int),
					     size, 0, &options);
	return *ret < 0 ?
		       error_os(errno, "cannot create the eBPF map for system calls in progress") :
		       NULL;
}

int helper_check(enum bpf_func_id helper)
{
	// The call has no arguments, so the verifier refuses a helper that exists with EACCES.
	const struct bpf_insn code[] = {
		{ .code = BPF_JMP | BPF_CALL, .imm = helper },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	scoped_fd int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, LICENCE, code,
					 COUNT_OF(code), NULL);
	return fd >= 0 || errno == EACCES ? 0 : errno;
}
