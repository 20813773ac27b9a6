/* Include ctf/read/reader.h instead. */
#pragma once

#include "ctf/read/reader.h"
