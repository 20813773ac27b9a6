#include "ctf/read/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "ctf/common/format.h"
#include "ctf/read/reader_state.h"
#include "ctf/read/trace_names.h"

enum { DIRECTORY_DEPTH_MAX = 10 };

void reader_note_damage(void *argument, struct error *damage)
{
	struct reader *reader = argument;
	reader->is_damaged = true;
	if (reader->on_damage)
		reader->on_damage(reader->argument, damage);
	else
		error_destroy(damage);
}

struct reader *reader_create(damage_handler *on_damage, void *argument)
{
	struct reader *reader = xcalloc(1, sizeof(*reader));
	reader->on_damage = on_damage;
	reader->argument = argument;
	reader->shared = (struct decoder_shared){ reader_note_damage, .argument = reader };
	return reader;
}

void reader_show_progress(struct reader *reader, progress_handler *on_progress)
{
	reader->on_progress = on_progress;
}

void reader_destroy(struct reader *reader)
{
	for (size_t i = 0; i < reader->source_count; i++) {
		decoder_destroy(&reader->heap[i]->decoder);
		free(reader->heap[i]);
	}
	for (size_t i = 0; i < reader->trace_count; i++) {
		schema_destroy(&reader->traces[i]->schema);
		free(reader->traces[i]);
	}
	thread_names_destroy(&reader->threads);
	code_names_destroy(&reader->code_names);
	pauses_destroy(&reader->pauses);
	pauses_destroy(&reader->kernel_pauses);
	for (size_t i = 0; i < reader->directory_count; i++)
		free(reader->directories[i]);
	free(reader->directories);
	string_map_destroy(&reader->shared.streams, free);
	map_destroy(&reader->ties, free);
	free(reader->heap);
	free(reader->traces);
	free(reader->types);
	free(reader);
}

static bool has_file(const char *directory, const char *name, struct stat *info)
{
	scoped_free char *path = xasprintf("%s/%s", directory, name);
	return stat(path, info) == 0 && S_ISREG(info->st_mode);
}

static bool has_trace(const struct reader *reader, const struct stat *metadata)
{
	for (size_t i = 0; i < reader->trace_count; i++)
		if (reader->traces[i]->device == metadata->st_dev &&
		    reader->traces[i]->inode == metadata->st_ino)
			return true;
	return false;
}

void reader_add_types(struct reader *reader, const struct schema *schema, size_t first)
{
	for (size_t i = first; i < schema->event_count; i++) {
		schema->events[i]->index = reader->type_count;
		*array_push(reader->types, reader->type_count) = &schema->events[i]->type;
	}
}

static struct error *add_trace(struct reader *reader, const char *directory,
			       const struct stat *info, struct schema **ret)
{
	*ret = NULL;
	if (has_trace(reader, info))
		return NULL;
	struct trace *trace = xcalloc(1, sizeof(*trace));
	*array_push(reader->traces, reader->trace_count) = trace;
	trace->device = info->st_dev;
	trace->inode = info->st_ino;
	struct schema *schema = &trace->schema;
	struct error *err = schema_load(schema, directory);
	if (err)
		return err;

	// Traces of one boot share a clock, and must stay in its order if the date was set between.
	for (size_t i = 0; *schema->clock_uuid && i < reader->trace_count; i++)
		if (reader->traces[i]->schema.clock_uuid &&
		    strcmp(reader->traces[i]->schema.clock_uuid, schema->clock_uuid) == 0)
			schema->epoch_offset = reader->traces[i]->schema.epoch_offset;
	reader_add_types(reader, schema, 0);
	*ret = schema;
	return NULL;
}

struct stream_reader *reader_add_source(struct reader *reader, const struct schema *schema,
					struct packet_source *packets)
{
	struct stream_reader *source = xcalloc(1, sizeof(*source));
	source->rank = reader->source_count;
	decoder_init(&source->decoder, schema, packets, &reader->shared);
	return *array_push(reader->heap, reader->source_count) = source;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && strcmp(entry->d_name, CTF_METADATA_FILE) != 0;
}

/* The side files of a recording. A stream that is missing as a whole shows only by their count. */
static void add_side_files(struct reader *reader, const char *directory, uint64_t boot)
{
	scoped_free char *threads =
		xasprintf("%s/" TRACE_SIDE_DIRECTORY "/" TRACE_THREADS_FILE, directory);
	scoped_free char *losses =
		xasprintf("%s/" TRACE_SIDE_DIRECTORY "/" TRACE_LOSSES_FILE, directory);
	scoped_text struct text account = { 0 };
	scoped_free char *symbols =
		xasprintf("%s/" TRACE_SIDE_DIRECTORY "/" TRACE_SYMBOLS_FILE, directory);
	reader->threads.boot = reader->code_names.boot = boot;
	thread_names_load(&reader->threads, threads);
	code_names_load(&reader->code_names, symbols);
	if (file_read(AT_FDCWD, losses, 65536, &account))
		return;
	const char key[] = "recorded ";
	if (strncmp(text_string(&account), key, strlen(key)) == 0)
		reader->events_due += strtoull(account.data + strlen(key), NULL, 10);
	else
		reader->is_unfinished = true;
}

/* To the traces from this one on, which lie below the directory. The nearest file counts. */
static void add_pauses(struct reader *reader, const char *directory, size_t first)
{
	scoped_free char *path =
		xasprintf("%s/" TRACE_SIDE_DIRECTORY "/" TRACE_PAUSES_FILE, directory);
	for (size_t i = first; i < reader->trace_count; i++) {
		struct schema *schema = &reader->traces[i]->schema;
		if (schema->pauses.count)
			continue;
		pauses_load(&schema->pauses, path, schema->epoch_offset);
		pauses_merge(&schema->pauses);
		pauses_add(&reader->pauses, &schema->pauses);
		if (schema->is_kernel)
			pauses_add(&reader->kernel_pauses, &schema->pauses);
	}
}

