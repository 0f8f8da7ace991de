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
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/store"
)

// preflight reads the running cluster, and checks that agents could run it. It changes
// nothing, and gives the plan and the settings that an adoption would store.
func (m *member) preflight(ctx context.Context, out io.Writer) (plan adoption, tree patroni.Tree, err error) {
	if err := m.checkNoRecord(ctx); err != nil {
		return plan, nil, err
	}
	plan, err = m.patroniMembers(ctx)
	if err != nil {
		return plan, nil, fmt.Errorf("ask this host's Patroni: %w", err)
	}
	if plan.Leader != m.file.Name {
		return plan, nil, fmt.Errorf("run this on the host of the primary, which is %q and not %s; "+
			"a standby cluster cannot be adopted", plan.Leader, m.file.Name)
	}
	release, err := m.patroniRelease(ctx, plan)
	if err != nil {
		return plan, nil, err
	}
	control, err := wal.ReadControl(m.file.DataDir)
	if err != nil {
		return plan, nil, fmt.Errorf("postgresql.data_dir: %w", err)
	}
	plan.SystemID = control.SystemID
	if err := m.file.Client.Call(ctx, http.MethodGet, m.file.Address.API, "/config", "", &tree); err != nil {
		return plan, nil, err
	}
	tree = pinAsyncMode(tree, release, out)
	tree, err = m.addImpliedSettings(ctx, tree, out)
	if err != nil {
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
		fmt.Fprintf(out, "slot %s: left, and it holds WAL, unless a member of that name streams under an agent; "+
			"drop it if nothing will use it\n", slot)
	}
	describeLinks(m.file.DataDir, out)
	parameters := m.file.Postgres(settings).Parameters
	if err := m.dropUnknown(m.file.BinDir, parameters); err != nil {
		return plan, nil, err
	}
	return plan, tree, m.checkNewServerStarts(ctx, parameters)
}

// describeLinks says what becomes of the directories that the data has outside the data directory.
func describeLinks(dataDir string, out io.Writer) {
	walDir, tablespaces := postgres.LinkedDirectories(dataDir)
	if walDir != "" {
		fmt.Fprintf(out, "pg_wal: stays a link to %s through rewinds and clones; "+
			"give a new member postgresql.basebackup.waldir\n", walDir)
	}
	for _, dir := range tablespaces {
		fmt.Fprintf(out, "tablespace %s: stays there through rewinds and clones; "+
			"a new member needs that directory on its own host, or postgresql.basebackup.tablespace-mapping\n", dir)
	}
}

func (m *member) checkNoRecord(ctx context.Context) error {
	record, err := readDocument(ctx, m.etcd, m.pace, store.Record)
	if err != nil {
		return err
	}
	if len(record.Value) > 0 {
		return fmt.Errorf("agents already run this cluster, or did; "+
			"if none does any more, delete the keys under %s in etcd", m.file.Etcd.Prefix)
	}
	return nil
}

// patroniRelease gives the version of the leader's Patroni. It fails unless every member's answers.
func (m *member) patroniRelease(ctx context.Context, plan adoption) (release string, err error) {
	for name, address := range plan.Members {
		var status struct{ Patroni struct{ Version string } }
		if err := m.file.Client.Call(ctx, http.MethodGet, address.API, "/patroni", "", &status); err != nil {
			return "", fmt.Errorf("%s does not answer; start it, or wait until Patroni no longer lists it: %w",
				name, err)
		}
		if name == plan.Leader {
			release = status.Patroni.Version
		}
	}
	return release, nil
}

// patroniMembers gives a plan with the members and the leader that this host's Patroni lists.
func (m *member) patroniMembers(ctx context.Context) (adoption, error) {
	var cluster struct {
		Members []struct {
			Name, Role, Host string
			Port             int
			APIURL           string `json:"api_url"`
		}
	}
	plan := adoption{Members: map[string]report.Address{}}
	if err := m.file.Client.Call(ctx, http.MethodGet, m.file.Address.API, "/cluster", "", &cluster); err != nil {
		return plan, err
	}
	for _, member := range cluster.Members {
		apiURL, err := url.Parse(member.APIURL)
		if err != nil {
			return plan, fmt.Errorf("the api_url of %s: %w", member.Name, err)
		}
		plan.Members[member.Name] = report.Address{
			API:      apiURL.Host,
			Postgres: net.JoinHostPort(member.Host, strconv.Itoa(member.Port)),
		}
		if member.Role == "leader" {
			plan.Leader = member.Name
		}
	}
	return plan, nil
}

// physicalSlots reads the data directory, since the rules may allow this program no login.
func physicalSlots(dataDir string) (names []string, err error) {
	// A slot's database, which is 0 for a physical one, follows a header and the name.
	const databaseAt = 16 + 64
	dir := filepath.Join(dataDir, "pg_replslot")
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() || strings.HasSuffix(entry.Name(), ".tmp") {
			continue
		}
		state, err := os.ReadFile(filepath.Join(dir, entry.Name(), "state"))
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
		if len(state) >= databaseAt+4 && binary.NativeEndian.Uint32(state[databaseAt:]) == 0 {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}
