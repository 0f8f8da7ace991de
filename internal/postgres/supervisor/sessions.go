package supervisor

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// These do by signals and process titles what SQL cannot, because the server takes no connection.

var (
	// A title begins with "postgres: ", and with the cluster's name if it has one.
	workerTitle = regexp.MustCompile(`: (checkpointer|startup)\b`)
	replayTitle = regexp.MustCompile(`: startup (?:recovering|waiting for) ([0-9A-F]{24})`)
	clientTitle = regexp.MustCompile(` (\S+\(\d+\)|\[local\])( |$)`)
)

func inspect(dirs []os.FileInfo) Work {
	var work Work
	for _, pid := range processesIn(dirs...) {
		work.OnDisk = work.OnDisk || statusField(pid, "State") == "D"
		text := title(pid)
		if _, position, streams := strings.Cut(text, ": walreceiver streaming "); streams {
			var high, low ha.LSN
			_, _ = fmt.Sscanf(position, "%X/%X", &high, &low)
			work.Received = high<<32 | low
		}
		if !workerTitle.MatchString(text) {
			continue
		}
		for _, counter := range []string{"voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"} {
			turns, _ := strconv.ParseUint(statusField(pid, counter), 10, 64)
			work.Turns += turns
		}
		if match := replayTitle.FindStringSubmatch(text); match != nil {
			work.Replaying = match[1]
		}
	}
	return work
}

// endSessions repeats the signal of a fast shutdown, and extends it to WAL senders. A process
// whose client does not read needs a second one. Those that the shutdown needs ignore it.
func endSessions(dirs []os.FileInfo, postmaster int, spare []int) {
	spared := func(pid int) bool { return pid == postmaster || slices.Contains(spare, pid) }
	signalAll(slices.DeleteFunc(processesIn(dirs...), spared), syscall.SIGTERM)
}

// evict ends the client's session that will be missed least.
func evict(dirs []os.FileInfo) {
	chosen, chosenRank := 0, 0
	for _, pid := range processesIn(dirs...) {
		if rank := evictionRank(title(pid)); rank > 0 && rank >= chosenRank {
			chosen, chosenRank = pid, rank
		}
	}
	if chosen != 0 {
		_ = syscall.Kill(chosen, syscall.SIGTERM)
		logrus.WithField("pid", chosen).Warn("Ended a client's session, because none was left for the agent")
	}
}

// evictionRank is highest for an idle session from another host, and zero for what is no client.
// Howdah's own sessions are among the local ones.
func evictionRank(title string) int {
	if !clientTitle.MatchString(title) || strings.Contains(title, ": walsender ") {
		return 0
	}
	rank := 1
	if strings.HasSuffix(title, " idle") {
		rank++
	}
	if !strings.Contains(title, " [local]") {
		rank += 2
	}
	return rank
}
