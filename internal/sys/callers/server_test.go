package callers

import (
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestOnlyHeldAndTrustedConnectionsOutlastAFlood(t *testing.T) {
	inner, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	arrived, flooded := make(chan struct{}), make(chan struct{})
	routes := http.NewServeMux()
	routes.HandleFunc("/held", func(w http.ResponseWriter, r *http.Request) {
		Hold(r)
		arrived <- struct{}{}
		<-flooded
	})
	routes.HandleFunc("/taken", func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		arrived <- struct{}{}
		<-flooded
		_, _ = io.WriteString(conn, "still here")
	})
	server := NewServer(routes)
	// Only the flood may end a connection here.
	server.ReadTimeout = 0
	defer server.Close()
	go func() { _ = server.Serve(Limit(inner)) }()
	send := func(text string) net.Conn {
		conn, err := net.Dial("tcp", inner.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(wait.Patience))
		_, _ = io.WriteString(conn, text)
		return conn
	}
	held, taken := send("GET /held HTTP/1.0\r\n\r\n"), send("GET /taken HTTP/1.0\r\n\r\n")
	<-arrived
	<-arrived
	silent := send("")
	for range connectionLimit {
		send("")
	}
	if _, err := io.ReadAll(silent); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the oldest silent connection is still open")
	}
	close(flooded)
	for name, conn := range map[string]net.Conn{"held": held, "taken over": taken} {
		if answer, err := io.ReadAll(conn); len(answer) == 0 {
			t.Errorf("the one that was %s got no answer: %v", name, err)
		}
	}
}
