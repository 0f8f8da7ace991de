package local

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestEveryCommandBoundsItsInput(t *testing.T) {
	howdah, _ := build(t)
	agent := filepath.Join(filepath.Dir(howdah), "agent")
	repeated := write(t, "a: &a "+strings.Repeat("x", 100_000)+"\nb: ["+strings.Repeat("*a,", 500)+"]\n")
	for name, words := range map[string][]string{
		"local":  {howdah, "local", "--dir", filepath.Join(t.TempDir(), "cluster")},
		"import": {howdah, "import", "zalando"},
		"check":  {agent, "check"},
		"run":    {agent, "run"},
		"adopt":  {agent, "adopt"},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
			defer cancel()
			reading := func(file string) *exec.Cmd {
				return exec.CommandContext(ctx, words[0], append(words[1:], file)...)
			}
			out, err := reading(repeated).CombinedOutput()
			if err == nil || !strings.Contains(string(out), "the input expands") {
				t.Errorf("a text that is repeated by alias gives %v: %.200s", err, out)
			}
			if out := terminateWhileReading(t, reading); !strings.Contains(out, "stopped reading: terminated") {
				t.Errorf("after SIGTERM it says %q", out)
			}
		})
	}
}

// terminateWhileReading gives a command a pipe that never ends, and returns what it says.
func terminateWhileReading(t *testing.T, reading func(file string) *exec.Cmd) string {
	pipe := filepath.Join(t.TempDir(), "pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	command := reading(pipe)
	command.Stdout, command.Stderr = &out, &out
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	wait.For(t, "the command to open its file", func() error {
		writer, err := os.OpenFile(pipe, os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err == nil {
			t.Cleanup(func() { writer.Close() })
		}
		return err
	})
	_ = command.Process.Signal(syscall.SIGTERM)
	_ = command.Wait()
	return out.String()
}
