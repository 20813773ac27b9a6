/* The source "syscall:", with its calls, their special arguments, and their programs. */
#pragma once

#include <stdbool.h>

bool syscall_exists(const char *name);
