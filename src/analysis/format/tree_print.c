#include "analysis/format/tree_print.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"

/* Below INDENTED_LEVELS, a line states its depth, so that a deep recursion stays readable. */
enum { INDENTED_LEVELS = 40, DURATION_WIDTH = 9 };

void tree_printer_init(struct tree_printer *printer, struct call_tree *tree, uint64_t depth_max)
{
	*printer = (struct tree_printer){ tree, .depth_max = depth_max };
	if (tree->has_loose_calls) {
		tree_sort_rewind(tree->nodes);
		for (const struct tree_node *node; (node = tree_sort_next(tree->nodes));)
			tree_nesting_place(&printer->nesting, node);
		tree_nesting_rewind(&printer->nesting);
	}
	tree_sort_rewind(tree->nodes);
}

void tree_printer_destroy(struct tree_printer *printer)
{
	tree_nesting_destroy(&printer->nesting);
	text_destroy(&printer->held);
	text_destroy(&printer->held_losses);
}

/* Returns the thread with this number, or NULL for the tree of the losses that fit no thread. */
static const struct thread *thread_at(const struct call_tree *tree, uint32_t number)
{
	return number < tree->thread_count ? tree->threads[number]->thread : NULL;
}

static int64_t wall_time_of(const struct tree_node *node)
{
	return (int64_t)((uint64_t)node->begin.time + node->lead);
}

static struct substring part_of(const struct tree_node *node, enum node_part part)
{
	const char *text = node->text;
	for (enum node_part before = 0; before < part; before++)
		text += node->lengths[before];
	return (struct substring){ text, node->lengths[part] };
}

static void put_part(struct text *out, const struct tree_node *node, enum node_part part)
{
	struct substring text = part_of(node, part);
	text_add(out, text.text, text.length);
}

static void put_spaces(struct text *out, size_t count)
{
	memset(text_reserve(out, count), ' ', count);
	out->length += count;
}

static void put_style(const struct call_tree *tree, struct text *out, const char *code)
{
	if (tree->printer.colour)
		text_puts(out, code);
}

static void put_heading(struct tree_printer *printer, struct text *out, uint32_t number)
{
	const struct thread *thread = thread_at(printer->tree, number);
	scoped_free char *title = thread ? thread_title(thread) : xstrdup("(other losses)");
	const char *process = thread && thread->pid > 0 ? thread_process_name(thread) : "";
	text_puts(out, printer->has_thread ? "\n" : "");
	put_style(printer->tree, out, "\033[1m");
	text_puts(out, title);
	if (*process && thread->tid != thread->pid) {
		text_puts(out, " of ");
		escape_terminal(out, process, strlen(process));
	}
	put_style(printer->tree, out, "\033[m");
	text_putc(out, '\n');
}

static void put_marks(const struct call_tree *tree, struct text *out, const struct tree_node *node,
		      struct tree_place place)
{
	if (!node->has_exit)
		text_puts(out, node->is_exit_unknown || (tree->may_have_returned[node->kind] &&
							 !node->ends_calls) ?
				       " (no return in this trace)" :
				       " (never returned)");
	if (node->end_thread != node->thread) {
		scoped_free char *title = thread_title(thread_at(tree, node->end_thread));
		text_printf(out, " (returned on %s)", title);
	}
	if (place.overlaps)
		text_puts(out, " (overlaps)");
}

static void put_text(struct call_tree *tree, struct text *out, const struct tree_node *node,
		     struct tree_place place)
{
	put_style(tree, out, "\033[2m");
	printer_put_time(&tree->printer, out, wall_time_of(node));
	put_style(tree, out, "\033[m");
	struct formatted duration = node->has_duration ? duration_format((double)node->duration) :
							 (struct formatted){ "" };
	put_spaces(out, DURATION_WIDTH - MIN(strlen(duration.text), DURATION_WIDTH - 1));
	text_puts(out, duration.text);
	text_puts(out, place.is_uncertain ? " ? " : "   ");
	put_spaces(out, 2 * (MIN(place.depth, INDENTED_LEVELS) - 1));
	if (place.depth > INDENTED_LEVELS)
		text_printf(out, "[%zu] ", place.depth);
	put_style(tree, out, node->kind > NODE_EVENT ? "\033[1;31m" : "\033[1;36m");
	escape_terminal(out, node->name, strlen(node->name));
	put_style(tree, out, "\033[m");
	if (node->kind > NODE_SYSCALL) {
		put_part(out, node, PART_FIELDS);
		put_part(out, node, PART_CONTEXTS);
	} else {
		// Each field begins with a space, which the first one does not need.
		struct substring fields = part_of(node, PART_FIELDS);
		text_puts(out, node->has_arguments ? "(" : "(...");
		if (fields.length)
			text_add(out, fields.text + 1, fields.length - 1);
		text_putc(out, ')');
		put_part(out, node, PART_RESULT);
		put_part(out, node, PART_CONTEXTS);
		put_marks(tree, out, node, place);
	}
	text_putc(out, '\n');
}

