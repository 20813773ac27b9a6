#include "ctf/read/trace_collection.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "base/units.h"
#include "ctf/common/format.h"

enum { SEARCH_DEPTH_MAX = 10 };
/* A user's trace is in ust/uid/UID/64-bit, below the directory that has the sidecar directory. */
enum { TRACE_DEPTH_MAX = 4 };

/* What a search of directories has met so far. */
struct directory_search {
	struct trace_collection *collection;
	bool has_usable_trace;
	struct error **faults;
	size_t fault_count;
};

static bool has_file(const char *directory, const char *name, struct stat *info)
{
	scoped_free char *path = xasprintf("%s/%s", directory, name);
	return stat(path, info) == 0 && S_ISREG(info->st_mode);
}

static char *sidecar_path(const char *directory, const char *name)
{
	return xasprintf("%s/" TRACE_SIDECAR_DIRECTORY "/%s", directory, name);
}

bool trace_collection_has(const struct trace_collection *collection, const char *directory)
{
	struct stat info;
	if (!has_file(directory, CTF_METADATA_FILE, &info))
		return false;
	for (size_t i = 0; i < collection->trace_count; i++)
		if (collection->traces[i]->device == info.st_dev &&
		    collection->traces[i]->inode == info.st_ino)
			return true;
	return false;
}

/* Numbers the event types of a schema, from its type `first` on. */
static void add_types(struct trace_collection *collection, const struct schema *schema,
		      size_t first)
{
	for (size_t i = first; i < schema->event_count; i++) {
		schema->events[i]->index = collection->type_count;
		*array_push(collection->types, collection->type_count) = &schema->events[i]->type;
	}
}

static struct opened_trace *add_trace(struct trace_collection *collection,
				      struct opened_trace trace)
{
	struct opened_trace *added = xcalloc(1, sizeof(*added));
	*added = trace;
	return *array_push(collection->traces, collection->trace_count) = added;
}

/* Reads the account in a directory. Returns false if the directory has no file of losses. */
static bool read_account(const char *directory, struct part_account *ret)
{
	scoped_free char *path = sidecar_path(directory, TRACE_LOSSES_FILE);
	scoped_text struct text text = { 0 };
	if (file_read(AT_FDCWD, path, 64 * KIB, &text))
		return false;
	*ret = part_account_parse(text_string(&text));
	return true;
}

/* Reads the nearest account in or above a trace's directory, which the search may not reach. */
static void find_account(const char *directory, struct part_account *ret)
{
	scoped_text struct text path = { 0 };
	text_puts(&path, directory);
	for (int up = 0; up <= TRACE_DEPTH_MAX && !read_account(text_string(&path), ret); up++)
		text_puts(&path, "/..");
}

static struct error *load_schema(struct trace_collection *collection, struct opened_trace *trace,
				 const char *directory)
{
	struct schema *schema = &trace->schema;
	struct error *err = schema_load(schema, directory);
	if (schema->is_from_weft)
		find_account(directory, &trace->account);
	if (err)
		return err;
	// Traces of one boot share a clock, and must stay in its order if the date was set between.
	for (size_t i = 0; *schema->clock_uuid && i < collection->trace_count; i++)
		if (string_equal(collection->traces[i]->schema.clock_uuid, schema->clock_uuid))
			schema->epoch_offset = collection->traces[i]->schema.epoch_offset;
	add_types(collection, schema, 0);
	trace->is_usable = true;
	return NULL;
}

/* Gives a directory's pauses to the traces from `first` on that have none from a nearer file. */
static void load_pauses(struct trace_collection *collection, const char *directory, size_t first)
{
	scoped_free char *path = sidecar_path(directory, TRACE_PAUSES_FILE);
	for (size_t i = first; i < collection->trace_count; i++) {
		struct schema *schema = &collection->traces[i]->schema;
		if (schema->pauses.count)
			continue;
		pauses_load(&schema->pauses, path, schema->epoch_offset);
		pauses_merge(&schema->pauses);
		pauses_add(&collection->pauses, &schema->pauses);
	}
}

/* Reads the sidecar files of a directory. The traces from `first` on lie below that directory. */
static void load_sidecars(struct trace_collection *collection, const char *directory, size_t first)
{
	scoped_free char *threads = sidecar_path(directory, TRACE_THREADS_FILE);
	scoped_free char *symbols = sidecar_path(directory, TRACE_SYMBOLS_FILE);
	collection->thread_names.boot = collection->code_names.boot =
		collection->traces[first]->schema.names.boot;
	thread_names_load(&collection->thread_names, threads);
	code_names_load(&collection->code_names, symbols);
	load_pauses(collection, directory, first);
	struct part_account account;
	if (read_account(directory, &account)) {
		collection->recorded_events += account.recorded;
		collection->is_unfinished |= !account.is_written;
	}
}

