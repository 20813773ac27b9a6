/* Tells how a program is started, which decides whether a library can be preloaded into it. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

/* Returns the path of the dynamic linker that a program asks for, or NULL. The caller frees it. */
char *elf_interpreter(Elf *elf);

/* Returns whether the file is a program that runs without a dynamic linker. */
bool elf_is_static_program(Elf *elf);

/* Returns whether the open file is set-uid or set-gid, or has file capabilities. */
bool file_raises_privileges(int fd);

/* Returns whether the file has code that was compiled from Go. */
bool elf_has_go(Elf *elf);
