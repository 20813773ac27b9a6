/* The limit on this process's open files. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>

/* As far as the hard limit allows. */
void descriptors_raise_limit(void);
/* As it was before that, for the programs that weft runs. */
struct rlimit descriptors_given_limit(void);
/* Whether only so few are left as a recording needs for its buffers and its trace. */
bool descriptors_are_scarce(void);
