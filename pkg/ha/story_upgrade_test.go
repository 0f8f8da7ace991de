package ha_test

import (
	"fmt"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// upgradeGap is how far beyond the old version's WAL the new version's begins.
const upgradeGap = 1000

func (a *agent) upgrade() ha.Outcome {
	end := ha.Position{Timeline: 1, LSN: a.pg.wal.End.LSN + upgradeGap}
	a.upgraded = &files{
		systemID: fmt.Sprint(a.world.random()),
		span:     span{wal: ha.History{End: end}, oldest: end.LSN},
		shutdown: ha.ShutdownAsPrimary,
		replayed: end.LSN,
	}
	a.say("runs pg_upgrade, whose data ends at %s", position(end))
	return ha.Outcome{SystemID: a.upgraded.systemID, History: a.upgraded.wal}
}

func (a *agent) link(task ha.Task) ha.Outcome {
	a.shutDown()
	if a.pg.wal.End != task.Lineage.End {
		a.say("cannot link its data, which ends at %s", position(a.pg.wal.End))
		return ha.Outcome{Result: ha.ResultFailed}
	}
	a.say("links its data to that of %s", task.From)
	a.upgraded = new(*a.world.member(task.From).upgraded)
	return ha.Outcome{}
}

func (a *agent) swapIn() {
	a.say("swaps in the new version's data")
	if a.world.store.record.Upgrade.By.Name == a.name {
		// The new data has timelines of its own.
		a.world.timelines = nil
	}
	a.replaceFiles(*a.upgraded)
}
