package local

import (
	"net"
	"slices"
	"testing"
)

func TestAReservedPortGoesOnlyToTheServerThatNamesIt(t *testing.T) {
	ports, err := reservePorts(200)
	if err != nil {
		t.Fatal(err)
	}
	defer ports.release()
	listen := func(address string) string {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		return listener.Addr().String()
	}
	for range 2000 {
		if given := listen(host + ":0"); slices.Contains(ports.addresses, given) {
			t.Fatalf("%s was given to another program", given)
		}
	}
	for _, address := range ports.addresses {
		listen(address)
	}
}
