package mirror

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

func TestAClosedGateKeepsItsSubscriberAlive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		data := make([]byte, beginSize-headerSize)
		data[0] = 'w'
		data[beginAt-headerSize] = 'B'
		begin, _ := (&pgproto3.CopyData{Data: data}).Encode(nil)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		closed := &gate{changed: make(chan struct{})}
		var passed bytes.Buffer

		_ = closed.relay(ctx, &passed, bytes.NewReader(begin))

		keepalives := bytes.Count(passed.Bytes(), keepalive(0))
		if keepalives < 10 || passed.Len() != keepalives*len(keepalive(0)) {
			t.Errorf("in a minute, %d bytes have passed, with %d keepalives", passed.Len(), keepalives)
		}
	})
}
