/* Applies rules to a trace's events, with the meaning that they would have had while recording. */
#pragma once

#include "ctf/read/reader.h"
#include "rule/rule.h"

struct sifter;

/* Both are borrowed. With merges, any exit has its entry's fields too. */
struct sifter *sifter_create(const struct rules *rules, const struct reader *reader, bool merges);
/* Whether the filters of some event were too long to bind, all rules together. */
bool sifter_has_failed(const struct sifter *sifter);
/* The contexts that filters name, and no event so far has had. */
uint64_t sifter_missed_contexts(const struct sifter *sifter);
void sifter_destroy(struct sifter *sifter);
void sifter_take_loss(struct sifter *sifter, const struct event *loss);
/*
 * Takes every event, in order. Gives it back, or NULL, or for a filter on a span's exit an exit
 * that has the entry's fields too. That holds until the next call.
 */
const struct event *sifter_pass(struct sifter *sifter, const struct event *event);
