package agent

import (
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/sys/logging"
)

type logLine struct {
	at       time.Time
	level    logrus.Level
	message  string
	identity logging.Identity
	fields   logrus.Fields
}

// log is for the loop. It drops the line if the log is not being read. Each new term
// is logged, which is how all other lines come to carry it.
func (a *Agent) log(level logrus.Level, message string, fields logrus.Fields) {
	term := a.machine.Status().Record.Term
	identity := logging.Identity{Cluster: a.config.Cluster, Member: a.config.Name, Term: uint64(term)}
	logging.Identify(identity)
	select {
	case a.logs <- logLine{time.Now(), level, message, identity, fields}:
	default:
	}
}

func (a *Agent) writeLogs(done chan<- struct{}) {
	defer close(done)
	var shared logging.Identity
	for {
		select {
		case line := <-a.logs:
			if line.identity != shared && !a.Arbiter() {
				if err := line.identity.Share(a.config.RunDir); err != nil {
					a.config.Log.WithError(err).Debug("PostgreSQL's lines keep the old term")
				} else {
					shared = line.identity
				}
			}
			entry := a.config.Log.WithTime(line.at).WithFields(line.fields).WithField("term", line.identity.Term)
			entry.Log(line.level, line.message)
		case <-a.done:
			if len(a.logs) == 0 {
				return
			}
		}
	}
}
