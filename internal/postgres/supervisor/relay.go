package supervisor

import (
	"context"
	"fmt"
	"os"
)

// EnvRelay names the run directory of another supervisor. With it set, this program stands in for
// the one by whose name it was started. That lets pg_upgrade run the old version's programs
// in their own container, with their own libraries.
const EnvRelay = "HOWDAH_RELAY_TO"

// Relay has the supervisor in runDir run a program, and gives the exit code.
func Relay(runDir, program string, args []string) int {
	// pg_upgrade reads the output, and expects English.
	command := Command{Program: program, Args: args, Env: []string{"LC_ALL=C", "LANGUAGE="}}
	output, err := Client{RunDir: runDir}.RunCommand(context.Background(), command)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	fmt.Println(output)
	return 0
}
