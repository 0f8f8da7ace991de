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

// carryMode spells out that a release of Patroni replicates asynchronously, where
// an agent would read the same settings otherwise.
func carryMode(tree patroni.Tree, release string, out io.Writer) patroni.Tree {
	first, _, _ := strings.Cut(release, ".")
	major, err := strconv.Atoi(first)
	mode, _ := tree["synchronous_mode"].(string)
	// Before release 4, Patroni takes quorum for false.
	if tree["synchronous_mode"] == nil || strings.EqualFold(mode, "quorum") && err == nil && major < 4 {
		fmt.Fprintln(out, "synchronous_mode: set to false, which is how Patroni ran; with true, a failover is quicker and loses nothing")
		return patroni.Merge(tree, patroni.Tree{"synchronous_mode": false})
	}
	return tree
}

// carryOver adds to Patroni's settings what it does without being told.
func (m *member) carryOver(ctx context.Context, tree patroni.Tree, out io.Writer) (patroni.Tree, error) {
	settings, _ := patroni.ReadSettings(tree)
	given, parameters := m.file.Postgres(settings).Parameters, patroni.Tree{}
	postgres := patroni.Tree{"parameters": parameters}
	patch := patroni.Tree{"pause": nil, "postgresql": postgres}
	// Without checksums, pg_rewind needs the first.
	implied := map[string]string{"wal_log_hints": "on", "unix_socket_directories": m.socketDir()}
	for _, name := range slices.Sorted(maps.Keys(implied)) {
		if _, set := given[name]; !set && implied[name] != "" {
			parameters[name] = implied[name]
			fmt.Fprintf(out, "postgresql.parameters.%s: set to %s, as it is now\n", name, implied[name])
		}
	}
	// The agent has defaults of its own for these. The primary's file does not
	// count, since it wins anyway, and says nothing of the other members.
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
	for key, declared := range map[string]int{"pg_hba": len(m.file.Own.HBA) + len(settings.HBA), "pg_ident": len(m.file.Own.Ident) + len(settings.Ident)} {
		if declared > 0 {
			continue
		}
		path := filepath.Join(m.file.ConfigDir, key+".conf")
		lines, err := readRules(path)
		if err != nil {
			return nil, fmt.Errorf("%s: %w; give its lines as postgresql.%s in each member's file, and write out what they read from other files "+
				"(pg_hba also takes an absolute path)", path, err, key)
		} else if len(lines) > 0 {
			postgres[key] = lines
			fmt.Fprintf(out, "postgresql.%s: set to the %d lines of %s\n", key, len(lines), path)
		}
	}
	return patroni.Merge(tree, patch), nil
}

// unportable matches a rule that reads another file, or holds a secret that GET /config would show.
var unportable = regexp.MustCompile(`^include|[\s,]@|ldapbindpasswd|radiussecret`)

func readRules(path string) (lines []any, err error) {
	data, err := os.ReadFile(path)
	for line := range strings.Lines(strings.ReplaceAll(string(data), "\\\n", "")) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		} else if unportable.MatchString(line) {
			return nil, errors.New("a line reads another file, or holds a password")
		}
		lines = append(lines, line)
	}
	return lines, err
}
