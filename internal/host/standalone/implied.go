package standalone

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/migrate/patroni"
)

// pinAsyncMode writes synchronous_mode: false into the settings where Patroni ran without
// synchronous replication, and an agent would turn that on for the same settings.
func pinAsyncMode(tree patroni.Tree, release string, out io.Writer) patroni.Tree {
	first, _, _ := strings.Cut(release, ".")
	major, err := strconv.Atoi(first)
	mode, _ := tree["synchronous_mode"].(string)
	// Before release 4, Patroni takes quorum for false.
	misreadsQuorum := strings.EqualFold(mode, "quorum") && err == nil && major < 4
	if tree["synchronous_mode"] == nil || misreadsQuorum {
		fmt.Fprintln(out, "synchronous_mode: set to false, which is how Patroni ran; "+
			"with true, a failover is quicker and loses nothing")
		return patroni.Merge(tree, patroni.Tree{"synchronous_mode": false})
	}
	return tree
}

// addImpliedSettings adds to Patroni's settings what it does without being told, and takes the pause out.
func (m *member) addImpliedSettings(ctx context.Context, tree patroni.Tree, out io.Writer) (patroni.Tree, error) {
	settings, _ := patroni.ReadSettings(tree)
	parameters, err := m.impliedParameters(ctx, settings, out)
	if err != nil {
		return nil, err
	}
	postgres := patroni.Tree{"parameters": parameters}
	// Patroni leaves a file as it is if nothing gives its lines, but an agent always writes its own.
	for _, file := range []struct {
		key      string
		declared int
	}{
		{"pg_hba", len(m.file.Own.HBA) + len(settings.HBA)},
		{"pg_ident", len(m.file.Own.Ident) + len(settings.Ident)},
	} {
		if file.declared > 0 {
			continue
		}
		path := filepath.Join(m.file.ConfigDir, file.key+".conf")
		lines, err := readRules(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; give its lines as postgresql.%s in each member's file, "+
				"and write out what they read from other files (pg_hba also takes an absolute path)",
				path, err, file.key)
		}
		if len(lines) > 0 {
			postgres[file.key] = lines
			fmt.Fprintf(out, "postgresql.%s: set to the %d lines of %s\n", file.key, len(lines), path)
		}
	}
	return patroni.Merge(tree, patroni.Tree{"pause": nil, "postgresql": postgres}), nil
}

// impliedParameters gives the present values of the parameters that would change under an agent.
func (m *member) impliedParameters(
	ctx context.Context, settings patroni.Settings, out io.Writer,
) (patroni.Tree, error) {
	parameters := patroni.Tree{}
	given := m.file.Postgres(settings).Parameters
	implied := map[string]string{
		"wal_log_hints":           "on", // pg_rewind needs it where there are no checksums
		"unix_socket_directories": m.socketDir(),
	}
	for _, name := range slices.Sorted(maps.Keys(implied)) {
		if _, set := given[name]; !set && implied[name] != "" {
			parameters[name] = implied[name]
			fmt.Fprintf(out, "postgresql.parameters.%s: set to %s, as it is now\n", name, implied[name])
		}
	}
	// The agent has defaults of its own for these. A value in the primary's own file is not
	// enough, since it says nothing of the other members. It still wins on the primary.
	for _, name := range []string{"log_checkpoints", "log_line_prefix", "max_slot_wal_keep_size"} {
		if _, set := settings.Parameters[name]; set {
			continue
		}
		value, err := m.evaluate(ctx, name, nil)
		if err != nil {
			return nil, err
		}
		parameters[name] = value
		fmt.Fprintf(out, "postgresql.parameters.%s: set to %q, as it is now\n", name, value)
	}
	return parameters, nil
}

// unportable matches a rule that reads another file, or holds a secret that GET /config would show.
var unportable = regexp.MustCompile(`^include|[\s,]@|ldapbindpasswd|radiussecret`)

func readRules(path string) (lines []any, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(strings.ReplaceAll(string(data), "\\\n", "")) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if unportable.MatchString(line) {
			return nil, errors.New("a line reads another file, or holds a password")
		}
		lines = append(lines, line)
	}
	return lines, nil
}
