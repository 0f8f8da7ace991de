package standalone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/store"
)

// Bootstrap makes a data directory that was restored by hand the first data of a new cluster.
// It ends any recovery that the data has yet to go through.
func Bootstrap(ctx context.Context, source patroni.Source, out io.Writer) error {
	file, err := read(ctx, source)
	if err != nil {
		return err
	}
	if file.Arbiter || file.NeverLead {
		return errors.New("tags: this member may not lead; run this on one that may")
	}
	// This takes the agent's port, and so fails while that runs.
	config, err := prepare(file)
	if err != nil {
		return err
	}
	defer config.Listener.Close()
	m := newMember(file, config)
	if err := m.checkFitToFound(ctx); err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := m.loadConfiguration(ctx); err != nil {
		return err
	}
	if m.current.Load().settings.Follows() {
		return errors.New("standby_cluster: a standby cluster takes its data from its source")
	}
	if err := m.finishRecovery(ctx, out); err != nil {
		return err
	}
	if err := os.RemoveAll(m.blankMark()); err != nil {
		return err
	}
	if err := agent.AdoptPrimary(ctx, config, m.current.Load().state); err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%s now has the data of the cluster %s. Start \"agent run\" here, "+
		"and with empty data directories on the other hosts.\n", file.Name, file.Scope)
	return err
}

func (m *member) checkFitToFound(ctx context.Context) error {
	if _, err := wal.ReadControl(m.file.DataDir); err != nil {
		return fmt.Errorf("postgresql.data_dir holds no data: %w", err)
	}
	if pid := m.postmaster(); pid != 0 {
		return fmt.Errorf("PostgreSQL is running on %s, as process %d; stop it first", m.file.DataDir, pid)
	}
	keys, err := m.listKeys(ctx, m.file.Etcd.Prefix)
	if err != nil {
		return fmt.Errorf("read etcd: %w", err)
	}
	if slices.Contains(keys, string(store.Record)) {
		return fmt.Errorf("etcd has a cluster of this scope already; choose another scope, "+
			"or if that cluster is gone, delete the keys under %s", m.file.Etcd.Prefix)
	}
	files, saved, err := volume.Open(m.config.StateDir, m.file.Name, "")
	if err != nil {
		return err
	}
	files.Close()
	if saved.Record.Term != 0 {
		return fmt.Errorf("%s is that of an earlier cluster's member; remove it if that cluster is gone",
			m.config.StateDir)
	}
	return m.refusePatronisScope(ctx)
}

func (m *member) finishRecovery(ctx context.Context, out io.Writer) error {
	state := m.current.Load().state
	site := job.SiteOf(&state, m.file.DataDir, m.config.RunDir)
	if err := m.config.StartSupervisor(); err != nil {
		return err
	}
	client := supervisor.Client{RunDir: m.config.RunDir, DataDir: m.file.DataDir}
	defer func() { _ = client.Exit(context.WithoutCancel(ctx)) }()
	starting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := client.Await(starting); err != nil {
		return err
	}
	return job.Run(ctx, m.config.Archiver, job.Job{Kind: job.Finish, Site: site}, func(event job.Event) {
		fmt.Fprintln(out, event.Work.Step)
	})
}
