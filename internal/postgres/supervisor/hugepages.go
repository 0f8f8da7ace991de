package supervisor

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// LimitHugePages has the kernel refuse this process and all its descendants any one mapping
// of huge pages that is larger than limit. PostgreSQL then takes ordinary pages.
//
// Many container runtimes let a mapping beyond a pod's limit succeed, and the process dies of
// SIGBUS when it touches the pages. huge_pages=off is no cure, since initdb cannot be given
// that before version 16.
func LimitHugePages(limit uint64) error {
	filter := hugePagesFilter(limit)
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// The thread that gives up new privileges must be the one that sets the filter.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("give up new privileges: %w", err)
	}
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	const operation = unix.SECCOMP_SET_MODE_FILTER
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, operation, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return fmt.Errorf("set a seccomp filter: %w", errno)
	}
	return nil
}

// The offsets in the kernel's seccomp_data, on a little-endian machine, for a call of mmap.
const (
	callNumber = 0
	lengthLow  = 24
	lengthHigh = 28
	mmapFlags  = 40
)

func hugePagesFilter(limit uint64) []unix.SockFilter {
	const refuse, allow = 9, 10
	var filter []unix.SockFilter
	load := func(offset uint32) {
		filter = append(filter, unix.SockFilter{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset})
	}
	// jump is given the places of two instructions, and counts from the one after itself.
	jump := func(test uint16, value uint32, ifTrue, ifFalse uint8) {
		next := uint8(len(filter) + 1)
		code := unix.BPF_JMP | unix.BPF_K | test
		filter = append(filter, unix.SockFilter{Code: code, K: value, Jt: ifTrue - next, Jf: ifFalse - next})
	}
	load(callNumber)
	jump(unix.BPF_JEQ, unix.SYS_MMAP, 2, allow)
	load(mmapFlags)
	jump(unix.BPF_JSET, unix.MAP_HUGETLB, 4, allow)
	load(lengthHigh)
	jump(unix.BPF_JGT, uint32(limit>>32), refuse, 6)
	jump(unix.BPF_JEQ, uint32(limit>>32), 7, allow)
	load(lengthLow)
	jump(unix.BPF_JGT, uint32(limit), refuse, allow)
	return append(filter,
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOMEM)},
		unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
}
