/*
 * Slews the system's clock to and fro, as hard as chrony may, until SIGTERM. Only for a guest.
 * Usage: slews MS, which is the time between two changes. It prints a line after the first.
 */
#include <signal.h>
#include <sys/timex.h>

#include "common.h"

enum { USUAL_TICK_US = 10000, SLEW_US = 833 };

static volatile sig_atomic_t has_ended;

static void end(int signal_number)
{
	has_ended = signal_number;
}

static void set_tick(long microseconds)
{
	check(adjtimex(&(struct timex){ .modes = ADJ_TICK, .tick = microseconds }) >= 0);
}

int main(int argc, char **argv)
{
	check(argc == 2 && signal(SIGTERM, end) != SIG_ERR);
	set_tick(USUAL_TICK_US + SLEW_US);
	check(write(STDOUT_FILENO, "\n", 1) == 1);
	for (long slew = -SLEW_US; !has_ended; slew = -slew) {
		usleep(1000 * number(argv[1]));
		set_tick(USUAL_TICK_US + slew);
	}
	set_tick(USUAL_TICK_US);
	return 0;
}
