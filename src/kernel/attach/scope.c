#include "kernel/attach/scope.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/attach/task_fetch.h"
#include "runtime/shm/proc.h"

enum { CGROUP_DEPTH_MAX = 32 };

/* What the iterator writes for each thread that weft can see. */
struct listed_task {
	uint32_t tid; /* this id and the next two are in the initial namespace */
	uint32_t pid;
	uint32_t parent;
	uint32_t local_pid; /* the process id in weft's namespace */
	uint64_t own_level; /* the depth of weft's namespace */
};

void emit_iterated_task(struct generator *gen)
{
	emit_argument(gen, TASK, 1);
	asm_if(&gen->code, TASK, BPF_JEQ, 0, gen->done);
}

void emit_iterator_output(struct generator *gen)
{
	emit_argument(gen, R1, 0);
	asm_load(&gen->code, 8, R1, R1, 0);
	asm_call(&gen->code, BPF_FUNC_seq_write);
}

struct error *iterator_load(const struct running_kernel *kernel, struct generator *gen, int *ret)
{
	return program_load(gen, PROGRAM_ITERATOR,
			    kernel_types_find(&kernel->types, BTF_KIND_FUNC, "bpf_iter_task"), ret);
}

/* Emits the iterator that writes a struct listed_task for each thread. */
static void emit_task_list(struct generator *gen)
{
#define LISTED(member)                                              \
	(FRAME_FILTER_REGISTERS - (int)sizeof(struct listed_task) + \
	 (int)offsetof(struct listed_task, member))
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	emit_iterated_task(gen);
	asm_load(code, 4, R0, TASK, offsets->task_pid);
	asm_store(code, 4, FRAME, LISTED(tid), R0);
	asm_load(code, 4, R0, TASK, offsets->task_tgid);
	asm_store(code, 4, FRAME, LISTED(pid), R0);
	asm_load(code, 8, R0, TASK, offsets->task_parent);
	emit_load_member(gen, task_tgid, 4);
	asm_store(code, 4, FRAME, LISTED(parent), R0);

	asm_call(code, BPF_FUNC_get_current_task_btf);
	emit_load_member(gen, task_thread_pid, 8);
	emit_load_member(gen, pid_level, 4);
	frame_store(code, LISTED(own_level), R0);
	asm_move(code, R1, R0);
	asm_load(code, 8, R0, TASK, offsets->task_leader);
	emit_upid_at(gen);
	emit_upid_number(gen);
	asm_store(code, 4, FRAME, LISTED(local_pid), R0);
	asm_address(code, R2, FRAME, LISTED(tid));
	asm_move(code, R3, sizeof(struct listed_task));
	emit_iterator_output(gen);
}

struct task_list {
	struct text bytes;
	const struct listed_task *first, *end;
};

static void task_list_destroy(struct task_list *task_list)
{
	text_destroy(&task_list->bytes);
}

static struct error *task_list_take(const struct kernel_scope *scope, struct task_list *task_list)
{
	*task_list = (struct task_list){ 0 };
	struct error *err = program_iterate(scope->task_list_fd, &task_list->bytes);
	task_list->first = (const void *)text_string(&task_list->bytes);
	task_list->end = task_list->first + task_list->bytes.length / sizeof(*task_list->first);
	return err;
}

/* For a line of a cgroup v1 hierarchy, returns the index of its first controller, or -1. */
static int find_controller(const struct running_kernel *kernel, const char *line)
{
	const char *list = strchr(line, ':') + 1;
	int length = (int)strcspn(list, ",:");
	scoped_free char *name = text_has_prefix(list, "blkio") ?
					 xstrdup("io_cgrp_id") :
					 xasprintf("%.*s_cgrp_id", length, list);
	scoped(field_destroy) struct field ids = { 0 };
	kernel_types_describe(&kernel->types,
			      kernel_types_find(&kernel->types, BTF_KIND_ENUM, "cgroup_subsys_id"),
			      &ids);
	for (size_t i = 0; i < ids.label_count; i++)
		if (strcmp(ids.labels[i].name, name) == 0)
			return (int)ids.labels[i].low;
	return -1;
}

