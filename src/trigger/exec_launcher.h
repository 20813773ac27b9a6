/*
 * Runs triggers' programs from a process of its own. That is no child that the recorder waits for,
 * and it adopts their orphans, so that none of them counts among a COMMAND's descendants.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Before any thread is started. It ends, when it has run all that it was given, once the descriptor
 * is closed. */
struct error *exec_launcher_start(int *ret_fd);

/* It never waits. False if too many are running or waiting already. */
bool exec_launcher_run(int fd, const char *program, const struct text *input);
