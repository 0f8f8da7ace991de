package standalone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/store/etcdstore"
)

// pauseLimit is far above Patroni's usual loop_wait.
const pauseLimit = 2 * time.Minute

// Adopt pauses the Patroni cluster whose primary is on this host, and stores what
// the agents need to take it over. It changes nothing if they could not.
func Adopt(ctx context.Context, source patroni.Source, out io.Writer) error {
	file, findings, err := source.Load(ctx)
	if err = errors.Join(err, findings.Err()); err != nil {
		return err
	}
	config := agent.Config{}
	config.Name, config.DataDir, config.StateDir, config.Log = file.Name, file.DataDir, stateDir(file), logrus.WithField("cluster", file.Scope)
	if config.Store, err = etcdstore.New(file.Etcd, config.Log); err != nil {
		return err
	}
	m := newMember(file, config)
	if _, _, err := m.survey(ctx, out); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	for _, finding := range findings {
		if finding.Verdict == patroni.ReadOnly {
			fmt.Fprintln(out, finding)
		}
	}
	if err := file.Client.Call(ctx, http.MethodPatch, file.Address.API, "/config", `{"pause": true}`, new(patroni.Tree)); err != nil {
		return fmt.Errorf("pause Patroni: %w", err)
	}
	plan, err := m.handOver(ctx)
	if err != nil {
		return fmt.Errorf("run this again, or resume Patroni, which is now paused: %w", err)
	}
	order := slices.DeleteFunc(slices.Sorted(maps.Keys(plan.Members)), func(name string) bool { return name == plan.Leader })
	_, err = fmt.Fprintf(out, "Patroni is paused, and nothing fails over until the adoption ends.\n"+
		"On each host in turn, stop Patroni so that PostgreSQL goes on running, and start \"agent run\": %s.\n"+
		"When the last agent has started, each PostgreSQL is restarted once.\n", strings.Join(append(order, plan.Leader), ", "))
	return err
}

// handOver stores the plan once no Patroni can change the leader any more.
func (m *member) handOver(ctx context.Context) (plan adoption, err error) {
	ctx, cancel := context.WithTimeout(ctx, pauseLimit)
	defer cancel()
	var unpaused error
	if m.persist(ctx, "Waiting for every Patroni to pause", func(ctx context.Context) error {
		err := m.allPaused(ctx)
		if ctx.Err() == nil {
			unpaused = err
		}
		return err
	}) != nil {
		return plan, errors.Join(unpaused, ctx.Err())
	}
	plan, settings, err := m.survey(ctx, io.Discard)
	if err != nil {
		return plan, err
	}
	for name, address := range plan.Members {
		if err := agent.RegisterData(ctx, m.etcd, name, address); err != nil {
			return plan, err
		}
	}
	if _, err := m.settings.Change(ctx, func(patroni.Tree) (patroni.Tree, error) { return settings, nil }); err != nil {
		return plan, err
	}
	m.adoption.first = func() (adoption, error) { return plan, nil }
	return m.adoption.Change(ctx, func(earlier adoption) (adoption, error) { return plan.after(earlier), nil })
}

func (m *member) allPaused(ctx context.Context) error {
	plan, err := m.patroniMembers(ctx)
	for name, address := range plan.Members {
		var status struct{ Pause bool }
		if failure := m.file.Client.Call(ctx, http.MethodGet, address.API, "/patroni", "", &status); failure != nil {
			return failure
		} else if !status.Pause {
			err = errors.Join(err, fmt.Errorf("%s is not paused yet", name))
		}
	}
	return err
}
