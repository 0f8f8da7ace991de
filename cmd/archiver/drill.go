package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/backup/restore"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
)

// drillStall is how long a drill may take for a twentieth of a step, or for its query.
const drillStall = 24 * time.Hour

var errStalled = errors.New("it made no progress for a day")

func drillOnHost(ctx context.Context, j job.Job, tell func(job.Event)) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	stall := time.AfterFunc(drillStall, func() { giveUp(errStalled) })
	defer stall.Stop()
	meter := &job.Meter{Tell: func(event job.Event) {
		stall.Reset(drillStall)
		tell(event)
	}}
	restored, err := restore.Drill(ctx, j, meter)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	meter.Finish(restored)
	return nil
}

// drill leaves its result where Kubernetes shows it to the operator.
func drill() error {
	// This does not wait for the work to end, which a volume that hangs would keep it from.
	stall := time.AfterFunc(drillStall, func() {
		logrus.Fatal(leaveResult(report.Backup{}, errStalled))
	})
	restored, err := runDrill(func() { stall.Reset(drillStall) })
	stall.Stop()
	return leaveResult(restored, err)
}

func leaveResult(restored report.Backup, err error) error {
	var result report.Work
	result.Backup = &restored
	if err != nil {
		result.Failure = fmt.Sprintf("%.1000s", err)
	}
	message, _ := json.Marshal(result) // no field can fail
	return errors.Join(err, os.WriteFile("/dev/termination-log", message, 0o600))
}

func runDrill(advanced func()) (report.Backup, error) {
	encoded, err := os.ReadFile(layout.AgentDir + "/" + layout.StateKey)
	if err != nil {
		return report.Backup{}, err
	}
	state, err := desired.Decode(encoded)
	if err != nil {
		return report.Backup{}, err
	}
	ctx := context.Background()
	if err := (supervisor.Client{RunDir: layout.RunDir}).Await(ctx); err != nil {
		return report.Backup{}, err
	}
	site := job.SiteOf(&state, layout.DataDir+"/pgdata", layout.RunDir)
	j := job.Job{Site: site, Backup: state.Backup, Drill: state.Orders.Drill}
	return restore.Drill(ctx, j, &job.Meter{Tell: func(event job.Event) {
		advanced()
		logrus.WithField("percent", event.Work.Percent).Info(event.Work.Step)
	}})
}
