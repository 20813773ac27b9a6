/* A row of the table of weft's own commands, which dispatch and completion both read. */
#pragma once

struct command_entry {
	const char *name; /* NULL ends the table */
	/* Takes the arguments after the command's name, and returns the exit status. */
	int (*run)(char **args);
};
