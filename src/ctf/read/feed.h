/* Include ctf/read/reader.h instead. */
#pragma once

#include "ctf/read/reader.h"
#include "sink/spool.h"

spool_sink reader_feed;
