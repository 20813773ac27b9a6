# Reads the Markdown sources of manual pages, for make-man.awk and make-help.awk. Give this file to
# awk first, with its own -f. The other script defines two functions:
#
#	begin_page(title)   gets the text of a page's first line
#	convert(line)       gets each further line, with the includes expanded
#
# An include is a link such as [Title](parts/PART.md), alone on its line or in its list item. It is
# written as a link so that a reader who browses the Markdown can follow it.

function fail(message) {
	print FILENAME ": " message | "cat >&2"
	exit 1
}

# `path` is the file that has the line. The target of an include is relative to that file.
function expand(line, path,    status) {
	if (line !~ /^(- )?\[.*\]\((parts\/)?[-a-z]+\.md\)$/) {
		convert(line)
		return
	}
	gsub(/^.*\(|\)$/, "", line)
	sub(/[^\/]*$/, line, path)
	while ((status = (getline line < path)) > 0)
		expand(line, path)
	if (status < 0)
		fail("cannot read " path)
	close(path)
}

FNR == 1 {
	begin_page(substr($0, 3))
	next
}

{ expand($0, FILENAME) }
