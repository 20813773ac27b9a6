/*
 * Stops writers at libweft's instructions, and has another write meanwhile.
 * Usage: at_instruction KILLS SEED, with the instructions' offsets in hex on the input.
 *
 * Writer 1 is stopped at each that it reaches, and goes on. Then writers from 2 on are each killed
 * at one of those: at all of them, or at about KILLS. It prints how many were reached, and for each
 * writer how many of its events had been begun and how many had returned.
 */
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "common.h"

WEFT_EVENT(test, plain, WEFT_U32(writer), WEFT_U64(n));
WEFT_EVENT(test, step, WEFT_U32(writer), WEFT_U64(n), WEFT_TEXT(fill));
WEFT_EVENT(test, runs, WEFT_U32(writer), WEFT_U64(n), WEFT_STRING(a), WEFT_STRING(b));

enum { PLACES_MAX = 1 << 16, CODE_MAX = 1 << 18, EVENTS = 24 };

#ifdef __x86_64__
static const unsigned char trap[] = { 0xcc };
#define BACK_TO_TRAP(registers) (--(registers).rip)
#else
static const unsigned char trap[] = { 0, 0, 0x20, 0xd4 };
#define BACK_TO_TRAP(registers) ((registers).pc)
#endif

static volatile struct ledger {
	long begun, returned;
} * ledgers;
static unsigned char *code;
static size_t places[PLACES_MAX], place_count, reached[PLACES_MAX], reached_count;
static int orders[2], answers[2];

/* The type is new to the catalog, and the survivor enters the same one. */
static void emit_fresh(uint32_t writer, uint64_t n, uint32_t kind)
{
	char name[32];
	snprintf(name, sizeof(name), "fresh%u", kind);
	static const struct weft_field fields[] = { { .name = "writer", "u32" },
						    { .name = "n", "u64" } };
	struct weft_defined *event = weft_define(
		&(struct weft_definition){ sizeof(struct weft_definition), "test", name,
					   WEFT_DEBUG_LINE, 0, fields, 2, sizeof(*fields) });
	check(event);
	weft_defined_emit(event, (struct weft_value[]){ { .as.bits = writer }, { .as.bits = n } },
			  2);
}

/* Each kind takes another way through the library, and together they fill some packets. */
static void emit(uint32_t writer, uint32_t fresh)
{
	uint64_t n = ledgers[writer].begun++;
	char fill[600] = { 0 };
	memset(fill, 'a' + (int)((writer + n) % 26), n % 5 == 2 ? 20 : sizeof(fill) - 1);
	if (n % 5 == 0 || !writer)
		emit_fresh(writer, n, fresh);
	else if (n % 5 == 1)
		weft_trace(test, plain, writer, n);
	else if (n % 5 == 4)
		weft_trace(test, runs, writer, n, "", fill);
	else
		weft_trace(test, step, writer, n, fill, strlen(fill));
	ledgers[writer].returned++;
}

static void start_survivor(void)
{
	check(pipe(orders) == 0 && pipe(answers) == 0);
	if (fork())
		return;
	close(orders[1]);
	for (uint32_t kind; read(orders[0], &kind, sizeof(kind)) > 0;) {
		emit(0, kind);
		check(write(answers[1], "", 1) == 1);
	}
	_exit(0);
}

static void have_survivor_write(uint32_t kind)
{
	check(write(orders[1], &kind, sizeof(kind)) > 0 && read(answers[0], &(char){ 0 }, 1) == 1);
}

/* Gives the descriptor of its memory. */
static int start_writer(uint32_t writer, pid_t *ret)
{
	if ((*ret = fork()) == 0) {
		check(ptrace(PTRACE_TRACEME, 0, 0, 0) == 0 && raise(SIGSTOP) == 0);
		for (int i = 0; i < EVENTS; i++)
			emit(writer, writer);
		_exit(0);
	}
	check(waitpid(*ret, NULL, 0) == *ret);
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/mem", *ret);
	return open(path, O_RDWR);
}

static void poke(int memory_fd, size_t place, const unsigned char *bytes)
{
	check(pwrite(memory_fd, bytes, sizeof(trap), (off_t)(code + place)) == sizeof(trap));
}

/* False if it has ended instead. */
static bool run_to_break(pid_t pid)
{
	int status;
	check(ptrace(PTRACE_CONT, pid, 0, 0) == 0 && waitpid(pid, &status, 0) == pid);
	check(status == 0 || (WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP));
	return status;
}

static void stop_everywhere(void)
{
	pid_t pid;
	int memory_fd = start_writer(1, &pid);
	static bool is_set[CODE_MAX];
	for (size_t i = 0; i < place_count; i++) {
		poke(memory_fd, places[i], trap);
		is_set[places[i]] = true;
	}
	while (run_to_break(pid)) {
		struct user_regs_struct registers;
		struct iovec set = { &registers, sizeof(registers) };
		check(ptrace(PTRACE_GETREGSET, pid, NT_PRSTATUS, &set) == 0);
		size_t place = BACK_TO_TRAP(registers) - (uintptr_t)code;
		// Or the kernel has already moved it out of a restartable sequence.
		if (place >= CODE_MAX || !is_set[place])
			continue;
		have_survivor_write(1);
		is_set[reached[reached_count++] = place] = false;
		poke(memory_fd, place, code + place);
		check(ptrace(PTRACE_SETREGSET, pid, NT_PRSTATUS, &set) == 0);
	}
	close(memory_fd);
}

static void kill_at(uint32_t writer, size_t place)
{
	pid_t pid;
	int memory_fd = start_writer(writer, &pid);
	poke(memory_fd, place, trap);
	close(memory_fd);
	if (run_to_break(pid))
		check(kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid);
	have_survivor_write(writer);
}

int main(int argc, char **argv)
{
	Dl_info library;
	check(argc == 3 && dladdr(dlsym(RTLD_DEFAULT, "weft_prepare"), &library));
	code = library.dli_fbase;
	for (char line[32]; fgets(line, sizeof(line), stdin); place_count++)
		check((places[place_count] = strtoul(line, NULL, 16)) < CODE_MAX);
	ledgers = mmap(NULL, PLACES_MAX * sizeof(*ledgers), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	start_survivor();
	stop_everywhere();

	uint32_t writers = 2;
	srandom(number(argv[2]));
	for (size_t i = 0; i < reached_count; i++)
		if (!number(argv[1]) || random() % (long)reached_count < number(argv[1]))
			kill_at(writers++, reached[i]);
	close(orders[1]);
	printf("%zu\n", reached_count);
	for (uint32_t writer = 0; writer < writers; writer++)
		printf("%ld %ld\n", ledgers[writer].begun, ledgers[writer].returned);
	return 0;
}
