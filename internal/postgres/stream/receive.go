package stream

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// backlog is how many messages, of at most 128 KiB, may wait for the disk.
const backlog = 16

// Sink is where received WAL goes.
type Sink interface {
	// Append prepares for an origin's WAL. It fails unless that goes on from the sink's own.
	Append(origin Origin) (Appender, error)
}

// Appender adds the WAL of one timeline to a Sink.
type Appender interface {
	// At is where the next byte belongs.
	At() ha.LSN
	SegmentSize() ha.LSN
	Write(data []byte) error
	// Commit returns once all that was written is on disk.
	Commit() error
	Close() error
}

// Receiver takes a server's WAL as a standby would, and acknowledges it once it is on disk.
type Receiver struct {
	Dial Dialer
	// Timeline is the one that the server is on, or is being promoted to.
	Timeline ha.Timeline
	// Slot names the one to use, if any, each time that the receiver has connected. It may be nil.
	Slot func() string
	Sink Sink
	// Applied gives the WAL that readers can see. Without it, all counts as applied, since there are no readers.
	Applied func() ha.LSN
	// KeepXmin is how long the slot goes on holding back vacuum for a standby's queries. A receiver
	// sends no feedback that would move it on.
	KeepXmin time.Duration
	// Changed is called when the stream begins or ends, when it reaches the end that the server
	// had when it began, and otherwise after each megabyte.
	Changed func()
	Log     *logrus.Entry

	began     time.Time
	streaming atomic.Bool
	// hangUp ends the present connection.
	hangUp  atomic.Pointer[context.CancelFunc]
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Start has the receiver stream until Stop, and connect again whenever it must.
func (r *Receiver) Start() {
	ctx, stop := context.WithCancel(context.Background())
	r.stop = stop
	r.began = time.Now()
	r.running.Go(func() { r.receive(ctx) })
}

// Stop returns once nothing more is written or acknowledged. It does nothing to a nil receiver.
func (r *Receiver) Stop() {
	if r != nil {
		r.stop()
		r.running.Wait()
	}
}

// Reconnect has the receiver dial again.
func (r *Receiver) Reconnect() {
	if hangUp := r.hangUp.Load(); hangUp != nil {
		(*hangUp)()
	}
}

// Streaming reports whether the server has taken the receiver on. It is false of a nil receiver.
func (r *Receiver) Streaming() bool { return r != nil && r.streaming.Load() }

// receive tries again quickly at first, since a commit may be waiting.
func (r *Receiver) receive(ctx context.Context) {
	lostAt := time.Now()
	var logged string
	var pause time.Duration
	for retry.Sleep(ctx, pause) == nil {
		progressed, err := r.stream(ctx)
		r.streaming.Store(false)
		r.Changed()
		if progressed {
			lostAt = time.Now()
			logged = ""
		}
		if err == nil {
			// A stretch has ended, and the next can be asked for at once.
			pause = 0
			continue
		}
		lostFor := time.Since(lostAt)
		if lostFor > time.Second && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			r.Log.WithError(err).Warn("Could not take the leader's WAL")
		}
		pause = min(10*time.Millisecond+lostFor/20, 500*time.Millisecond)
	}
}

// stream takes one stretch of WAL, and gives no error at the end of that.
func (r *Receiver) stream(ctx context.Context) (progressed bool, err error) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	r.hangUp.Store(&hangUp)
	opening, cancel := context.WithTimeout(ctx, SilenceLimit)
	defer cancel()
	conn, err := r.Dial(opening)
	if err != nil {
		return false, err
	}
	socket := conn.Conn()
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	origin, err := Identify(opening, conn, r.Timeline)
	if err != nil {
		return false, err
	}
	out, err := r.Sink.Append(origin)
	if err != nil {
		return false, err
	}
	defer out.Close()

	start := out.At()
	from, stop := nextStretch(origin.History, start, out.SegmentSize())
	slot := ""
	if r.Slot != nil && r.Slot() != "" {
		slot = "SLOT " + r.Slot() + " "
	}
	command := fmt.Sprintf("START_REPLICATION %sPHYSICAL %s TIMELINE %d", slot, from.LSN, from.Timeline)
	if err := startCopy(ctx, conn, command); err != nil {
		return false, err
	}
	err = r.copy(ctx, conn, out, origin.History.End.LSN, stop)
	return out.At() != start, err
}

