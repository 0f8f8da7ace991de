package standalone

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// drillFolder is made in the directory that the plan names, so that nothing else there is ever removed.
const drillFolder = "howdah-drill"

// driller runs the drills that the book gives to this member, beside its own server.
type driller struct {
	*keeper
	// started is that of the drill which runs, or has run last.
	started time.Time
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (d *driller) stop() {
	if d.cancel != nil {
		d.cancel()
	}
	d.running.Wait()
}

func (d *driller) follow(ctx context.Context, drill book.Drill) {
	isOwn := drill.Member == d.config.Name
	if isOwn && drill.Started.Equal(d.started) {
		return
	}
	d.stop()
	if !isOwn {
		return
	}
	d.started = drill.Started
	ctx, d.cancel = context.WithCancel(ctx)
	d.running.Go(func() {
		result := d.drill(ctx)
		if ctx.Err() != nil {
			return
		}
		if result.Failure == "" {
			d.config.Log.WithField("backup", result.Backup.ID).Info("A drill has passed")
		}
		_ = retry.Do(ctx, retry.Every(time.Second), func() error {
			return d.change(ctx, func(b *book.Book) error {
				b.Drill.End(drill.Started, time.Now().UTC(), result)
				return nil
			})
		})
	})
}

func (d *driller) drill(ctx context.Context) (result report.Work) {
	d.mutex.Lock()
	state, plan := d.applied, d.plan
	d.mutex.Unlock()
	if plan == nil || plan.Drill == nil {
		return report.Work{Failure: "the configuration of " + d.config.Name + " has no drill"}
	}
	folder := cmp.Or(plan.Drill.Dir, d.config.StateDir) + "/" + drillFolder + "-" + d.config.Name
	// A crash may have left the last drill's copy.
	err := os.RemoveAll(folder)
	if err == nil {
		err = os.Mkdir(folder, 0o700)
	}
	defer os.RemoveAll(folder)
	if err == nil {
		j := job.Job{
			Kind:   job.Drill,
			Site:   job.SiteOf(&state, folder+"/data", d.config.RunDir),
			Backup: state.Backup,
			Drill:  state.Orders.Drill,
		}
		err = job.Run(ctx, d.config.Archiver, j, func(event job.Event) { result = *event.Work })
	}
	if err != nil {
		return report.Work{Failure: fmt.Sprintf("%.1000s", err)}
	}
	return result
}