static struct error *locate_cgroup(struct kernel_scope *scope, const struct running_kernel *kernel)
{
	struct stat info;
	if (stat(scope->request.cgroup_path, &info) < 0)
		return error_os(errno, "cannot find '%s'", scope->request.cgroup_path);
	scope->cgroup_id = info.st_ino;

	bool is_unified = text_has_prefix(scope->request.cgroup_line, "0::");
	int controller = is_unified ? 0 : find_controller(kernel, scope->request.cgroup_line);
	if (controller < 0)
		return error_usage("the kernel cannot be traced by a cgroup whose hierarchy has no "
				   "controller; give one of the unified hierarchy");
	struct fetch *fetch = &scope->cgroup;
	uint32_t state = kernel_types_find(&kernel->types, BTF_KIND_STRUCT, "cgroup_subsys_state");
	int32_t parent = kernel_types_offset(&kernel->types, "cgroup_subsys_state.parent");
	if (!kernel_add_derefs(kernel, kernel->task_type,
			       is_unified ? "cgroups->dfl_cgrp->self" : "cgroups->subsys", fetch,
			       NULL) ||
	    !kernel_add_derefs(kernel, state, "cgroup->kn->id", &scope->cgroup_id_of_state, NULL) ||
	    parent < 0)
		return error_new("weft does not know the layout of this kernel's cgroups; use -p");
	scope->parent_state = (struct deref){ parent, 8, ACCESS_DIRECT };
	if (!is_unified) {
		fetch->derefs[fetch->deref_count++] =
			(struct deref){ fetch->addend + 8 * controller, 8, ACCESS_DIRECT };
		fetch->addend = 0;
	}
	return NULL;
}

struct error *scope_init(struct kernel_scope *scope, const struct running_kernel *kernel,
			 const struct program_config *config, const struct scope_request *request)
{
	*scope = (struct kernel_scope){ .config = config, .request = *request, .task_list_fd = -1 };
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, config);
	emit_task_list(&gen);
	struct error *err = iterator_load(kernel, &gen, &scope->task_list_fd);
	if (!err && request->cgroup_path)
		err = locate_cgroup(scope, kernel);
	if (err || !request->is_everyone)
		return err;

	scoped(task_list_destroy) struct task_list task_list;
	err = task_list_take(scope, &task_list);
	scope->own_level = task_list.first < task_list.end ? task_list.first->own_level : 0;
	// In the initial namespace every task is in scope, even the idle tasks with their id 0.
	if (!scope->own_level)
		memset((void *)config->memory->globals->scope, 0xff, TASK_ID_LIMIT / 8);
	return err;
}

void scope_destroy(struct kernel_scope *scope)
{
	close_indirect(&scope->task_list_fd);
}

/* Takes a thread id in R0. Puts the address of its word in R1, and its bit's mask in R2. */
static void emit_locate_bit(struct generator *gen)
{
	struct assembly *code = &gen->code;
	asm_move(code, R3, R0);
	asm_op(code, BPF_AND, R3, 63);
	asm_move(code, R2, 1);
	asm_op(code, BPF_LSH, R2, R3);
	asm_op(code, BPF_RSH, R0, 3);
	asm_op(code, BPF_AND, R0, TASK_ID_LIMIT / 8 - 8);
	asm_map_value(code, R1, gen->config->memory->globals_fd, offsetof(struct globals, scope));
	asm_op(code, BPF_ADD, R1, R0);
}

static void emit_bit_test(struct generator *gen, label is_set)
{
	emit_locate_bit(gen);
	asm_load(&gen->code, 8, R1, R1, 0);
	asm_if(&gen->code, R1, BPF_JSET, R2, is_set);
}

