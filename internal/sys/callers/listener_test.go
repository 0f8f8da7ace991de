package callers

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerWithoutDeadlinesMayTakeAnyTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		served := &conn{Conn: near, crowd: newCrowd()}
		defer served.Close()
		_ = served.SetDeadline(time.Now().Add(time.Second))
		LiftDeadlines(served)
		go func() {
			time.Sleep(time.Hour)
			_, _ = io.CopyN(far, far, 1)
		}()
		if _, err := served.Write([]byte{1}); err != nil {
			t.Error(err)
		}
		if _, err := served.Read(make([]byte, 1)); err != nil {
			t.Error(err)
		}
	})
}
