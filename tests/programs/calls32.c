/* Makes system calls as a 32-bit x86 program does. It must be linked at a low, fixed address. */
#include <arpa/inet.h>
#include <linux/net.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "common.h"

enum { SOCKETCALL = 102, IPC = 117 };

#define LOW(pointer) ((uint32_t)(uintptr_t)(pointer))
#define CALL(number, ...) call32(number, (uint32_t[6]){ __VA_ARGS__ })

static int call32(long number, const uint32_t *arguments)
{
	__asm__ volatile("mov %%rbp, %%r12; mov %k6, %%ebp; int $0x80; mov %%r12, %%rbp"
			 : "+a"(number)
			 : "b"(arguments[0]), "c"(arguments[1]), "d"(arguments[2]),
			   "S"(arguments[3]), "D"(arguments[4]), "r"(arguments[5])
			 : "memory", "r8", "r9", "r10", "r11", "r12");
	return (int)number;
}

#define SOCKET_CALL(operation, ...) socket_call(operation, (uint32_t[6]){ __VA_ARGS__ })

static int socket_call(uint32_t operation, const uint32_t *arguments)
{
	static uint32_t words[6];
	memcpy(words, arguments, sizeof(words));
	return CALL(SOCKETCALL, operation, LOW(words));
}

static void renamed_calls(void)
{
	CALL(195, LOW("/no/where"), 0);		/* stat64 */
	CALL(192, 0, 8192, 1, 2, -1, 0x300000); /* mmap2 */
	CALL(140, -1, 5, 7, 0, 1);		/* _llseek */
	CALL(221, -1, 3);			/* fcntl64 */
	CALL(199, 0);				/* getuid32 */
	CALL(403, 1, 0);			/* clock_gettime64 */
	CALL(422, 0, 1, 9);			/* futex_time64 */
	CALL(180, -1, 0, 3, 1, 1);		/* pread64 */
}

static void socket_calls(void)
{
	static struct sockaddr_in address;
	static socklen_t size = sizeof(address);
	address = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	int fd = SOCKET_CALL(SYS_SOCKET, AF_INET, SOCK_DGRAM, 0);
	check(SOCKET_CALL(SYS_BIND, fd, LOW(&address), size) == 0);
	check(SOCKET_CALL(SYS_GETSOCKNAME, fd, LOW(&address), LOW(&size)) == 0);
	SOCKET_CALL(SYS_SEND, -1, 0, 5, 0, 77, 77);

	// These arguments are in a page that this process has not touched.
	int file = memfd_create("untouched", 0);
	check(write(file, (uint32_t[]){ -1, 42 }, 8) == 8);
	void *untouched = mmap(NULL, 8, PROT_READ, MAP_PRIVATE | MAP_32BIT, file, 0);
	CALL(SOCKETCALL, SYS_LISTEN, LOW(untouched));
	CALL(SOCKETCALL, SYS_SHUTDOWN, 8);
	CALL(SOCKETCALL, 99, 0);
}

static void ipc_calls(void)
{
	static uint32_t buffer_and_type[2];
	buffer_and_type[1] = 6;
	CALL(IPC, 1, -1, 2, 0, 64);		       /* semop */
	CALL(IPC, 12, -1, 3, 0, LOW(buffer_and_type)); /* msgrcv */
	CALL(IPC, 1 << 16 | 12, -1, 3, 0, 0, 7);
}

int main(void)
{
	renamed_calls();
	socket_calls();
	ipc_calls();
	return 0;
}
