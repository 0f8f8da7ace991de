package porttest

import (
	"fmt"
	"net"
	"os/exec"
	"sync"
	"testing"
)

func TestAPortCanBeTakenWhileOtherTestsStartPrograms(t *testing.T) {
	var starters sync.WaitGroup
	t.Cleanup(starters.Wait)
	for range 4 {
		starters.Go(func() {
			for t.Context().Err() == nil {
				_ = exec.Command("true").Run()
			}
		})
	}
	take := func(address string) {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
	}
	for range 500 {
		address := fmt.Sprint("127.0.0.1:", Free(t, "127.0.0.1"))
		take(address)
		AwaitFree(t, address)
		take(address)
	}
}
