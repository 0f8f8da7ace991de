package main

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/restore"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
)

const (
	// A dump is connected to dumpSocket, in the site's RunDir, for as long as it lasts.
	dumpSocket = "/dump"
	// dumpWait is how long a pod that was made for a dump waits for it.
	dumpWait = 5 * time.Minute
)

// awaitDump keeps a pod alive until its dump has ended, however the command that made it ends.
// The dump cannot be the pod's own process, whose output would reach the node's logs.
func awaitDump() error {
	listener, err := net.Listen("unix", layout.RunDir+dumpSocket)
	if err != nil {
		return err
	}
	giveUp := time.AfterFunc(dumpWait, func() { listener.Close() })
	conn, err := listener.Accept()
	if err != nil {
		return errors.New("no dump has begun")
	}
	giveUp.Stop()
	_, _ = io.Copy(io.Discard, conn) // any end will do
	// The dump's last output may still be on its way.
	time.Sleep(time.Minute)
	return nil
}

// output sends what is written as events.
type output func(job.Event)

func (tell output) Write(data []byte) (int, error) {
	tell(job.Event{Output: data})
	return len(data), nil
}

func dump(ctx context.Context, j job.Job, tell func(job.Event)) error {
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := (supervisor.Client{RunDir: j.Site.RunDir}).Await(starting); err != nil {
		return err
	}
	// Only a pod has anything listening.
	if conn, err := net.Dial("unix", j.Site.RunDir+dumpSocket); err == nil {
		defer conn.Close()
	}
	// If the command that asked for it is killed, nobody else removes the copy.
	signal.Ignore(syscall.SIGPIPE)
	err := restore.Dump(ctx, j, &job.Meter{Tell: tell}, output(tell))
	if ctx.Err() != nil {
		_ = os.RemoveAll(j.Site.DataDir)
		_ = os.RemoveAll(j.Site.DataDir + ".tablespaces")
	}
	return err
}
