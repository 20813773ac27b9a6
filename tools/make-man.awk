# Usage: awk -v version=VERSION -f read-man.awk -f make-man.awk DIRECTORY/NAME.SECTION.md
# Prints a manual page as roff. It takes this much of Markdown:
#
#	# NAME, NAME - summary    the first line; the page is installed under each name
#	## SECTION, ### Title     headings
#	- `term`: text            an entry of a list; in the term, CAPITALS are placeholders
#	- text                    an item of a list with bullets
#	  text                    after an empty line, a further paragraph of the entry or item
#	```                       around an example, or with "synopsis" around forms of a command
#	`code`, page(1)           in bold
#	[Title](parts/PART.md)    an include, which read-man.awk expands

# groff would turn these into typographic signs, which a shell does not take.
function escape(text, is_code,    out, i, c) {
	for (i = 1; i <= length(text); i++) {
		c = substr(text, i, 1)
		out = out ((is_code || c == "\\") && c in glyph ? glyph[c] : c)
	}
	return out
}

function with_placeholders(text,    out, word) {
	for (; match(text, /[A-Za-z0-9_]+/); text = substr(text, RSTART + RLENGTH)) {
		word = substr(text, RSTART, RLENGTH)
		out = out escape(substr(text, 1, RSTART - 1), 1)
		if (word ~ /^[A-Z]+$/ && substr(text, RSTART - 1, 1) != "-")
			word = "\\fI" word "\\fB"
		out = out word
	}
	return out escape(text, 1)
}

function with_references(text,    out) {
	for (; match(text, /[A-Za-z][-A-Za-z0-9_]*\([1-8]\)/); text = substr(text, RSTART + RLENGTH))
		out = out escape(substr(text, 1, RSTART - 1)) "\\fB" \
		      escape(substr(text, RSTART, RLENGTH - 3), 1) "\\fR" \
		      substr(text, RSTART + RLENGTH - 3, 3)
	return out escape(text)
}

function prose(text, is_term,    out, pieces, count, i) {
	count = split(text, pieces, "`")
	if (count % 2 == 0)
		fail("a ` is not closed on its line: " text)
	for (i = 1; i <= count; i++)
		out = out (i % 2 ? with_references(pieces[i]) : \
			   "\\fB" (is_term ? with_placeholders(pieces[i]) : escape(pieces[i], 1)) "\\fR")
	return out
}

function put(roff) {
	print (roff ~ /^[.']/ ? "\\&" : "") roff
}

function convert(line,    at) {
	if (line ~ /^```/) {
		if (fence != "synopsis" && line != "```synopsis")
			print fence ? ".EE\n.RE" : ".PP\n.RS 4\n.EX"
		fence = fence ? "" : line == "```synopsis" ? "synopsis" : "example"
	} else if (fence == "synopsis") {
		print ".in +4n\n.ti -4n\n\\fB" with_placeholders(line) "\\fR\n.in"
	} else if (fence) {
		gsub(/\t/, "    ", line)
		put(escape(line, 1))
	} else if (line ~ /^###? /) {
		print (line ~ /^###/ ? ".SS" : ".SH") substr(line, index(line, " "))
		state = "heading"
	} else if (line ~ /^- `/ && (at = index(line, "`: "))) {
		print ".TP\n" prose(substr(line, 3, at - 2), 1)
		put(prose(substr(line, at + 3)))
		state = "text"
	} else if (line ~ /^- /) {
		print ".IP \\(bu 2"
		put(prose(substr(line, 3)))
		state = "text"
	} else if (line == "") {
		state = state == "heading" ? state : "gap"
	} else {
		if (state == "gap")
			print line ~ /^ / ? ".IP" : ".PP"
		sub(/^ +/, "", line)
		put(prose(line))
		state = "text"
	}
	if (fence)
		state = "gap"
}

BEGIN {
	glyph["\\"] = "\\e"
	glyph["-"] = "\\-"
	glyph["'"] = "\\(aq"
	glyph["\""] = "\\(dq"
	glyph["^"] = "\\(ha"
	glyph["~"] = "\\(ti"
}

function begin_page(title,    count, path) {
	count = split(FILENAME, path, /[.\/]/)
	printf ".TH %s %s \"\" \"Weft %s\" \"Weft Manual\"\n", \
	       escape(toupper(path[count - 2]), 1), path[count - 1], version
	# After each example, groff restores hyphenation to the value of HY.
	print ".nr HY 0\n.nh\n.ad l\n.SH NAME\n" escape(title, 1)
}
