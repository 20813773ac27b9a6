#include "analysis/format/folded.h"

struct folded_printer {
	struct text *out;
	folded_line_handler *on_line;
	void *argument;
	struct text path; /* the frames that lead to the node that is being printed */
};

static void add_frame(struct text *path, const struct profile_node *node)
{
	text_puts(path, path->length ? ";" : "");
	size_t start = path->length;
	text_puts(path, node->name);
	for (char *at = (char *)text_string(path) + start; (at = strchr(at, ';'));)
		*at = ':';
	text_puts(path, node->is_kernel ? "_[k]" : "");
}

/* Prints the stacks below `parent`. Returns false if the printing has to end. */
static bool print_children(struct folded_printer *printer, const struct profile_node *parent)
{
	size_t before = printer->path.length;
	profile_for_each_child (node, parent) {
		// The nodes are scattered in memory.
		__builtin_prefetch(node->first_child);
		__builtin_prefetch(node->next_sibling);
		add_frame(&printer->path, node);
		if (node->self) {
			text_add(printer->out, printer->path.data, printer->path.length);
			text_putc(printer->out, ' ');
			text_unsigned(printer->out, node->self, 0);
			text_putc(printer->out, '\n');
		}
		if ((node->self && !printer->on_line(printer->argument)) ||
		    !print_children(printer, node))
			return false;
		printer->path.length = before;
	}
	return true;
}

void folded_print(struct text *out, const struct profile *profile, folded_line_handler *on_line,
		  void *argument)
{
	struct folded_printer printer = { out, on_line, .argument = argument };
	print_children(&printer, &profile->root);
	text_destroy(&printer.path);
}
