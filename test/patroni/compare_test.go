//go:build e2e

package patroni

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

var healthPaths = strings.Fields(
	`/ /primary /master /read-write /leader /standby-leader /standby_leader /replica /read-only /health
	/sync /synchronous /async /asynchronous /read-only-sync /read-only-synchronous /nonsense /replica/ /my-primary
	/replica?lag=1GB /replica?lag=junk /replica?tag_zone=far /replica?tag_zone=near
	/read-only?tag_zone=far /primary?tag_zone=far /health?tag_fast=true`,
)

// pair is two clusters from the same files, with the same leader.
type pair struct {
	t               *testing.T
	patroni, howdah *lab.Cluster
}

func (p pair) send(member int, login, method, path, body string) (patroni, howdah answer) {
	url := func(c *lab.Cluster) string { return "http://" + login + c.Members[member].IP + ":8008" + path }
	return call(plain, method, url(p.patroni), body), call(plain, method, url(p.howdah), body)
}

func (p pair) write(member int, method, path, body string, want int) {
	p.t.Helper()
	patroni, howdah := p.send(member, "admin:secret@", method, path, body)
	if patroni.code != want || howdah.code != want {
		p.t.Fatalf("%s %s %s: want %d, but Patroni gives %v and Howdah %v", method, path, body, want, patroni, howdah)
	}
}

// agree waits, since each side reaches a state in its own time.
func (p pair) agree(leader int, state string) {
	p.t.Helper()
	wait.For(p.t, "the same answers when "+state, func() error {
		var differences []error
		for _, c := range []*lab.Cluster{p.patroni, p.howdah} {
			// Each standby needs a commit to give the time of.
			if _, err := c.Members[leader].Query("SELECT pg_logical_emit_message(true, 'test', '')"); err != nil {
				return err
			}
		}
		for member := range p.howdah.Members {
			for _, path := range []string{"/patroni", "/cluster", "/config", "/history", "/metrics"} {
				patroni, howdah := p.send(member, "", http.MethodGet, path, "")
				ours := facts(howdah)
				for name, want := range facts(patroni) {
					if got, given := ours[name]; !given || got != want {
						differences = append(differences,
							fmt.Errorf("m%d%s: %s is %q, and Patroni's is %q", member, path, name, got, want))
					}
				}
			}
		}
		if differences != nil {
			return errors.Join(differences...)
		}
		for member := range p.howdah.Members {
			for _, path := range healthPaths {
				for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodOptions} {
					patroni, howdah := p.send(member, "", method, path, "")
					if patroni.code != howdah.code || patroni.code == 0 {
						differences = append(differences, fmt.Errorf("%s m%d%s: got %d, and Patroni gives %d", method,
							member, path, howdah.code, patroni.code))
					}
				}
			}
		}
		return errors.Join(differences...)
	})
}

var (
	// varying are the values that differ between any two clusters. They must be of one kind.
	varying = regexp.MustCompile(
		`time$|timestamp$|location$|identifier|last_seen|version$|host$|api_url|client_addr|lag$|^\.\d\.[13]$|` +
			`schedule$|\.at$`,
	)
	metric = regexp.MustCompile(`(?m)^(patroni_\w+) ?\{.*scope="lab".*\} (\S+)$`)
	// renamed are the words that Patroni has changed since 3.0.
	renamed = strings.NewReplacer(`"master"`, `"primary"`, "patroni_master", "patroni_primary", `"streaming"`,
		`"running"`)
)

// facts flattens an answer in JSON or in Prometheus's format.
func facts(a answer) map[string]string {
	all, text := map[string]string{"code": fmt.Sprint(a.code)}, renamed.Replace(a.body)
	var walk func(name string, value any)
	walk = func(name string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, inner := range value {
				walk(name+"."+key, inner)
			}
		case []any:
			for i, inner := range value {
				key := fmt.Sprint(i)
				if entry, ok := inner.(map[string]any); ok {
					key = fmt.Sprint(entry["name"], entry["application_name"])
				}
				walk(name+"."+key, inner)
			}
		default:
			all[name] = fmt.Sprint(value)
			if varying.MatchString(name) {
				all[name] = fmt.Sprintf("%T", value)
			}
		}
	}
	var tree any
	if json.Unmarshal([]byte(text), &tree) == nil {
		walk("", tree)
	}
	for _, match := range metric.FindAllStringSubmatch(text, -1) {
		all[match[1]] = match[2]
		if varying.MatchString(match[1]) {
			all[match[1]] = fmt.Sprint(match[2] == "0")
		}
	}
	return all
}

