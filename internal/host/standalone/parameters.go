package standalone

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// dropUnknown deletes the parameters that this host's PostgreSQL does not have, as
// Patroni does, and warns of each once. One would make PostgreSQL refuse them all.
func (m *member) dropUnknown(binDir string, parameters map[string]string) error {
	program := filepath.Join(binDir, "postgres")
	if m.known == nil || m.knownTo != program {
		list, err := exec.Command(program, "--describe-config").Output()
		if err != nil {
			return fmt.Errorf("postgresql.bin_dir: list PostgreSQL's parameters: %w", err)
		}
		m.known = map[string]bool{}
		m.knownTo = program
		for line := range strings.Lines(string(list)) {
			name, _, _ := strings.Cut(line, "\t")
			m.known[strings.ToLower(name)] = true
		}
	}
	for name := range parameters {
		if strings.Contains(name, ".") {
			continue
		}
		if _, asked := m.known[name]; !asked {
			m.known[name] = !isUnknownParameter(program, name)
			if !m.known[name] {
				m.log.WithField("parameter", name).Warn("Dropping a parameter that PostgreSQL does not know")
			}
		}
		if !m.known[name] {
			delete(parameters, name)
		}
	}
	return nil
}

// isUnknownParameter asks PostgreSQL for one name, since --describe-config leaves out some,
// such as jit_expressions. It needs no data directory.
func isUnknownParameter(program, name string) bool {
	command := exec.Command(program, "-C", name, "-D", "/", "--config-file="+os.DevNull)
	command.Env = append(os.Environ(), "LC_ALL=C")
	output, err := command.CombinedOutput()
	return err != nil && strings.Contains(string(output), `unrecognized configuration parameter "`+name+`"`)
}

// checkNewServerStarts finds out, while the old server still runs, whether this host's
// programs can run the data with the given parameters.
func (m *member) checkNewServerStarts(ctx context.Context, parameters map[string]string) error {
	programs, err := ProgramsVersion(m.file.BinDir)
	if err != nil {
		return fmt.Errorf("postgresql.bin_dir: %w", err)
	}
	data := wal.DataVersion(m.file.DataDir)
	if data < 15 || data != programs {
		return fmt.Errorf("the data is of PostgreSQL %d and the programs of %d; "+
			"both must be the same, and 15 or later", data, programs)
	}
	_, err = m.evaluate(ctx, "port", parameters)
	return err
}

// evaluate gives the value that a setting has with the data's own files and the given parameters.
func (m *member) evaluate(ctx context.Context, setting string, parameters map[string]string) (string, error) {
	trial, err := os.CreateTemp("", "howdah-trial")
	if err != nil {
		return "", err
	}
	defer os.Remove(trial.Name())
	text := m.baseInclude()
	for _, name := range slices.Sorted(maps.Keys(parameters)) {
		text += pgtext.Setting(name, parameters[name]) + "\n"
	}
	_, writeErr := trial.WriteString(text)
	closeErr := trial.Close()
	if err := errors.Join(writeErr, closeErr); err != nil {
		return "", err
	}
	var stderr strings.Builder
	program := filepath.Join(m.file.BinDir, "postgres")
	command := exec.CommandContext(ctx, program, "-C", setting, "-D", m.file.DataDir, "--config-file="+trial.Name())
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		// PostgreSQL quotes the value that it refuses, which may be a secret.
		complaint := stderr.String()
		for _, value := range parameters {
			complaint = strings.ReplaceAll(complaint, `: "`+value+`"`, "")
		}
		return "", fmt.Errorf("PostgreSQL refuses the parameters: %w: %s", err, complaint)
	}
	return strings.TrimSuffix(string(output), "\n"), nil
}
