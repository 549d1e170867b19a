/* bpf.h: runs a seccomp filter, which is a classic BPF program, to learn what the kernel would do with a call. */
#ifndef HEAPWIRE_AGENT_LINUX_OS_BPF_H
#define HEAPWIRE_AGENT_LINUX_OS_BPF_H

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>

/* Returns a SECCOMP_RET_ value. It is that for killing if the program is malformed, or if it reads the instruction
 * pointer, which is not known ahead. */
uint32_t bpf_run(const struct sock_filter *program, size_t length, const struct seccomp_data *call);

#endif
