/*
 * Runs the programs of exec: actions from a launcher process. The recorder's waitpid() does not see
 * the launcher, and the launcher adopts the programs' orphans. So none of these processes is taken
 * for a descendant of the COMMAND that is being traced.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/*
 * Forks the launcher, so call this before any thread is started. After `*ret_fd` is closed, the
 * launcher starts the programs that it has been given, and exits.
 */
struct error *exec_launcher_start(int *ret_fd);

/*
 * Asks the launcher at `fd` to run `program`, with `input` as its standard input. It never waits,
 * and returns false if too many programs are running or waiting already.
 */
bool exec_launcher_run(int fd, const char *program, const struct text *input);
