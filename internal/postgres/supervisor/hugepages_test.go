package supervisor

import (
	"errors"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

// tryMapping reserves nothing, so it succeeds on a machine without huge pages, as it does in a pod.
func tryMapping(size, flags int) error {
	mapped, err := unix.Mmap(-1, 0, size, unix.PROT_NONE, unix.MAP_SHARED|unix.MAP_ANON|unix.MAP_NORESERVE|flags)
	if err != nil {
		return err
	}
	return unix.Munmap(mapped)
}

func TestHugePagesBeyondTheLimitAreRefused(t *testing.T) {
	const inChild = "HOWDAH_TEST_LIMITED"
	if os.Getenv(inChild) == "" {
		// A limit cannot be lifted, so it gets a process of its own.
		child := exec.Command(os.Args[0], "-test.run="+t.Name())
		child.Env = append(os.Environ(), inChild+"=1")
		if out, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	const page = 2 << 20
	for _, limit := range []int{5 << 30, 1 << 30, 0} {
		if err := tryMapping(limit+page, unix.MAP_HUGETLB); err != nil {
			t.Fatalf("before the limit of %d: %v", limit, err)
		}
		if err := LimitHugePages(uint64(limit)); err != nil {
			t.Fatal(err)
		}
		for _, size := range []int{page, 1 << 30, 3 << 30, 5 << 30, limit + page, 8 << 30} {
			if err := tryMapping(size, unix.MAP_HUGETLB); errors.Is(err, unix.ENOMEM) != (size > limit) {
				t.Errorf("%d bytes of huge pages under a limit of %d: %v", size, limit, err)
			}
			if err := tryMapping(size, 0); err != nil {
				t.Errorf("%d bytes of ordinary pages: %v", size, err)
			}
		}
	}
}
