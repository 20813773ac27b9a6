#include "kernel/attach/tracefs.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"

#define TRACEFS_PATH "/sys/kernel/tracing"

int tracefs_mount(bool is_writable)
{
	scoped_fd int context = fsopen("tracefs", FSOPEN_CLOEXEC);
	if (context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return -errno;
	int fd = fsmount(context, FSMOUNT_CLOEXEC, is_writable ? 0 : MOUNT_ATTR_RDONLY);
	return fd < 0 ? -errno : fd;
}

struct error *tracefs_open(int *ret)
{
	struct statfs system;
	scoped_fd int mounted = open(TRACEFS_PATH, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (mounted >= 0 && fstatfs(mounted, &system) == 0 && system.f_type == TRACEFS_MAGIC) {
		*ret = take_fd(&mounted);
		return NULL;
	}

	int fd = tracefs_mount(false);
	if (fd >= 0) {
		*ret = fd;
		return NULL;
	}
	const char *remedy = -fd == ENODEV ? "use a kernel built with CONFIG_FTRACE" :
					     "mount it at " TRACEFS_PATH
					     " where this user can read it, or run weft as root";
	return error_advise(error_os(-fd, "cannot open tracefs"), "%s", remedy);
}

static char *trimmed(const char *start, const char *end)
{
	start += strspn(start, " ");
	while (end > start && end[-1] == ' ')
		end--;
	return xstrndup(start, end > start ? end - start : 0);
}

/* Kernels that clang built spell __user as __attribute__((btf_type_tag("user"))). */
static void remove_attributes(char *text)
{
	for (char *start; (start = strstr(text, "__attribute__("));) {
		const char *end = strchr(start, '(') + 1;
		for (size_t depth = 1; depth && *end; end++)
			depth += (*end == '(') - (*end == ')');
		end += strspn(end, " ");
		memmove(start, end, strlen(end) + 1);
	}
}

/* Parses a declaration such as "unsigned long args[6]" or "__data_loc char[] name". */
static bool parse_declaration(char *text, struct format_field *field)
{
	remove_attributes(text);
	bool is_relative = text_has_prefix(text, "__rel_loc ");
	if (is_relative || text_has_prefix(text, "__data_loc ")) {
		field->kind = is_relative ? FORMAT_REL_LOC : FORMAT_DATA_LOC;
		text = strchr(text, ' ');
	}
	char *end = strchr(text, '\0'), *bracket = strchr(text, '[');
	if (!field->kind && bracket) {
		char *after;
		field->kind = FORMAT_ARRAY;
		field->count = strtoul(bracket + 1, &after, 10);
		field->count = strcmp(after, "]") == 0 ? field->count : 0;
		end = end[-1] == ']' ? bracket : end;
	}
	char *name = end;
	while (name > text && (isalnum((unsigned char)name[-1]) || name[-1] == '_'))
		name--;
	field->name = xstrndup(name, end - name);
	field->type = trimmed(text, bracket && bracket < name ? bracket : name);
	return name < end;
}

static uint32_t number_after(const char *line, const char *key)
{
	const char *at = strstr(line, key);
	return at ? strtoul(at + strlen(key), NULL, 10) : 0;
}

/*
 * The fields that all events have come first. They usually fill 8 bytes, but real-time kernels and
 * RHEL 9 have one more.
 */
static bool is_common(const struct tracepoint_format *format, const char *declaration,
		      uint32_t offset)
{
	return offset < 8 || (!format->field_count && strstr(declaration, " common_"));
}

struct error *format_parse(char *text, struct tracepoint_format *ret)
{
	*ret = (struct tracepoint_format){ 0 };
	for (char *line; (line = strsep(&text, "\n")) && !text_has_prefix(line, "print fmt:");) {
		if (text_has_prefix(line, "ID: "))
			ret->id = number_after(line, "ID: ");
		if (!text_has_prefix(line, "\tfield:"))
			continue;
		char *declaration = strsep(&line, ";") + strlen("\tfield:");
		if (!line || !strstr(line, "size:"))
			return error_new("its format in tracefs has a field without a size");
		if (is_common(ret, declaration, number_after(line, "offset:")))
			continue;
		struct format_field *field = array_push(ret->fields, ret->field_count);
		field->offset = number_after(line, "offset:");
		field->size = number_after(line, "size:");
		field->is_signed = number_after(line, "signed:");
		if (!parse_declaration(declaration, field))
			return error_new("its format in tracefs has a field without a name");
		if (field->kind >= FORMAT_DATA_LOC && field->size != sizeof(uint32_t))
			return error_new(
				"its format in tracefs has a location that is not of 32 bits");
	}
	return ret->id ? NULL : error_new("its format in tracefs has no id");
}

struct error *format_read(int tracefs_fd, const char *system, const char *name,
			  struct tracepoint_format *ret)
{
	*ret = (struct tracepoint_format){ 0 };
	scoped_free char *path = xasprintf("events/%s/%s/format", system, name);
	scoped_text struct text text = { 0 };
	int code = file_read(tracefs_fd, path, MIB, &text);
	return code ? error_os(code, "cannot read its format in tracefs") :
		      format_parse((char *)text_string(&text), ret);
}

void format_destroy(struct tracepoint_format *format)
{
	for (size_t i = 0; i < format->field_count; i++) {
		free(format->fields[i].name);
		free(format->fields[i].type);
	}
	free(format->fields);
}

bool format_describe_type(const struct kernel_types *types, const char *type, struct field *field)
{
	if (strchr(type, '*')) {
		bool is_string = strcmp(type, "const char *") == 0 || strcmp(type, "char *") == 0;
		field->type = is_string ? (struct field_type)TYPE_STRING :
					  (struct field_type)TYPE_POINTER;
		return true;
	}

	field->type = (struct field_type)TYPE_I32;
	scoped_free char *copy = xstrdup(type);
	int kind = BTF_KIND_TYPEDEF;
	for (char *rest = copy; rest;) {
		const char *word = strsep(&rest, " ");
		if (strcmp(word, "enum") == 0) {
			kind = BTF_KIND_ENUM;
		} else if (strcmp(word, "unsigned") == 0) {
			field->type.is_signed = false;
		} else if (strcmp(word, "char") == 0 || strcmp(word, "short") == 0 ||
			   strcmp(word, "long") == 0) {
			field->type.size = *word == 'c' ? 1 : *word == 's' ? 2 : 8;
		} else if (strcmp(word, "const") != 0 && strcmp(word, "signed") != 0 &&
			   strcmp(word, "int") != 0) {
			uint32_t id = kernel_types_find(types, kind, word);
			return id && kernel_types_describe(types, id, field) &&
			       field->type.shape == SHAPE_NUMBER;
		}
	}
	return true;
}
