#include "binary/event_notes.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "binary/elf_file.h"
#include "binary/mapped_files.h"
#include "runtime/event/defined_listing.h"

#define NOTE_OWNER "weft"
enum { NOTE_DECLARATION = 1 };

struct texts {
	const char **items;
	size_t count;
};

void declared_events_destroy(struct declared_events *list)
{
	for (size_t i = 0; i < list->count; i++) {
		event_type_destroy(&list->items[i]->type);
		free(list->items[i]->declaration);
		free(list->items[i]->object);
		free(list->items[i]);
	}
	free(list->items);
}

static int compare_declared(const void *a, const void *b)
{
	const struct declared_event *x = *(struct declared_event *const *)a,
				    *y = *(struct declared_event *const *)b;
	int order = strcmp(x->type.name, y->type.name);
	order = order ? order : strcmp(x->object, y->object);
	return order ? order : strcmp(x->declaration, y->declaration);
}

void declared_events_sort(struct declared_events *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(struct declared_event *), compare_declared);
}

static void add_declaration(struct declared_events *list, const char *text, const char *object)
{
	struct declaration declaration;
	if (!declaration_parse(text, &declaration) || declaration.is_refused)
		return;
	enum phase last = declaration.is_span ? PHASE_EXIT : PHASE_INSTANT;
	for (enum phase phase = declaration.is_span ? PHASE_ENTRY : PHASE_INSTANT; phase <= last;
	     phase++) {
		struct declared_event *declared = xcalloc(1, sizeof(*declared));
		event_type_init(&declared->type, &declaration, phase);
		declared->declaration = xstrdup(text);
		declared->object = xstrdup(object);
		*array_push(list->items, list->count) = declared;
	}
}

static void collect_notes(Elf_Data *data, struct texts *texts)
{
	GElf_Nhdr note;
	size_t name_at, text_at;
	for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name_at, &text_at));) {
		const char *bytes = data->d_buf;
		if (note.n_type == NOTE_DECLARATION && note.n_namesz == sizeof(NOTE_OWNER) &&
		    memcmp(bytes + name_at, NOTE_OWNER, sizeof(NOTE_OWNER)) == 0 &&
		    memchr(bytes + text_at, '\0', note.n_descsz))
			*array_push(texts->items, texts->count) = bytes + text_at;
	}
}

/*
 * Collects the notes from the segments, which survive stripping, or from the sections of an
 * unlinked object file. Returns false if the file is truncated, or if its notes add up to more than
 * `room`, the file's size: libelf would keep a copy of each of many overlapping ones.
 */
static bool collect(Elf *elf, uint64_t room, struct texts *texts)
{
	size_t segments = 0;
	if (elf_getphdrnum(elf, &segments) < 0)
		return false;
	for (size_t i = 0; i < segments; i++) {
		GElf_Phdr segment;
		if (!gelf_getphdr(elf, (int)i, &segment))
			return false;
		if (segment.p_type != PT_NOTE || segment.p_align > 4 || !segment.p_filesz)
			continue;
		if (__builtin_sub_overflow(room, segment.p_filesz, &room))
			return false;
		Elf_Data *data = elf_getdata_rawchunk(elf, (int64_t)segment.p_offset,
						      segment.p_filesz, ELF_T_NHDR);
		if (!data)
			return false;
		collect_notes(data, texts);
	}
	for (Elf_Scn *section = NULL; !segments && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_NOTE)
			continue;
		if (__builtin_sub_overflow(room, header.sh_size, &room))
			return false;
		collect_notes(elf_getdata(section, NULL), texts);
	}
	return true;
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static struct error *read_object(struct declared_events *list, int handle, const char *object)
{
	scoped_fd int fd = -1;
	Elf *elf;
	struct error *err = elf_open(handle, object, &fd, &elf);
	if (err)
		return err;
	struct texts texts = { 0 };
	struct stat info;
	if (fstat(fd, &info) < 0 || !collect(elf, info.st_size, &texts))
		err = error_new("'%s' is damaged or cut short", object);

	// Every source file that includes a declaration leaves a note.
	if (texts.count)
		qsort(texts.items, texts.count, sizeof(*texts.items), compare_texts);
	for (size_t i = 0; i < texts.count; i++)
		if (!i || strcmp(texts.items[i], texts.items[i - 1]) != 0)
			add_declaration(list, texts.items[i], object);
	free(texts.items);
	elf_end(elf);
	return err;
}

struct error *declared_events_read_file(struct declared_events *list, const char *path)
{
	return read_object(list, open(path, O_PATH | O_CLOEXEC), path);
}

/*
 * Reads one list of the events defined at run time; runtime/event/defined_listing.h has its layout.
 */
static struct error *read_listing(struct declared_events *list, uint32_t pid, uint64_t address)
{
	scoped_free char *path = xasprintf("/proc/%u/mem", pid),
			 *text = xcalloc(LISTING_SIZE + 1, 1);
	scoped_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || pread(fd, text, LISTING_SIZE, (off_t)address) < 0)
		return error_advise(
			error_os(errno, "cannot read the events that process %u has defined", pid),
			"run weft as root");
	for (const char *at = text + sizeof(size_t); at < text + LISTING_SIZE; at += strlen(at) + 1)
		if (*at == LISTING_SHOWN)
			add_declaration(list, at + 1, "(defined at run time)");
	return NULL;
}

static struct error *read_listings(struct declared_events *list, uint32_t pid)
{
	scoped_free char *path = xasprintf("/proc/%u/maps", pid);
	scoped_text struct text maps = { 0 };
	struct error *err = NULL;
	for (char *rest = file_read(AT_FDCWD, path, 256 * MIB, &maps) ? NULL :
									(char *)text_string(&maps);
	     rest && !err;) {
		const char *line = strsep(&rest, "\n");
		if (strstr(line, " /memfd:" LISTING_NAME " "))
			err = read_listing(list, pid,
					   strtoull(line, NULL, 16) + LISTING_MARKER_SIZE);
	}
	return err;
}

struct error *declared_events_read_process(struct declared_events *list, uint32_t pid)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	struct error *err = mapped_files_read(pid, &files);
	for (const struct mapped_file *file = files.items; file < files.items + files.count;
	     file++) {
		scoped_free char *name =
			xasprintf("%s%s", file->path, file->is_deleted ? " (deleted)" : "");
		if (file->inode && (file == files.items || strcmp(file->path, file[-1].path) != 0))
			error_destroy(read_object(list, mapped_file_open(pid, file), name));
	}
	return err ? err : read_listings(list, pid);
}
