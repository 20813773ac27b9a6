#include "analysis/state/tree_sort.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"

enum { RUN_SIZE = 16 << 20, READ_SIZE = 16 << 10, WRITE_SIZE = 256 << 10 };

/* Sorted nodes in the temporary file. */
struct run {
	off_t begin;
	off_t end;
	off_t next; /* the offset of the first byte that has not been read into `window` */
	struct text window;
	size_t at; /* the offset in `window` of the run's current node */
};

struct tree_sort {
	struct text nodes; /* the nodes that are in no run yet */
	size_t count;	   /* how many those are */
	const struct tree_node **sorted;
	size_t next; /* the index in `sorted` of the next node to return, if there are no runs */

	const char *directory;
	int fd;
	int failure; /* an errno */
	off_t size;
	struct run *runs;
	size_t run_count;
	struct run **heap; /* the runs that have nodes left, the earliest first */
	size_t heap_count;
	bool has_returned_first; /* whether the current node of `heap[0]` has been returned */
};

struct tree_sort *tree_sort_create(void)
{
	struct tree_sort *sort = xcalloc(1, sizeof(*sort));
	// The default is not /tmp, because that directory is often kept in memory.
	const char *directory = getenv("TMPDIR");
	sort->directory = directory && *directory ? directory : "/var/tmp";
	sort->fd = -1;
	return sort;
}

void tree_sort_destroy(struct tree_sort *sort)
{
	for (size_t i = 0; i < sort->run_count; i++)
		text_destroy(&sort->runs[i].window);
	if (sort->fd >= 0)
		close(sort->fd);
	text_destroy(&sort->nodes);
	free(sort->sorted);
	free(sort->runs);
	free(sort->heap);
	free(sort);
}

static bool is_before(const struct tree_node *a, const struct tree_node *b)
{
	return a->thread != b->thread ? a->thread < b->thread :
					position_is_before(a->begin, b->begin);
}

static int by_place(const void *left, const void *right)
{
	const struct tree_node *a = *(void *const *)left, *b = *(void *const *)right;
	return is_before(a, b) ? -1 : is_before(b, a);
}

static void sort_in_memory(struct tree_sort *sort)
{
	free(sort->sorted);
	sort->sorted = xcalloc(sort->count, sizeof(void *));
	for (size_t i = 0, at = 0; i < sort->count; at += tree_node_size(sort->sorted[i++]))
		sort->sorted[i] = (void *)(sort->nodes.data + at);
	qsort(sort->sorted, sort->count, sizeof(void *), by_place);
}

static void create_file(struct tree_sort *sort)
{
	scoped_free char *path = xasprintf("%s/weft-tree-XXXXXX", sort->directory);
	if ((sort->fd = mkostemp(path, O_CLOEXEC)) < 0 || unlink(path) < 0)
		sort->failure = errno;
}

static void append(struct tree_sort *sort, struct text *block)
{
	for (size_t at = 0; at < block->length && !sort->failure;) {
		ssize_t written = write(sort->fd, block->data + at, block->length - at);
		if (written >= 0)
			at += written;
		else if (errno != EINTR)
			sort->failure = errno;
	}
	sort->size += (off_t)block->length;
	block->length = 0;
}

static void write_run(struct tree_sort *sort)
{
	if (sort->fd < 0)
		create_file(sort);
	sort_in_memory(sort);
	off_t begin = sort->size;
	scoped_text struct text block = { 0 };
	for (size_t i = 0; i < sort->count; i++) {
		text_add(&block, sort->sorted[i], tree_node_size(sort->sorted[i]));
		if (block.length >= WRITE_SIZE)
			append(sort, &block);
	}
	append(sort, &block);
	*array_push(sort->runs, sort->run_count) = (struct run){ begin, .end = sort->size };
	sort->nodes.length = sort->count = 0;
}

void tree_sort_add(struct tree_sort *sort, const struct tree_node *node, const char *text)
{
	if (sort->failure)
		return;
	size_t size = tree_node_size(node), length = 0;
	for (int part = 0; part < NODE_PARTS; part++)
		length += node->lengths[part];
	struct tree_node *copy = memset(text_reserve(&sort->nodes, size), 0, size);
	*copy = *node;
	if (length)
		memcpy(copy->text, text, length);
	sort->nodes.length += size;
	sort->count++;
	if (sort->nodes.length >= RUN_SIZE)
		write_run(sort);
}

static const struct tree_node *current_node(const struct run *run)
{
	return (void *)(run->window.data + run->at);
}

/* Reads until the window has `size` bytes from the current node on. Returns whether it has. */
static bool fill_window(struct tree_sort *sort, struct run *run, size_t size)
{
	struct text *window = &run->window;
	while (window->length - run->at < size && run->next < run->end && !sort->failure) {
		window->length -= run->at;
		if (run->at)
			memmove(window->data, window->data + run->at, window->length);
		run->at = 0;
		size_t room = MIN(MAX(size, READ_SIZE - 1) - window->length,
				  (size_t)(run->end - run->next));
		ssize_t got = pread(sort->fd, text_reserve(window, room), room, run->next);
		if (got > 0) {
			window->length += got;
			run->next += got;
		} else if (!got || errno != EINTR) {
			sort->failure = got ? errno : EIO;
		}
	}
	return window->length - run->at >= size;
}

static bool load_node(struct tree_sort *sort, struct run *run)
{
	return fill_window(sort, run, sizeof(struct tree_node)) &&
	       fill_window(sort, run, tree_node_size(current_node(run)));
}

static void sift_down(struct tree_sort *sort, size_t at)
{
	struct run **heap = sort->heap, *run = heap[at];
	for (size_t child; (child = 2 * at + 1) < sort->heap_count; at = child) {
		if (child + 1 < sort->heap_count &&
		    is_before(current_node(heap[child + 1]), current_node(heap[child])))
			child++;
		if (!is_before(current_node(heap[child]), current_node(run)))
			break;
		heap[at] = heap[child];
	}
	heap[at] = run;
}

void tree_sort_rewind(struct tree_sort *sort)
{
	if (sort->run_count && sort->count)
		write_run(sort);
	else if (!sort->sorted)
		sort_in_memory(sort);
	sort->next = sort->heap_count = 0;
	sort->has_returned_first = false;
	free(sort->heap);
	sort->heap = xcalloc(sort->run_count, sizeof(void *));
	for (struct run *run = sort->runs; run && run < sort->runs + sort->run_count; run++) {
		run->next = run->begin;
		run->at = run->window.length = 0;
		if (load_node(sort, run))
			sort->heap[sort->heap_count++] = run;
	}
	for (size_t i = sort->heap_count / 2; i--;)
		sift_down(sort, i);
}

const struct tree_node *tree_sort_next(struct tree_sort *sort)
{
	if (!sort->run_count)
		return sort->next < sort->count ? sort->sorted[sort->next++] : NULL;
	if (sort->has_returned_first && sort->heap_count) {
		struct run *first = sort->heap[0];
		first->at += tree_node_size(current_node(first));
		if (!load_node(sort, first))
			sort->heap[0] = sort->heap[--sort->heap_count];
		sift_down(sort, 0);
	}
	sort->has_returned_first = true;
	return sort->heap_count && !sort->failure ? current_node(sort->heap[0]) : NULL;
}

bool tree_sort_has_failed(const struct tree_sort *sort)
{
	return sort->failure;
}

struct error *tree_sort_check(const struct tree_sort *sort)
{
	return sort->failure ?
		       error_os(sort->failure,
				"cannot sort the calls in '%s' (TMPDIR chooses the directory)",
				sort->directory) :
		       NULL;
}
