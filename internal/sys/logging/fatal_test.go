package logging

import "testing"

func TestFatalLineGivesWhatEndedTheServer(t *testing.T) {
	const (
		server  = "2027-01-01 02:00:00.000 UTC [7] XX000 "
		session = "2027-01-01 02:00:00.000 UTC [9] 53300 app@shop "
	)
	for _, c := range []struct{ name, output, want string }{
		{"with its detail", server + "FATAL:  could not map memory\n" + server + "DETAIL:  Too much.\n",
			"FATAL: could not map memory (Too much.)"},
		{"with the line that leads up to it",
			"[7] LOG:  could not bind IPv4 address: in use\n[7] HINT:  Wait.\n" +
				"[7] WARNING:  could not create a socket\n" +
				"[7] FATAL:  could not create any TCP/IP sockets\n",
			"FATAL: could not create any TCP/IP sockets (could not bind IPv4 address: in use)"},
		{"not a session's", server + "PANIC:  bad page\n" + session + "FATAL:  out of memory\n" +
			"[9] FATAL:  the database system is starting up\n", "PANIC: bad page"},
		{"not one that the server outlived", server + "FATAL:  old\n" +
			server + "LOG:  database system is ready to accept connections\n", ""},
		{"a signal, without the statement",
			server + "LOG:  server process (PID 12) was terminated by signal 9: Killed\n" +
				server + "DETAIL:  Failed process was running: SELECT 'private'\n",
			"server process was terminated by signal 9: Killed"},
		{"of parameters that do not fit", "postgres: max_connections (3) is too low\n",
			"postgres: max_connections (3) is too low"},
		{"without a value", server + `FATAL:  invalid value for parameter "app.key": "hunter2"` + "\n",
			`FATAL: invalid value for parameter "app.key"`},
		{"without a password", server + "FATAL:  bad option in user=a password=hunter2\n",
			"FATAL: bad option in user=a password [redacted]"},
	} {
		if got := FatalLine(c.output); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
