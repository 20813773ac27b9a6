#include "analysis/format/flamegraph.h"

#include <sys/param.h>

#include "base/escape.h"

/* A frame with less than this share of the total would not show at any useful zoom. */
#define SHARE_MIN 2e-5

enum { WIDTH = 1200, MARGIN = 10, ROW = 18, HEAD = 10, FOOT = 64, LETTER = 7 };

static const char script[] = {
#include "flamegraph.js.inc"
	0
};

static const char style[] = "text{font:12px monospace;fill:#1b1b1b;pointer-events:none}"
			    "#title{font:bold 16px sans-serif}"
			    ".frame{cursor:pointer}.frame "
			    "rect{stroke:#fff;stroke-width:.5}.frame:hover rect{stroke:#000}"
			    ".above{opacity:.55}.match rect{fill:#e066ff}"
			    "input{font:13px sans-serif;width:230px;box-sizing:border-box}";

struct canvas {
	struct text *out;
	double total;
	unsigned depth;
	const char *unit;
};

static bool shows(const struct canvas *canvas, const struct profile_node *node)
{
	return node->total && (double)node->total >= SHARE_MIN * canvas->total;
}

static unsigned depth_of(const struct canvas *canvas, const struct profile_node *node)
{
	unsigned depth = 0;
	profile_for_each_child (child, node) {
		unsigned below = shows(canvas, child) ? depth_of(canvas, child) : 0;
		depth = MAX(depth, below);
	}
	return depth + 1;
}

static void put_xml(struct text *out, const char *text)
{
	escape_xml(out, text, strlen(text));
}

/* Appends as much of `name` as fits in `width`, for viewers that do not run the script. */
static void put_label(struct text *out, const char *name, double width)
{
	size_t room = (size_t)(width / LETTER), length = strlen(name);
	if (length >= room)
		for (length = room < 4 ? 0 : room - 3; length && (name[length] & 0xc0) == 0x80;)
			length--;
	escape_xml(out, name, length);
	text_puts(out, length && name[length] ? ".." : "");
}

static void draw_frame(const struct canvas *canvas, const struct profile_node *node, double start,
		       unsigned level)
{
	struct text *out = canvas->out;
	double share = (double)node->total / canvas->total;
	double x = MARGIN + start * (WIDTH - 2 * MARGIN), width = share * (WIDTH - 2 * MARGIN);
	unsigned y = HEAD + (canvas->depth - 1 - level) * ROW, shade = text_hash(node->name) >> 32;
	text_printf(out,
		    "<g class=\"frame\" data-start=\"%.9f\" data-share=\"%.9f\" data-level=\"%u\" "
		    "data-name=\"",
		    start, share, level);
	put_xml(out, node->name);
	text_puts(out, "\"><title>");
	put_xml(out, node->name);
	text_printf(out, ": %s ", count_format(node->total).text);
	put_xml(out, canvas->unit);
	// Kernel frames are blue, and user frames have warm colours. The root, processes and
	// placeholders are grey.
	text_printf(out,
		    ", %.2f%%</title><rect x=\"%.2f\" y=\"%u\" width=\"%.2f\" height=\"%d\" "
		    "rx=\"2\" fill=\"hsl(%u,%d%%,%u%%)\"/>",
		    100 * share, x, y, width, ROW - 1, (node->is_kernel ? 190 : 12) + shade % 36,
		    level < 2 || *node->name == '[' ? 0 : 85, 66 + shade / 36 % 12);
	text_printf(out, "<text x=\"%.2f\" y=\"%u\">", x + 3, y + ROW - 5);
	put_label(out, node->name, width);
	text_puts(out, "</text></g>\n");
	profile_for_each_child (child, node) {
		if (shows(canvas, child))
			draw_frame(canvas, child, start, level + 1);
		start += (double)child->total / canvas->total;
	}
}

void flamegraph_draw(struct text *out, const struct profile *profile, const char *title,
		     const char *unit)
{
	struct canvas canvas = { out, (double)MAX(profile->root.total, 1), 0, unit };
	canvas.depth = depth_of(&canvas, &profile->root);
	unsigned height = HEAD + canvas.depth * ROW + FOOT;
	// A tall graph opens at its foot, so the title and the search box are there.
	text_printf(out,
		    "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		    "viewBox=\"0 0 %d %u\" data-margin=\"%d\" "
		    "data-letter=\"%d\">\n<style>%s</style>\n"
		    "<rect id=\"ground\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n<text "
		    "id=\"title\" x=\"%d\" y=\"%u\">",
		    WIDTH, height, WIDTH, height, MARGIN, LETTER, style, MARGIN, height - 36);
	put_xml(out, title);
	text_printf(out,
		    "</text>\n<foreignObject x=\"%d\" y=\"%u\" width=\"240\" height=\"30\"><input "
		    "xmlns=\"http://www.w3.org/1999/xhtml\" id=\"search\" "
		    "type=\"search\" placeholder=\"Search\" "
		    "aria-label=\"Search\"/></foreignObject>\n"
		    "<text id=\"matched\" x=\"%d\" y=\"%u\" text-anchor=\"end\"/>\n"
		    "<text id=\"detail\" x=\"%d\" y=\"%u\">Click a frame to zoom in, or the "
		    "background to zoom out.</text>\n",
		    WIDTH - MARGIN - 230, height - 54, WIDTH - MARGIN - 240, height - 38, MARGIN,
		    height - 12);
	draw_frame(&canvas, &profile->root, 0, 0);
	text_printf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", script);
}