/* What a search of directories has met. One user's bad trace must not hide the others'. */
struct directory_search {
	bool found;
	struct error **faults;
	size_t fault_count;
};

static void add_directory(struct reader *reader, const char *directory, int depth,
			  struct directory_search *search)
{
	struct stat info;
	struct schema *schema = NULL;
	if (has_file(directory, CTF_METADATA_FILE, &info)) {
		struct error *err = add_trace(reader, directory, &info, &schema);
		search->found |= !err;
		if (err)
			*array_push(search->faults, search->fault_count) = err;
		if (!schema)
			return;
	}
	size_t known = reader->trace_count;
	scoped_free struct dirent **entries = NULL;
	int count = scandir(directory, &entries, is_visible, versionsort);
	struct error *err = count < 0 ? error_os(errno, "cannot open '%s'", directory) : NULL;
	if (err)
		*array_push(search->faults, search->fault_count) = err;
	for (int i = 0; i < count; i++) {
		scoped_free char *path = xasprintf("%s/%s", directory, entries[i]->d_name);
		if (schema && has_file(directory, entries[i]->d_name, &info))
			reader_add_source(reader, schema, file_source_create(path, info.st_size));
		else if (!schema && depth < DIRECTORY_DEPTH_MAX && lstat(path, &info) == 0 &&
			 S_ISDIR(info.st_mode) && strcmp(entries[i]->d_name, "lost+found") != 0)
			add_directory(reader, path, depth + 1, search);
		free(entries[i]);
	}
	if (reader->trace_count > known)
		add_side_files(reader, directory, reader->traces[known]->schema.names.boot);
	add_pauses(reader, directory, known);
}

struct error *reader_add(struct reader *reader, const char *directory)
{
	struct directory_search search = { 0 };
	*array_push(reader->directories, reader->directory_count) = xstrdup(directory);
	add_directory(reader, directory, 0, &search);
	pauses_merge(&reader->pauses);
	pauses_merge(&reader->kernel_pauses);
	struct error *err = NULL;
	for (size_t i = 0; i < search.fault_count; i++) {
		if (search.found)
			reader_note_damage(reader, search.faults[i]);
		else
			error_keep(&err, search.faults[i]);
	}
	free(search.faults);
	if (!err && !search.found)
		return error_new("'%s' holds no trace: there is no file '" CTF_METADATA_FILE
				 "' in or below it",
				 directory);
	return err;
}

bool reader_is_unfinished(const struct reader *reader)
{
	return reader->is_unfinished;
}

bool reader_is_damaged(const struct reader *reader)
{
	return reader->is_damaged;
}

bool reader_has_wefts(const struct reader *reader)
{
	for (size_t i = 0; i < reader->trace_count; i++)
		if (reader->traces[i]->schema.is_wefts)
			return true;
	return false;
}

const struct pauses *reader_pauses(const struct reader *reader)
{
	return &reader->pauses;
}

const struct pauses *reader_kernel_pauses(const struct reader *reader)
{
	return &reader->kernel_pauses;
}

bool reader_has_directory_of(const struct reader *reader, const char *path)
{
	scoped_free char *copy = xstrdup(path);
	struct stat info;
	return has_file(dirname(copy), CTF_METADATA_FILE, &info) && has_trace(reader, &info);
}

const struct event_type *const *reader_types(const struct reader *reader, size_t *ret_count)
{
	*ret_count = reader->type_count;
	return reader->types;
}

const struct thread_name *reader_thread(const struct reader *reader, const struct event *event)
{
	if (event->tid < 0)
		return NULL;
	return thread_names_find(&reader->threads, event_name_scope(event), event->pid_ns,
				 event->tid, event->time);
}

const struct code_name *reader_code_name(const struct reader *reader, const struct event *event,
					 uint64_t address)
{
	return code_names_find(&reader->code_names, event_name_scope(event), event->pid_ns,
			       event->pid, address, event->time);
}

struct reader *reader_again(const struct reader *reader)
{
	struct reader *again = reader_create(NULL, reader->argument);
	again->on_progress = reader->on_progress;
	for (size_t i = 0; i < reader->directory_count; i++)
		error_destroy(reader_add(again, reader->directories[i]));
	return again;
}

/* A recording in chunks or snapshots has only those. */
static bool has_part(const char *directory, struct stat *info)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, directory);
	const char *name = dir_next(listing);
	scoped_free char *path = name ? xasprintf("%s/%s", directory, name) : NULL;
	return name &&
	       (text_has_prefix(name, TRACE_CHUNK_PREFIX) ||
		text_has_prefix(name, TRACE_SNAPSHOT_PREFIX)) &&
	       has_file(path, TRACE_SIDE_DIRECTORY "/" TRACE_LOSSES_FILE, info);
}

char *reader_find_newest(void)
{
	scoped_dir DIR *here = dir_open(AT_FDCWD, ".");
	char *newest = NULL;
	struct timespec best = { 0 };
	for (const char *name; (name = dir_next(here));) {
		struct stat info;
		if (!has_file(name, TRACE_SIDE_DIRECTORY "/" TRACE_LOSSES_FILE, &info) &&
		    !has_part(name, &info))
			continue;
		struct timespec time = info.st_mtim;
		if (!newest || time.tv_sec > best.tv_sec ||
		    (time.tv_sec == best.tv_sec && time.tv_nsec > best.tv_nsec)) {
			free(newest);
			newest = xstrdup(name);
			best = time;
		}
	}
	return newest;
}
