/* The system calls that the agent makes, which a process's seccomp filters must allow. */
#pragma once

#include <stdint.h>
#include <sys/syscall.h>

#ifdef __x86_64__
/* If one of these failed, events would get wrong ids or times, or go missing uncounted. */
static const uint16_t agent_vital_calls[] = {
	SYS_arch_prctl, SYS_clock_gettime, SYS_close,	SYS_getpid,	      SYS_gettid,
	SYS_getresuid,	SYS_getresgid,	   SYS_geteuid, SYS_process_vm_readv, SYS_rseq,
};
static const uint16_t agent_other_calls[] = {
	SYS_faccessat, SYS_fallocate, SYS_fchmod,	  SYS_ftruncate,   SYS_futex,
	SYS_getcpu,    SYS_getcwd,    SYS_madvise,	  SYS_mkdirat,	   SYS_mmap,
	SYS_mprotect,  SYS_munlock,   SYS_munmap,	  SYS_newfstatat,  SYS_openat,
	SYS_prctl,     SYS_pread64,   SYS_prlimit64,	  SYS_pwrite64,	   SYS_process_vm_writev,
	SYS_read,      SYS_unlinkat,  SYS_rt_sigprocmask, SYS_sched_yield, SYS_sigaltstack,
};
static const uint16_t agent_counter_calls[] = { SYS_getrusage, SYS_perf_event_open, SYS_tgkill };
#endif