func TestAnswersAsRealPatroniDoes(t *testing.T) {
	t.Parallel()
	options := lab.Options{
		BinDir:     pgtest.BinDirs()[0],
		Members:    3,
		Production: true,
		Settings:   patient + "failure_timeout: 20s, synchronous_mode: on",
		Tags: map[int]string{
			1: "zone: far, fast: yes",
			2: "nosync: true, nofailover: true, clonefrom: false, zone: near",
		},
	}
	p := pair{t, lab.New(t, options), lab.New(t, options)}
	for _, m := range slices.Concat(p.patroni.Members, p.howdah.Members) {
		edit(t, m, "restapi: {", "restapi: {authentication: {username: admin, password: secret}, ")
	}
	p.howdah.Members[0].Start()
	launchPatroni(t, p.patroni.Members)
	awaitCode(t, p.howdah.Members[0], "/primary", http.StatusOK)
	for _, m := range p.howdah.Members {
		m.Start()
	}
	p.agree(0, "the cluster is whole")

	for _, login := range []string{"", "admin:wrong@"} {
		for route := range strings.SplitSeq("POST /switchover,POST /failover,POST /restart,POST /reload,POST "+
			"/reinitialize,PATCH /config,PUT /config,DELETE /restart,DELETE /switchover", ",") {
			method, path, _ := strings.Cut(route, " ")
			patroni, howdah := p.send(1, login, method, path, "")
			if patroni.code != http.StatusUnauthorized || howdah.code != patroni.code {
				t.Errorf("%s as %q: got %v, and Patroni gives %v", route, login, howdah, patroni)
			}
		}
	}
	refusals := map[string]int{
		`POST /switchover {`:                                                  400,
		`POST /switchover {}`:                                                 400,
		`POST /switchover {"candidate":"m1"}`:                                 400,
		`POST /failover {"leader":"m0"}`:                                      400,
		`POST /switchover {"leader":"m1"}`:                                    412,
		`POST /switchover {"leader":"m0","member":"m2"}`:                      412,
		`POST /failover {"candidate":"nobody"}`:                               412,
		`POST /switchover {"leader":"m0","scheduled_at":"2001-01-01T00:00Z"}`: 422,
		`POST /switchover {"leader":"m0","scheduled_at":"2999-01-01T00:00"}`:  400,
		`POST /switchover {"leader":"m0","scheduled_at":"soon"}`:              422,
		`DELETE /switchover `:                                                 404,
		`DELETE /restart `:                                                    404,
		`POST /restart {"role":"replica"}`:                                    503,
		`POST /restart {"role":"king"}`:                                       400,
		`POST /restart {"restart_pending":true}`:                              503,
		`POST /restart {"postgres_version":"9.6.1"}`:                          503,
		`POST /restart {"postgres_version":"new"}`:                            400,
		`POST /restart {"timeout":0}`:                                         400,
		`POST /restart {"colour":"red"}`:                                      400,
		`POST /restart {"schedule":"2001-01-01T00:00Z"}`:                      422,
		`POST /reinitialize {}`:                                               503,
		`PATCH /config {}`:                                                    400,
		`PUT /config [1]`:                                                     400,
	}
	for _, request := range slices.Sorted(maps.Keys(refusals)) {
		parts := strings.SplitN(request, " ", 3)
		p.write(0, parts[0], parts[1], parts[2], refusals[request])
	}

	p.write(1, http.MethodPost, "/reload", "", 202)
	p.write(1, http.MethodPost, "/restart", `{"schedule": "2099-01-01 02:00:00+01:00"}`, 202)
	p.write(1, http.MethodPost, "/restart", `{"schedule": "2099-01-01T03:00Z"}`, 409)
	p.write(1, http.MethodPost, "/switchover",
		`{"leader": "m0", "candidate": "m1", "scheduled_at": "2099-01-01T02:00Z"}`, 202)
	p.write(2, http.MethodPatch, "/config", `{"postgresql": {"parameters": {"shared_buffers": "20MB"}}}`, 200)
	for _, c := range []*lab.Cluster{p.patroni, p.howdah} {
		awaitText(t, "a pending restart", "pending_restart", func() string {
			return get(c.Members[2], "/patroni").body
		})
	}
	p.agree(0, "changes are scheduled and pending")
	p.write(1, http.MethodDelete, "/restart", "", 200)
	p.write(0, http.MethodDelete, "/switchover", "", 200)
	p.write(2, http.MethodPost, "/restart", `{"restart_pending": true, "role": "replica", "timeout": "2min"}`, 200)

	// On a busy machine, Patroni gives up waiting for its own switchover.
	patroni, howdah := p.send(0, "admin:secret@", http.MethodPost, "/switchover", `{"leader": "m0", "candidate": "m1"}`)
	if patroni != howdah && !strings.Contains(patroni.body, "unknown") {
		t.Fatalf("a switchover gives %v, and Patroni's %v", howdah, patroni)
	}
	awaitPatroni(t, p.patroni.Members[1], p.patroni.Members)
	for _, m := range p.howdah.Others(p.howdah.Members[1]) {
		awaitCode(t, m, "/replica?replication_state=streaming", http.StatusOK)
	}
	p.write(0, http.MethodPatch, "/config", `{"pause": true}`, 200)
	for _, c := range []*lab.Cluster{p.patroni, p.howdah} {
		for _, m := range c.Members {
			awaitText(t, "a pause", `"pause":`, func() string { return get(m, "/patroni").body })
		}
	}
	p.write(1, http.MethodPost, "/switchover", `{"leader": "m1"}`, 400)
	p.write(1, http.MethodPost, "/restart", `{"schedule": "2099-01-01T02:00Z"}`, 500)
	for _, c := range []*lab.Cluster{p.patroni, p.howdah} {
		c.Members[2].Signal(lab.Postmaster, syscall.SIGINT)
		awaitCode(t, c.Members[2], "/health", http.StatusServiceUnavailable)
	}
	p.agree(1, "the leader has changed, the cluster is paused, and a standby is stopped")
}