static void put_json_part(struct document *document, const char *key, const struct tree_node *node,
			  enum node_part part, bool is_known)
{
	if (is_known && node->lengths[part])
		put_part(document_json_value(document, key), node, part);
	else
		text_puts(document_json_value(document, key), is_known ? "{}" : "null");
}

static void put_json_thread(struct document *document, const struct thread *thread)
{
	const char *process = thread ? thread_process_name(thread) : "";
	const char *name = thread ? thread_latest_name(thread) : "";
	document_text(document, "process", *process ? process : NULL);
	document_text(document, "thread", *name ? name : NULL);
	document_optional(document, "pid_ns", thread && thread->event_pid_ns,
			  thread ? thread->event_pid_ns : 0);
	document_optional(document, "pid", thread && thread->pid >= 0, thread ? thread->pid : 0);
	document_optional(document, "tid", thread && thread->tid >= 0, thread ? thread->tid : 0);
}

static void put_json(struct call_tree *tree, struct text *out, const struct tree_node *node,
		     struct tree_place place)
{
	static const char *const kinds[] = {
		[NODE_CALL] = "function", [NODE_SPAN] = "span", [NODE_SYSCALL] = "syscall",
		[NODE_EVENT] = "event",	  [NODE_LOSS] = "loss", [NODE_PAUSE] = "pause",
	};
	const struct thread *thread = thread_at(tree, node->thread);
	int64_t offset = thread ? tree->threads[node->thread]->clock_offset : tree->clock_offset;
	bool is_pair = node->kind <= NODE_SYSCALL;
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_unsigned(&document, "time_ns", (uint64_t)wall_time_of(node) - offset);
	text_putc(document_json_value(&document, "time"), '"');
	printer_put_time(&tree->printer, out, wall_time_of(node));
	text_puts(out, "Z\"");
	document_unsigned(&document, "depth", place.depth);
	document_text(&document, "kind", kinds[node->kind]);
	document_text(&document, "name", node->name);
	if (node->has_duration)
		document_unsigned(&document, "duration_ns", node->duration);
	else
		document_text(&document, "duration_ns", NULL);
	put_json_thread(&document, thread);
	put_json_part(&document, "context", node, PART_CONTEXTS, true);
	put_json_part(&document, "fields", node, PART_FIELDS, !is_pair || node->has_arguments);
	if (is_pair)
		put_json_part(&document, "result", node, PART_RESULT, node->has_exit);
	if (is_pair && !node->has_exit)
		document_bool(&document, "returned", false);
	if (is_pair && node->end_thread != node->thread)
		document_signed(&document, "returned_on", thread_at(tree, node->end_thread)->tid);
	if (place.overlaps)
		document_bool(&document, "overlaps", true);
	if (place.is_uncertain)
		document_bool(&document, "uncertain", true);
	document_close(&document);
}

static void release_held(struct tree_printer *printer, struct text *out)
{
	text_add(out, printer->held.data, printer->held.length);
	if (printer->hidden && printer->tree->printer.json) {
		struct document document = document_reopen_json(out);
		document_unsigned(&document, "hidden", printer->hidden);
		document_close(&document);
	} else if (printer->hidden) {
		out->length--;
		text_printf(out, " (%s hidden)\n", count_format(printer->hidden).text);
	}
	text_add(out, printer->held_losses.data, printer->held_losses.length);
	printer->held.length = printer->held_losses.length = printer->hidden = 0;
}

bool tree_printer_next(struct tree_printer *printer, struct text *out)
{
	struct call_tree *tree = printer->tree;
	const struct tree_node *node = tree_sort_next(tree->nodes);
	if (!node) {
		release_held(printer, out);
		return false;
	}
	struct tree_place place = tree_nesting_place(&printer->nesting, node);
	if (!node->is_shown)
		return true;
	// Without a thread's id, the nodes of several threads, or of idle CPUs, share one tree.
	place.is_uncertain |= node->kind <= NODE_EVENT && place.depth > 1 &&
			      thread_at(tree, node->thread)->tid <= 0;
	if (place.depth <= printer->depth_max) {
		release_held(printer, out);
		if (!tree->printer.json &&
		    (!printer->has_thread || printer->thread != node->thread))
			put_heading(printer, out, node->thread);
		printer->has_thread = true;
		printer->thread = node->thread;
		out = place.depth == printer->depth_max ? &printer->held : out;
	} else if (node->kind == NODE_LOSS) {
		place.depth = printer->depth_max;
		out = &printer->held_losses;
	} else {
		printer->hidden++;
		return true;
	}
	(tree->printer.json ? put_json : put_text)(tree, out, node, place);
	return true;
}
