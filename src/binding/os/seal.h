/* A sealed process can compute, read files and use the descriptors that it has, but can change
 * nothing else: any other system call kills it with SIGSYS before it takes effect. A search may
 * leave such a process out, or start it again, and nobody can tell. It is no security measure. */
#ifndef RANKLAB_SEAL_H
#define RANKLAB_SEAL_H

/* Seals the calling process and what it executes. If the kernel refuses, it dies of SIGSYS. */
void seal_process(void);

#endif
