package mirror

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// tunnelPort only names a socket.
const tunnelPort = 1

// tunnel is the socket at which the copy's subscriptions reach the source. So they need no password,
// no certificate and no address, and a gate can stop their stream between two transactions.
type tunnel struct {
	dir    string
	source Server
	// gates has one for each database, by the name that its subscription gives.
	gates map[string]*gate
	// close ends every connection.
	close context.CancelFunc
}

func openTunnel(ctx context.Context, dir string, source Server, databases []database) (*tunnel, error) {
	path := filepath.Join(dir, fmt.Sprint(".s.PGSQL.", tunnelPort))
	_ = os.Remove(path) // there is one only after a crash
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	t := &tunnel{dir: dir, source: source, gates: map[string]*gate{}}
	for _, db := range databases {
		t.gates[db.Slot] = &gate{database: db.Name, limit: noLimit, changed: make(chan struct{})}
	}
	ctx, cancel := context.WithCancel(ctx)
	t.close = func() {
		cancel()
		listener.Close()
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			// The subscription's worker logs a connection that has failed, and tries again.
			go func() { _ = t.serve(ctx, client) }()
		}
	}()
	return t, nil
}

func (t *tunnel) conninfo(db database, user string) string {
	return pgtext.Conninfo(map[string]string{
		"host":   t.dir,
		"port":   strconv.Itoa(tunnelPort),
		"user":   user,
		"dbname": db.Slot,
	})
}

func (t *tunnel) serve(ctx context.Context, client net.Conn) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { client.Close() })
	backend := pgproto3.NewBackend(client, client)
	message, err := backend.ReceiveStartupMessage()
	if err != nil {
		return err
	}
	startup, isStartup := message.(*pgproto3.StartupMessage)
	if !isStartup || t.gates[startup.Parameters["database"]] == nil {
		return errors.New("the caller is not one of the mirror's subscriptions")
	}
	gate := t.gates[startup.Parameters["database"]]
	login, err := t.logIn(ctx, gate.database, startup.Parameters)
	if err != nil {
		return err
	}
	server := login.Conn
	context.AfterFunc(ctx, func() { server.Close() })
	backend.Send(&pgproto3.AuthenticationOk{})
	for name, value := range login.ParameterStatuses {
		backend.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	backend.Send(&pgproto3.ReadyForQuery{TxStatus: login.TxStatus})
	if err := backend.Flush(); err != nil {
		return err
	}
	go func() {
		defer cancel()
		_, _ = io.Copy(server, client)
	}()
	return gate.relay(ctx, client, server)
}

// logIn takes from the subscription only how it wants its changes written.
func (t *tunnel) logIn(ctx context.Context, database string, asked map[string]string) (*pgconn.HijackedConn, error) {
	config, err := t.source(database)
	if err != nil {
		return nil, err
	}
	maps.Copy(config.RuntimeParams, map[string]string{
		"replication":        "database",
		"client_encoding":    asked["client_encoding"],
		"IntervalStyle":      "postgres",
		"extra_float_digits": "3",
		// The slot of a copy that has vanished is in use until then.
		"wal_sender_timeout": "30s",
	})
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, err
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn.Hijack()
}

const noLimit = ^ha.LSN(0)

// gate lets those transactions pass whose commits lie before its limit.
type gate struct {
	database string

	mutex   sync.Mutex
	limit   ha.LSN
	changed chan struct{}
}

func (g *gate) setLimit(limit ha.LSN) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.limit = limit
	close(g.changed)
	g.changed = make(chan struct{})
}

func (g *gate) state() (limit ha.LSN, changed <-chan struct{}) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	return g.limit, g.changed
}

// The first message of a transaction is a CopyData that holds an XLogData that holds a Begin.
const (
	headerSize   = 5
	beginAt      = headerSize + 25
	beginSize    = beginAt + 21
	relayBufSize = 64 << 10
)

// relay passes the server's messages on, one at a time and of any size.
func (g *gate) relay(ctx context.Context, client io.Writer, server io.Reader) error {
	in := bufio.NewReaderSize(server, relayBufSize)
	out := bufio.NewWriterSize(client, relayBufSize)
	for {
		if in.Buffered() < headerSize {
			if err := out.Flush(); err != nil {
				return err
			}
		}
		header, err := in.Peek(headerSize)
		if err != nil {
			return err
		}
		size := 1 + int64(binary.BigEndian.Uint32(header[1:]))
		if header[0] == 'd' && size == beginSize {
			if err := g.awaitPassage(ctx, out, in); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(out, in, size); err != nil {
			return err
		}
	}
}

// keepaliveInterval keeps a subscriber that is held up from timing out, which would count as a change that fails.
const keepaliveInterval = 5 * time.Second

// awaitPassage returns once the next message may pass.
func (g *gate) awaitPassage(ctx context.Context, out *bufio.Writer, in *bufio.Reader) error {
	message, err := in.Peek(beginSize)
	if err != nil || message[headerSize] != 'w' || message[beginAt] != 'B' {
		return err
	}
	commit := ha.LSN(binary.BigEndian.Uint64(message[beginAt+1:]))
	for {
		limit, changed := g.state()
		if commit < limit {
			return nil
		}
		// The subscriber learns from this that it has all before the limit.
		if _, err := out.Write(keepalive(limit)); err != nil {
			return err
		}
		if err := out.Flush(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-time.After(keepaliveInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func keepalive(end ha.LSN) []byte {
	const clockAndReplyFlag = 9
	data := binary.BigEndian.AppendUint64([]byte{'k'}, uint64(end))
	data = append(data, make([]byte, clockAndReplyFlag)...)
	message, _ := (&pgproto3.CopyData{Data: data}).Encode(nil) // only a huge one can fail
	return message
}
