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

/* Each target defines it. The data is not followed by a NUL. */
void fuzz(const char *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A target may define the second, in the place of libFuzzer's own. Both give the new size. */
size_t LLVMFuzzerMutate(char *data, size_t size, size_t room) __attribute__((weak));
size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t room, unsigned seed);
/* For that: replaces a piece of the data, if there is room. */
size_t fuzz_replace(char *data, size_t size, size_t room, struct cursor old, struct cursor new);

#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
_Noreturn void fuzz_fail(const char *file, int line, const char *condition);

/* Destroys the error, which must have a message. */
bool succeeds(struct error *err);

/* Says that the input got through the parser and was used, as every seed must. */
void fuzz_used(void);
bool fuzz_take_used(void);

/* The next line, in memory of its own for the caller to free. NULL at the end. */
char *fuzz_line(struct cursor *input);
/* The same for binary input, whose parts end with PART_END. Empty at the end. */
#define PART_END "\n--part--\n"
struct cursor fuzz_part(struct cursor *input);

/* A private folder, which is the run folder from then on, and goes when the process exits. */
const char *fuzz_directory(void);
/* Replaces a file in it. The path lasts until the next call. */
const char *fuzz_file(const char *name, struct cursor contents);
/* Removes a folder in it, with all that it holds. */
void fuzz_remove(const char *name);

/* Event types of applications and of the kernel, with fields of every shape. */
const struct event_type *const *fuzz_types(size_t *count);
