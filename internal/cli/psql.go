package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Psql runs psql on a member, by default the leader.
func Psql(ctx context.Context, target Target, t *Terminal, member string, args []string) error {
	view, status, err := glance(ctx, target)
	if err != nil {
		return err
	}
	if member == "" && status.Leader == "" {
		return fmt.Errorf("there is no leader; name a standby with --member, or see: howdah explain %s%w",
			view.Target, CodeUnavailable)
	}
	member, err = memberOf(status, cmp.Or(member, status.Leader))
	if err != nil {
		return err
	}
	if status.Member(member).Arbiter {
		return refuseArbiter(member)
	}
	return target.psql(ctx, t, view, member, args)
}

// becomePsql replaces this process, so that psql has the terminal and its signals.
func becomePsql(program, address string, args []string, variables ...string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return fmt.Errorf("the member's address is not known: %w", err)
	}
	program, err = exec.LookPath(program)
	if err != nil {
		return err
	}
	// The first two would send psql to another server, and the third is a secret that it does not need.
	for _, name := range []string{"PGHOSTADDR", "PGSERVICE", LoginVariable} {
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	for _, variable := range append(variables, "PGHOST="+host, "PGPORT="+port) {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	return syscall.Exec(program, append([]string{program}, args...), os.Environ())
}