static void add_fault(struct directory_search *search, struct error *err)
{
	if (err)
		*array_push(search->faults, search->fault_count) = err;
}

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && strcmp(entry->d_name, CTF_METADATA_FILE) != 0;
}

static void search_directory(struct directory_search *search, const char *directory, int depth)
{
	struct trace_collection *collection = search->collection;
	struct opened_trace *trace = NULL;
	struct stat info;
	if (trace_collection_has(collection, directory)) {
		search->has_usable_trace = true;
		return;
	}
	if (has_file(directory, CTF_METADATA_FILE, &info)) {
		trace = add_trace(collection, (struct opened_trace){ .device = info.st_dev,
								     .inode = info.st_ino });
		add_fault(search, load_schema(collection, trace, directory));
		if (!trace->is_usable)
			return;
		search->has_usable_trace = true;
	}
	size_t first_below = collection->trace_count;
	scoped_free struct dirent **entries = NULL;
	int count = scandir(directory, &entries, is_visible, versionsort);
	add_fault(search, count < 0 ? error_os(errno, "cannot open '%s'", directory) : NULL);
	for (int i = 0; i < count; i++) {
		scoped_free char *path = xasprintf("%s/%s", directory, entries[i]->d_name);
		if (trace && has_file(directory, entries[i]->d_name, &info))
			*array_push(trace->streams, trace->stream_count) =
				(struct stream_file){ take_ptr(&path), info.st_size };
		else if (!trace && depth < SEARCH_DEPTH_MAX && lstat(path, &info) == 0 &&
			 S_ISDIR(info.st_mode) && strcmp(entries[i]->d_name, "lost+found") != 0)
			search_directory(search, path, depth + 1);
		free(entries[i]);
	}
	if (collection->trace_count > first_below)
		load_sidecars(collection, directory, first_below);
}

struct error *trace_collection_search(struct trace_collection *collection, const char *directory,
				      damage_handler *on_damage, void *argument)
{
	struct directory_search search = { .collection = collection };
	search_directory(&search, directory, 0);
	pauses_merge(&collection->pauses);
	struct error *err = NULL;
	for (size_t i = 0; i < search.fault_count; i++) {
		if (search.has_usable_trace)
			on_damage(argument, search.faults[i]);
		else
			error_keep_first(&err, search.faults[i]);
	}
	free(search.faults);
	if (!err && !search.has_usable_trace)
		return error_new("'%s' holds no trace: there is no file '" CTF_METADATA_FILE
				 "' in or below it",
				 directory);
	return err;
}

struct error *trace_collection_add_growing(struct trace_collection *collection,
					   const char *metadata, struct opened_trace **ret)
{
	struct schema schema;
	struct error *err = schema_parse_growing(&schema, metadata);
	if (err) {
		schema_destroy(&schema);
		return err;
	}
	*ret = add_trace(collection, (struct opened_trace){ schema, .is_usable = true });
	add_types(collection, &(*ret)->schema, 0);
	return NULL;
}

struct error *trace_collection_extend(struct trace_collection *collection,
				      struct opened_trace *trace, const char *declarations)
{
	size_t known = trace->schema.event_count;
	struct error *err = schema_extend(&trace->schema, declarations);
	add_types(collection, &trace->schema, known);
	return err;
}

void trace_collection_destroy(struct trace_collection *collection)
{
	for (size_t i = 0; i < collection->trace_count; i++) {
		struct opened_trace *trace = collection->traces[i];
		schema_destroy(&trace->schema);
		while (trace->stream_count)
			free(trace->streams[--trace->stream_count].path);
		free(trace->streams);
		free(trace);
	}
	free(collection->traces);
	free(collection->types);
	thread_names_destroy(&collection->thread_names);
	code_names_destroy(&collection->code_names);
	pauses_destroy(&collection->pauses);
}

/* Returns whether a directory holds chunks or snapshots. Such a one has no other entries. */
static bool has_part(const char *directory, struct stat *info)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, directory);
	const char *name = dir_next(listing);
	scoped_free char *path = name ? xasprintf("%s/%s", directory, name) : NULL;
	return name &&
	       (text_has_prefix(name, TRACE_CHUNK_PREFIX) ||
		text_has_prefix(name, TRACE_SNAPSHOT_PREFIX)) &&
	       has_file(path, TRACE_SIDECAR_DIRECTORY "/" TRACE_LOSSES_FILE, info);
}

char *recording_find_newest(void)
{
	scoped_dir DIR *here = dir_open(AT_FDCWD, ".");
	char *newest = NULL;
	struct timespec best = { 0 };
	for (const char *name; (name = dir_next(here));) {
		struct stat info;
		if (!has_file(name, TRACE_SIDECAR_DIRECTORY "/" TRACE_LOSSES_FILE, &info) &&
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
