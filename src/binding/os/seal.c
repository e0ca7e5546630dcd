#include "seal.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* With no way to open a descriptor for writing, a write can reach only the runner. */
static const unsigned HARMLESS[] = {
    SYS_read,
    SYS_sendto,
    SYS_write,
    SYS_mmap,
    SYS_mprotect,
    SYS_munmap,
    SYS_mremap,
    SYS_madvise,
    SYS_brk,
    SYS_close,
    SYS_newfstatat,
    SYS_fstat,
    SYS_statx,
    SYS_pread64,
    SYS_readv,
    SYS_writev,
    SYS_recvfrom,
    SYS_lseek,
    SYS_readlinkat,
    SYS_faccessat,
    SYS_getdents64,
    SYS_getcwd,
    SYS_chdir,
    SYS_fcntl,
    SYS_ioctl,
    SYS_dup,
    SYS_dup3,
    SYS_execve,
    SYS_exit_group,
    SYS_futex,
    SYS_rseq,
    SYS_prlimit64,
    SYS_set_tid_address,
    SYS_getrandom,
    SYS_set_robust_list,
    SYS_rt_sigaction,
    SYS_sigaltstack,
    SYS_rt_sigprocmask,
    SYS_uname,
    SYS_sysinfo,
    SYS_getpid,
    SYS_getppid,
    SYS_gettid,
    SYS_getuid,
    SYS_geteuid,
    SYS_getgid,
    SYS_getegid,
    SYS_clock_gettime,
    SYS_getrusage,
    SYS_times,
    SYS_sched_yield,
    SYS_gettimeofday,
    SYS_clock_nanosleep,
    SYS_sched_getaffinity,
#ifdef __x86_64__
    SYS_access,
    SYS_readlink,
    SYS_arch_prctl,
    SYS_dup2,
#endif
};

enum { COUNT = sizeof HARMLESS / sizeof *HARMLESS, WRITING = O_ACCMODE | O_CREAT | O_TRUNC };

#define LOAD(field)                                                                                \
    ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field)))
#define SKIP(test, value, if_so, if_not)                                                           \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_so, if_not))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))

void seal_process(void)
{
    struct sock_filter code[COUNT + 7], *next = code;
    /* This keeps the kernel from trying the filter on every call in advance, which is slow. */
    *next++ = LOAD(args[0]);
    *next++ = LOAD(nr);
    for (unsigned at = 0; at < COUNT; at++)
        *next++ = SKIP(BPF_JEQ, HARMLESS[at], (unsigned char)(COUNT - at + 3), 0);
    *next++ = SKIP(BPF_JEQ, SYS_openat, 0, 2);
    *next++ = LOAD(args[2]);
    *next++ = SKIP(BPF_JSET, WRITING, 0, 1);
    *next++ = RETURN(SECCOMP_RET_KILL_PROCESS);
    *next++ = RETURN(SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {(unsigned short)(next - code), code};

    /* Unlike 0, a limit of 1 also keeps a core from a program that collects them. */
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) != 0)
        (void)raise(SIGSYS);
}
