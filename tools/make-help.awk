# Usage: awk -f read-man.awk -f make-help.awk man/*.1.md
# Prints the tables from which src/cli/common/help.c makes `weft COMMAND --help`. For each command
# that a page's first line names, it takes from the page:
#
#	- the lines of the synopsis that begin with `weft COMMAND`;
#	- the first paragraph of DESCRIPTION that begins with "`weft COMMAND`";
#	- the first sentence of each entry of a list, up to the end of OPTIONS;
#	- the heading above those entries, with the paragraph that directly follows it.

# Returns the text as a C string, without the backticks of Markdown.
function quote(text,    out, i, c) {
	for (i = 1; i <= length(text); i++)
		if ((c = substr(text, i, 1)) != "`")
			out = out (c == "\n" ? "\\n" : c == "\\" || c == "\"" ? "\\" c : c)
	return "\"" out "\""
}

# No line begins with an option, where it could be taken for an entry of the list below it.
function wrap(text, indent,    out, line, words, count, i) {
	gsub(/`/, "", text)
	gsub(/ -/, "`-", text)
	count = split(text, words, " ")
	for (i = 1; i <= count; i++) {
		gsub(/`/, " ", words[i])
		if (line != "" && length(line " " words[i]) > 80) {
			out = out line "\n"
			line = ""
		}
		line = (line == "" ? indent : line " ") words[i]
	}
	return out line "\n"
}

function put_row(kind, name, text) {
	print "\t{ " kind ", " quote(name) ", " quote(text) " },"
}

function put_entry(text,    at, term) {
	at = index(text, "`: ")
	term = substr(text, 4, at - 4)
	text = substr(text, at + 3)
	sub(/\.( .*)?$/, "", text)
	if (term ~ /^-/ && match(term, /--[-a-z0-9]+/))
		put_row("HELP_OPTION", substr(term, RSTART, RLENGTH), text)
	else
		put_row("HELP_ITEM", term, text)
}

# Handles the paragraph or entry in `block`, whose lines have been joined.
function end_block(    is_entry, name) {
	if (block == "")
		return
	is_entry = block ~ /^- `.*`: /
	if (heading != "")
		put_row("HELP_HEADING", heading, is_entry ? "" : wrap(block, "  ") "\n")
	if (is_entry)
		put_entry(block)
	else if (section == "DESCRIPTION" && match(block, /^`[^`]*`/) &&
		 !((name = substr(block, 2, RLENGTH - 2)) in description))
		description[name] = wrap(block, "")
	block = heading = ""
}

function end_page(    i, j, name, forms) {
	print "\t{ 0 },\n};"
	for (i = 1; i <= name_count; i++) {
		name = names[i]
		sub(/-/, " ", name)
		forms = ""
		for (j = 1; j <= form_count; j++)
			if (index(synopsis[j] " ", name " ") == 1)
				forms = forms (forms == "" ? "" : "       ") synopsis[j] "\n"
		if (forms == "" || !(name in description))
			fail("'" name "' needs a synopsis, and a paragraph that begins with `" name "`")
		table = table "\t{ " quote(substr(name, 6)) ", " quote(forms) ", " \
			quote(description[name]) ", page_" page_count ", " (i == 1) " },\n"
	}
}

function begin_page(title) {
	name_count = split(substr(title, 1, index(title, " - ") - 1), names, ", ")
	split("", description)
	form_count = 0
	section = ""
	print "static const struct help_row page_" ++page_count "[] = {"
}

function convert(line) {
	if (section == "done")
		return
	if (line ~ /^```/) {
		end_block()
		in_fence = !in_fence
	} else if (in_fence) {
		if (section == "SYNOPSIS")
			synopsis[++form_count] = line
	} else if (line ~ /^## /) {
		end_block()
		if (section == "OPTIONS")
			end_page()
		section = section == "OPTIONS" ? "done" : substr(line, 4)
		heading = section == "OPTIONS" ? "Options" : ""
	} else if (line ~ /^### /) {
		end_block()
		heading = substr(line, 5)
	} else if (line == "" || line ~ /^- /) {
		end_block()
		block = line
	} else {
		sub(/^ +/, "", line)
		block = block (block == "" ? "" : " ") line
	}
}

END { printf "static const struct command_help command_helps[] = {\n%s};\n", table }