void scope_emit_inheritance(const struct kernel_scope *scope, struct generator *gen)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	label inherits = asm_label(code), inside = asm_label(code), outside = asm_label(code);
	emit_argument(gen, TASK, 0);
	if (scope->request.is_everyone) {
		// A new process is in scope if it is in weft's namespace, whatever its creator is:
		// it may enter from outside, or be a child of weft itself.
		asm_load(code, 4, R0, TASK, offsets->task_pid);
		asm_load(code, 4, R1, TASK, offsets->task_tgid);
		asm_if(code, R0, BPF_JNE, R1, inherits);
		asm_move(code, R0, TASK);
		asm_move(code, R1, scope->own_level);
		emit_upid_at(gen);
		emit_upid_namespace(gen);
		asm_if(code, R0, BPF_JEQ,
		       scope->own_level ? proc_namespace(0, "pid") : INITIAL_PID_NS, inside);
		asm_goto(code, outside);
	}
	asm_place(code, inherits);
	asm_call(code, BPF_FUNC_get_current_task_btf);
	emit_load_member(gen, task_pid, 4);
	emit_bit_test(gen, inside);

	asm_place(code, outside);
	asm_load(code, 4, R0, TASK, offsets->task_pid);
	emit_locate_bit(gen);
	asm_op(code, BPF_XOR, R2, -1);
	asm_atomic(code, BPF_AND, R1, 0, R2);
	asm_goto(code, gen->done);
	asm_place(code, inside);
	asm_load(code, 4, R0, TASK, offsets->task_pid);
	emit_locate_bit(gen);
	asm_atomic(code, BPF_OR, R1, 0, R2);
}

static struct scope_bit thread_bit_of(const struct kernel_scope *scope, uint32_t id)
{
	return (struct scope_bit){ &scope->config->memory->globals->scope[id % TASK_ID_LIMIT / 64],
				   UINT64_C(1) << id % 64 };
}

/* Sets the bits of the listed threads that belong in scope. Returns whether any was clear. */
static bool seed_from(const struct kernel_scope *scope, const struct task_list *task_list)
{
	const struct scope_request *request = &scope->request;
	struct map processes = { 0 };
	bool changed = false;
	for (size_t before = SIZE_MAX; before != processes.count;) {
		before = processes.count;
		for (const struct listed_task *task = task_list->first; task < task_list->end;
		     task++) {
			struct scope_bit thread_bit = thread_bit_of(scope, task->tid);
			if (task->local_pid == (uint32_t)getpid()) {
				atomic_fetch_and(thread_bit.word, ~thread_bit.bit);
			} else if (request->is_everyone || *thread_bit.word & thread_bit.bit ||
				   map_get(&processes, task->parent) ||
				   number_list_has(request->pids, task->local_pid)) {
				changed |= !(atomic_fetch_or(thread_bit.word, thread_bit.bit) &
					     thread_bit.bit);
				map_put(&processes, task->pid, &processes);
			}
		}
	}
	map_destroy(&processes, NULL);
	return changed;
}

struct error *scope_seed(struct kernel_scope *scope)
{
	// A thread does not pass its bit on until the bit is set, so this repeats until nothing
	// changes.
	for (bool changed = scope->request.is_everyone || scope->request.pids->count; changed;) {
		scoped(task_list_destroy) struct task_list task_list;
		struct error *err = task_list_take(scope, &task_list);
		if (err)
			return err;
		changed = seed_from(scope, &task_list);
	}
	return NULL;
}

struct error *scope_list(const struct kernel_scope *scope, struct map *threads,
			 struct map *processes)
{
	scoped(task_list_destroy) struct task_list task_list;
	struct error *err = task_list_take(scope, &task_list);
	for (const struct listed_task *task = task_list.first; task < task_list.end; task++) {
		struct scope_bit thread_bit = thread_bit_of(scope, task->tid);
		map_put(threads, task->tid, threads);
		if (*thread_bit.word & thread_bit.bit && task->local_pid)
			map_put(processes, task->local_pid, processes);
	}
	return err;
}

