/*
 * What the fuzz targets share. A target parses its input and then uses the result. Whatever the
 * input says, it starts no command, signals nobody, connects nowhere, and writes only in
 * fuzz_directory().
 */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#include "base/cursor.h"
#include "base/error.h"
#include "event/type.h"

/* Runs the target on one input. Each target defines this function. No NUL follows `data`. */
void fuzz(const char *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/*
 * A target may define LLVMFuzzerCustomMutator() to replace libFuzzer's own LLVMFuzzerMutate(). Both
 * change `data` in place, within `room` bytes, and return its new size.
 */
size_t LLVMFuzzerMutate(char *data, size_t size, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed);
/*
 * Helps a custom mutator: replaces the part `old` of `data` with `new`, unless the result would
 * exceed `room`. Returns the size of the data afterwards.
 */
size_t fuzz_replace(char *data, size_t size, size_t room, struct cursor old, struct cursor new);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Returns whether `err` is NULL. Otherwise checks that the error has a message, and destroys it. */
bool succeeds(struct error *err);

/* Notes that the input got through the parser and was used, as every seed must. */
void fuzz_used(void);
/* Returns whether fuzz_used() has been called since the last call of this function. */
bool fuzz_take_used(void);

/* Returns a copy of the next line of `input`, for the caller to free, or NULL at the end. */
char *fuzz_line(struct cursor *input);
#define PART_END "\n--part--\n"
/* Returns the next part of binary `input`, up to PART_END. At the end the result is empty. */
struct cursor fuzz_part(struct cursor *input);

/*
 * Returns a private temporary directory. The first call creates it and makes it the run directory.
 * It is removed when the process exits.
 */
const char *fuzz_directory(void);
/* Writes the file `name` in fuzz_directory(). Returns its path, valid until the next call. */
const char *fuzz_file(const char *name, struct cursor contents);
/* Removes the directory `name` in fuzz_directory(), with all that it holds. */
void fuzz_remove(const char *name);

/* Returns sample event types of applications and of the kernel, with many shapes of field. */
const struct event_type *const *fuzz_types(size_t *count);