// endless is the stop of a stretch on the server's own timeline.
const endless = ^ha.LSN(0)

// nextStretch gives what to ask for in order to get the WAL from start, and where to stop taking it.
//
// Of a segment in which timelines fork, a server may have only the last one's file. A WAL sender
// fails if it is asked for an earlier timeline there, or if one of its messages reaches into it.
func nextStretch(history ha.History, start, segmentSize ha.LSN) (from ha.Position, stop ha.LSN) {
	from = ha.Position{Timeline: wal.TimelineOfFile(history, start, segmentSize), LSN: start}
	next := slices.IndexFunc(history.Forks, func(fork ha.Position) bool { return start < fork.LSN })
	if next < 0 {
		return from, endless
	}
	fork := history.Forks[next].LSN
	forkSegment := fork - fork%segmentSize
	if start >= forkSegment {
		return from, fork
	}
	from.LSN -= start % chunkSize
	return from, forkSegment
}

// copy acknowledges WAL once it is on disk. What arrives during one flush shares the next.
func (r *Receiver) copy(ctx context.Context, conn *pgconn.PgConn, out Appender, goal, stop ha.LSN) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	messages := make(chan []byte, backlog)
	go func() {
		defer close(messages)
		end(readCopy(ctx, conn.Frontend(), messages))
	}()
	idle := time.NewTicker(ha.ReplyInterval)
	defer idle.Stop()
	holdsXmin := true
	for out.At() < stop {
		// The first reply asks for one, which shows that the server has not turned us away.
		if err := r.acknowledge(conn, out.At(), !r.Streaming()); err != nil {
			return err
		}
		if holdsXmin && time.Since(r.began) >= r.KeepXmin {
			holdsXmin = false
			if err := releaseXmin(conn); err != nil {
				return err
			}
		}
		before := out.At()
		select {
		case <-idle.C:
			continue
		case message, open := <-messages:
			if !open {
				return context.Cause(ctx)
			}
			err := take(out, message, stop)
			for waiting := len(messages); waiting > 0 && err == nil; waiting-- {
				err = take(out, <-messages, stop)
			}
			if err != nil {
				return err
			}
		}
		if err := out.Commit(); err != nil {
			return err
		}
		began := !r.streaming.Swap(true)
		reachedGoal := before < goal && goal <= out.At()
		if began || reachedGoal || before>>20 != out.At()>>20 {
			r.Changed()
		}
	}
	return nil
}

func readCopy(ctx context.Context, from *pgproto3.Frontend, into chan<- []byte) error {
	for {
		message, err := from.Receive()
		switch message := message.(type) {
		case nil:
			return err
		case *pgproto3.CopyData:
			select {
			case into <- bytes.Clone(message.Data):
			case <-ctx.Done():
				return nil
			}
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return errors.New("the leader ended the stream")
		}
	}
}

// take writes the WAL in a message that is new and comes before stop.
func take(out Appender, message []byte, stop ha.LSN) error {
	if len(message) < walDataHeader || message[0] != walData || out.At() == stop {
		return nil
	}
	start := ha.LSN(binary.BigEndian.Uint64(message[1:]))
	if start > out.At() {
		return fmt.Errorf("got WAL from %s where %s was due", start, out.At())
	}
	data := message[walDataHeader:]
	data = data[min(ha.LSN(len(data)), out.At()-start):]
	return out.Write(data[:min(ha.LSN(len(data)), stop-out.At())])
}

func (r *Receiver) acknowledge(conn *pgconn.PgConn, flushed ha.LSN, askReply bool) error {
	applied := flushed
	if r.Applied != nil {
		applied = min(flushed, r.Applied())
	}
	data := append(streamMessage(standbyStatus, flushed, flushed, applied), 0)
	if askReply {
		data[len(data)-1] = 1
	}
	return sendCopyData(conn, data)
}

// releaseXmin sends feedback whose two transaction ids and their epochs are zero.
func releaseXmin(conn *pgconn.PgConn) error {
	return sendCopyData(conn, append(streamMessage(standbyFeedback), make([]byte, 16)...))
}

func sendCopyData(conn *pgconn.PgConn, data []byte) error {
	encoded, err := (&pgproto3.CopyData{Data: data}).Encode(nil)
	if err != nil {
		return err
	}
	_, err = conn.Conn().Write(encoded)
	return err
}
