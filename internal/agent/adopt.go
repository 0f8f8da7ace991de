package agent

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/howdah-pg/howdah/internal/agent/volume"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// RegisterData notes that a member whose agent does not run yet has data, which
// keeps every other member from running initdb.
func RegisterData(ctx context.Context, to store.Store, name string, address report.Address) error {
	value, err := store.Registration{Address: store.Address(address), HasData: true}.Encode()
	if err != nil {
		return err
	}
	return to.Register(ctx, name, value)
}

// AdoptPrimary makes this member the first leader of a cluster whose primary it already
// holds. It changes no data, and may be repeated until the agent has run.
func AdoptPrimary(ctx context.Context, config Config, state desired.State) error {
	files, saved, err := volume.Open(config.StateDir, config.Name, config.Claim)
	if err != nil {
		return err
	}
	defer files.Close()
	// The volume's id is saved before the record names it, so that a crash cannot lose it.
	if saved.ID == "" {
		saved.Volume = ha.Volume{ID: ha.NewID(rand.Uint64()), Data: ha.DataReady}
		if err := files.Save(saved); err != nil {
			return err
		}
	}
	self := ha.Member{Name: config.Name, Volume: saved.ID}

	record, version, err := getRecord(ctx, config.Store)
	if err != nil {
		return err
	}
	if record.Leader == self {
		return nil
	}
	if record.Term != 0 {
		return fmt.Errorf("the store already holds a record, of term %d, that this member did not write", record.Term)
	}

	dir, err := wal.Open(config.DataDir)
	if err != nil {
		return err
	}
	held, err := dir.History(0)
	if err != nil {
		return err
	}
	spec := ha.Spec{Mode: state.Mode, Acks: state.Acks, LeaseDuration: state.LeaseDuration}
	first := ha.Adoption(ha.NewID(rand.Uint64()), dir.Control.SystemID, self, held, spec)
	_, err = putRecord(ctx, config.Store, version, store.RecordValue{Record: first})
	return err
}
