#include "fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "runtime/shm/rundir_files.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	fuzz((const char *)data, size);
	return 0;
}

size_t fuzz_replace(char *data, size_t size, size_t room, struct cursor old, struct cursor new)
{
	scoped_text struct text whole = { 0 };
	text_add(&whole, data, old.at - data);
	text_add(&whole, new.at, cursor_left(&new));
	text_add(&whole, old.end, data + size - old.end);
	if (whole.length > room)
		return size;
	memcpy(data, text_string(&whole), whole.length);
	return whole.length;
}

void fuzz_fail(const char *file, int line, const char *condition)
{
	fprintf(stderr, "%s:%d: not true: %s\n", file, line, condition);
	abort();
}

bool succeeds(struct error *err)
{
	if (!err)
		return true;
	require(strlen(err->message) > 0);
	error_destroy(err);
	return false;
}

static bool is_used;

void fuzz_used(void)
{
	is_used = true;
}

bool fuzz_take_used(void)
{
	bool was_used = is_used;
	is_used = false;
	return was_used;
}

static struct cursor take_until(struct cursor *input, const char *mark)
{
	const char *start = input->at;
	const char *end = memmem(start, cursor_left(input), mark, strlen(mark));
	input->at = end ? end + strlen(mark) : input->end;
	return cursor_over(start, (end ? end : input->end) - start);
}

char *fuzz_line(struct cursor *input)
{
	if (!cursor_left(input))
		return NULL;
	struct cursor line = take_until(input, "\n");
	return xstrndup(line.at, cursor_left(&line));
}

struct cursor fuzz_part(struct cursor *input)
{
	return take_until(input, PART_END);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int kind,
			UNUSED struct FTW *walk)
{
	return remove(path);
}

void fuzz_remove(const char *name)
{
	scoped_free char *path = xasprintf("%s/%s", fuzz_directory(), name);
	nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static void remove_directory(void)
{
	fuzz_remove("");
}

const char *fuzz_directory(void)
{
	static char *directory;
	if (!directory) {
		const char *parent = getenv("TMPDIR");
		directory = xasprintf("%s/weft-fuzz-XXXXXX", parent ? parent : "/tmp");
		require(mkdtemp(directory));
		atexit(remove_directory);
		setenv(RUNDIR_VARIABLE, directory, true);
	}
	return directory;
}

const char *fuzz_file(const char *name, struct cursor contents)
{
	static char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/%s", fuzz_directory(), name);
	if (strchr(name, '/'))
		path_make_parents(path);
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	require(fd >= 0 && file_write(fd, contents.at, cursor_left(&contents), 0) == 0);
	return path;
}

#define EVERY_SHAPE                                                                   \
	".u8.a.i16.b.u32.c.i64.d.u64.id.f32.e.f64.f.bool.g.ptr.p.enum.state.string.s" \
	".text.t.bytes.raw.array_i16.list.array_f32.reals"

static const struct {
	const char *declaration;
	enum phase phase;
	const char *name;
	const char *selectors;
} examples[] = {
	{ "event.13.shop.order" EVERY_SHAPE, PHASE_INSTANT, NULL, NULL },
	{ "span.4.shop.pay.string.id.i32.a", PHASE_ENTRY, NULL, NULL },
	{ "span.4.shop.pay.string.id.i32.a", PHASE_COMPLETE, NULL, NULL },
	{ "event.13.k.k.i32.prev_pid", PHASE_INSTANT, "sched_switch",
	  "kernel:sched_switch\nkernel:sched:sched_switch\n" },
	{ "event.13.k.k.i32.fd", PHASE_ENTRY, "syscall_entry_read", "syscall:read\n" },
	{ "event.13.k.k.u64.arg1", PHASE_INSTANT, "libc:malloc", "uprobe:/lib/libc.so.6:malloc\n" },
};

const struct event_type *const *fuzz_types(size_t *count)
{
	static struct event_type types[COUNT_OF(examples)];
	static const struct event_type *list[COUNT_OF(examples)];
	for (size_t i = 0; i < COUNT_OF(examples) && !list[i]; i++) {
		struct declaration declaration;
		require(declaration_parse(examples[i].declaration, &declaration));
		struct event_type *type = &types[i];
		event_type_init(type, &declaration, examples[i].phase);
		if (examples[i].name) {
			free(type->name);
			type->name = xstrdup(examples[i].name);
			type->selectors = xstrdup(examples[i].selectors);
		}
		for (struct field *field = type->fields; field < type->fields + type->field_count;
		     field++)
			if (field->type.style == STYLE_ENUM)
				*array_push(field->labels, field->label_count) =
					(struct enum_label){ xstrdup("OPEN"), -1, 7 };
		list[i] = type;
	}
	*count = COUNT_OF(examples);
	return list;
}

/* The real ones might ask a directory server about a name that the input has made up. */
struct passwd *getpwnam(const char *name)
{
	static struct passwd root;
	return strcmp(name, "root") == 0 ? &root : NULL;
}

struct group *getgrnam(const char *name)
{
	static struct group root;
	return strcmp(name, "root") == 0 ? &root : NULL;
}

/* No writer can claim this namespace, so an id in the input never leads to a real process. */
uint32_t __wrap_proc_namespace(uint32_t pid, const char *kind);
uint32_t __wrap_proc_namespace(UNUSED uint32_t pid, UNUSED const char *kind)
{
	return 1;
}