struct error *scope_find_bit(const struct kernel_scope *scope, pid_t pid, struct scope_bit *ret)
{
	scoped(task_list_destroy) struct task_list task_list;
	struct error *err = task_list_take(scope, &task_list);
	for (const struct listed_task *task = task_list.first; !err && task < task_list.end;
	     task++) {
		if (task->local_pid == (uint32_t)pid) {
			*ret = thread_bit_of(scope, task->tid);
			return NULL;
		}
	}
	return err ? err : error_new("the kernel does not list the command's process");
}

void scope_announce_command(const struct kernel_scope *scope, struct scope_bit thread_bit)
{
	struct globals *globals = scope->config->memory->globals;
	globals->command =
		64 * (thread_bit.word - globals->scope) + __builtin_ctzll(thread_bit.bit);
}

void scope_forget_command(const struct kernel_scope *scope)
{
	struct globals *globals = scope->config->memory->globals;
	uint32_t id = globals->command;
	struct scope_bit thread_bit = thread_bit_of(scope, id);
	if (id && *thread_bit.word & thread_bit.bit)
		globals->command = 0;
}

void scope_emit_command_test(struct generator *gen, label is_command)
{
	struct assembly *code = &gen->code;
	label none = asm_label(code);
	asm_map_value(code, R1, gen->config->memory->globals_fd, offsetof(struct globals, command));
	asm_load(code, 8, R1, R1, 0);
	asm_if(code, R1, BPF_JEQ, 0, none);
	emit_load_member(gen, task_pid, 4);
	asm_if(code, R0, BPF_JEQ, R1, is_command);
	asm_place(code, none);
}

static void emit_cgroup_test(const struct kernel_scope *scope, struct generator *gen, label inside)
{
	struct assembly *code = &gen->code;
	label next = asm_label(code), outside = asm_label(code);
	const struct fetch *id = &scope->cgroup_id_of_state;
	for (unsigned i = 0; i < scope->cgroup.deref_count; i++)
		emit_deref(gen, scope->cgroup.derefs[i], 0);
	asm_address(code, R0, R0, scope->cgroup.addend);
	asm_move(code, R3, CGROUP_DEPTH_MAX);

	asm_place(code, next);
	asm_if(code, R0, BPF_JEQ, 0, outside);
	asm_move(code, R2, R0);
	for (unsigned i = 0; i < id->deref_count; i++)
		emit_deref(gen, id->derefs[i], 0);
	asm_if(code, R0, BPF_JEQ, scope->cgroup_id, inside);
	asm_move(code, R0, R2);
	emit_deref(gen, scope->parent_state, 0);
	asm_op(code, BPF_SUB, R3, 1);
	asm_if(code, R3, BPF_JNE, 0, next);
	asm_place(code, outside);
}

void scope_emit_task_test(const struct kernel_scope *scope, struct generator *gen, label inside)
{
	struct assembly *code = &gen->code;
	label has_bit = scope->cgroup_id ? asm_label(code) : inside, outside = asm_label(code);
	asm_move(code, R4, R0);
	emit_load_member(gen, task_pid, 4);
	emit_bit_test(gen, has_bit);
	if (scope->cgroup_id) {
		asm_goto(code, outside);
		asm_place(code, has_bit);
		asm_move(code, R0, R4);
		emit_cgroup_test(scope, gen, inside);
		asm_place(code, outside);
	}
}

void scope_emit_id_test(const struct kernel_scope *scope, struct generator *gen, label inside)
{
	if (!scope->cgroup_id) {
		emit_bit_test(gen, inside);
		return;
	}
	asm_call(&gen->code, BPF_FUNC_get_current_task_btf);
	scope_emit_task_test(scope, gen, inside);
}

void scope_emit_current_test(const struct kernel_scope *scope, struct generator *gen)
{
	label inside = asm_label(&gen->code);
	emit_current_task(gen);
	scope_emit_task_test(scope, gen, inside);
	asm_goto(&gen->code, gen->done);
	asm_place(&gen->code, inside);
}

void scope_emit_prologue(const struct kernel_scope *scope, struct generator *gen)
{
	scope_emit_current_test(scope, gen);
	emit_enter_cpu(gen);
}
