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
	if err != nil {
		return err
	}
	if err := findings.Err(); err != nil {
		return err
	}
	var config agent.Config
	config.Name = file.Name
	config.DataDir = file.DataDir
	config.StateDir = stateDir(file)
	config.Log = logrus.WithField("cluster", file.Scope)
	config.Store, err = etcdstore.New(file.Etcd, config.Log)
	if err != nil {
		return err
	}
	m := newMember(file, config)
	if _, _, err := m.preflight(ctx, out); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	for _, finding := range findings {
		if finding.Verdict == patroni.ReadOnly {
			fmt.Fprintln(out, finding)
		}
	}
	err = file.Client.Call(ctx, http.MethodPatch, file.Address.API, "/config", `{"pause": true}`, new(patroni.Tree))
	if err != nil {
		return fmt.Errorf("pause Patroni: %w", err)
	}
	plan, err := m.storePlan(ctx)
	if err != nil {
		return fmt.Errorf("run this again, or resume Patroni, which is now paused: %w", err)
	}
	standbys := without(slices.Sorted(maps.Keys(plan.Members)), []string{plan.Leader})
	order := strings.Join(append(standbys, plan.Leader), ", ")
	_, err = fmt.Fprintf(out, "Patroni is paused, and nothing fails over until the adoption ends.\n"+
		"On each host in turn, stop Patroni so that PostgreSQL goes on running, and start \"agent run\": %s.\n"+
		"When the last agent has started, each PostgreSQL is restarted once.\n", order)
	return err
}

// storePlan stores the addresses, the settings and the plan, once no Patroni can change the leader any more.
func (m *member) storePlan(ctx context.Context) (plan adoption, err error) {
	ctx, cancel := context.WithTimeout(ctx, pauseLimit)
	defer cancel()
	if err := m.awaitPause(ctx); err != nil {
		return plan, err
	}
	// The leader or the settings may have changed before the pause took effect.
	plan, settings, err := m.preflight(ctx, io.Discard)
	if err != nil {
		return plan, err
	}
	for name, address := range plan.Members {
		if err := agent.RegisterData(ctx, m.etcd, name, address); err != nil {
			return plan, err
		}
	}
	replace := func(patroni.Tree) (patroni.Tree, error) { return settings, nil }
	if _, err := m.settings.Change(ctx, replace); err != nil {
		return plan, err
	}
	m.adoption.first = func() (adoption, error) { return plan, nil }
	return m.adoption.Change(ctx, func(earlier adoption) (adoption, error) { return plan.after(earlier), nil })
}

// awaitPause returns once every Patroni has paused. If ctx ends first, the error says who has not.
func (m *member) awaitPause(ctx context.Context) error {
	var unpaused error
	err := m.keepTrying(ctx, "Waiting for every Patroni to pause", func(ctx context.Context) error {
		err := m.allPaused(ctx)
		// An attempt that the deadline cuts off would hide the real cause.
		if ctx.Err() == nil {
			unpaused = err
		}
		return err
	})
	if err != nil {
		return errors.Join(unpaused, err)
	}
	return nil
}

func (m *member) allPaused(ctx context.Context) error {
	plan, err := m.patroniMembers(ctx)
	if err != nil {
		return err
	}
	var unpaused []error
	for name, address := range plan.Members {
		var status struct{ Pause bool }
		if err := m.file.Client.Call(ctx, http.MethodGet, address.API, "/patroni", "", &status); err != nil {
			return err
		}
		if !status.Pause {
			unpaused = append(unpaused, fmt.Errorf("%s is not paused yet", name))
		}
	}
	return errors.Join(unpaused...)
}
