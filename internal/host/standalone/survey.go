package standalone

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/store"
)

// survey reads the running cluster, and checks that agents could run it.
func (m *member) survey(ctx context.Context, out io.Writer) (plan adoption, tree patroni.Tree, err error) {
	quick, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	if record, err := m.etcd.Get(quick, store.Record); err != nil {
		return plan, nil, err
	} else if len(record.Value) > 0 {
		return plan, nil, fmt.Errorf("agents already run this cluster, or did; if none does any more, delete the keys under %s in etcd", m.file.Etcd.Prefix)
	}
	if plan, err = m.patroniMembers(ctx); err != nil {
		return plan, nil, fmt.Errorf("ask this host's Patroni: %w", err)
	}
	if plan.Leader != m.file.Name {
		return plan, nil, fmt.Errorf("run this on the host of the primary, which is %q and not %s; a standby cluster cannot be adopted", plan.Leader, m.file.Name)
	}
	var release string
	for name, address := range plan.Members {
		var status struct{ Patroni struct{ Version string } }
		if err := m.file.Client.Call(ctx, http.MethodGet, address.API, "/patroni", "", &status); err != nil {
			return plan, nil, fmt.Errorf("%s does not answer; start it, or wait until Patroni no longer lists it: %w", name, err)
		} else if name == plan.Leader {
			release = status.Patroni.Version
		}
	}
	control, err := wal.ReadControl(m.file.DataDir)
	if err != nil {
		return plan, nil, fmt.Errorf("postgresql.data_dir: %w", err)
	}
	plan.SystemID = control.SystemID
	if err := m.file.Client.Call(ctx, http.MethodGet, m.file.Address.API, "/config", "", &tree); err != nil {
		return plan, nil, err
	}
	if tree, err = m.carryOver(ctx, carryMode(tree, release, out), out); err != nil {
		return plan, nil, err
	}
	settings, findings := patroni.ReadSettings(tree)
	for _, finding := range findings.Notable() {
		fmt.Fprintln(out, finding)
	}
	if err := findings.Err(); err != nil {
		return plan, nil, fmt.Errorf("change Patroni's settings with patronictl edit-config: %w", err)
	}
	slots, err := physicalSlots(m.file.DataDir)
	if err != nil {
		return plan, nil, fmt.Errorf("read the replication slots: %w", err)
	}
	plan.Slots = without(slots, slices.Concat(plan.slots(), settings.Slots))
	for _, slot := range plan.Slots {
		fmt.Fprintf(out, "slot %s: left, and it holds WAL, unless a member of that name streams under an agent; drop it if nothing will use it\n", slot)
	}
	parameters := m.file.Postgres(settings).Parameters
	if err := m.dropUnknown(parameters); err != nil {
		return plan, nil, err
	}
	return plan, tree, m.vet(ctx, parameters)
}

func (m *member) patroniMembers(ctx context.Context) (adoption, error) {
	var cluster struct {
		Members []struct {
			Name, Role, Host string
			Port             int
			APIURL           string `json:"api_url"`
		}
	}
	plan := adoption{Members: map[string]report.Address{}}
	err := m.file.Client.Call(ctx, http.MethodGet, m.file.Address.API, "/cluster", "", &cluster)
	for _, member := range cluster.Members {
		api, err := url.Parse(member.APIURL)
		if err != nil {
			return plan, fmt.Errorf("the api_url of %s: %w", member.Name, err)
		}
		plan.Members[member.Name] = report.Address{API: api.Host, Postgres: net.JoinHostPort(member.Host, strconv.Itoa(member.Port))}
		if member.Role == "leader" {
			plan.Leader = member.Name
		}
	}
	return plan, err
}

// physicalSlots reads the data directory, since the rules may allow this program no login.
func physicalSlots(dataDir string) (names []string, err error) {
	// A slot's database, which is 0 for a physical one, follows a header and the name.
	const databaseAt = 16 + 64
	dir := filepath.Join(dataDir, "pg_replslot")
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasSuffix(entry.Name(), ".tmp") {
			continue
		}
		state, err := os.ReadFile(filepath.Join(dir, entry.Name(), "state"))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		} else if len(state) >= databaseAt+4 && binary.NativeEndian.Uint32(state[databaseAt:]) == 0 {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
