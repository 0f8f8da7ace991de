package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// agents is a cluster whose agents are asked directly.
type agents struct {
	name, target string
	// given are the URLs to begin with, and urls those of the members as last seen.
	given []string
	urls  map[string]string
	// answering is an agent that answered last time, the leader's if it did.
	answering string
	login     string
	// transport is nil for the default one.
	transport http.RoundTripper
	// identified is set once the agents have confirmed the name.
	identified bool
	// noLogs is set unless the members run in a directory here.
	noLogs bool
}

// OpenAgents gives the cluster of one or more agents, which name the others. If
// name is not empty, the cluster must have it.
func OpenAgents(name string, urls []string, access AgentAccess) (Target, error) {
	a := &agents{name: name, urls: map[string]string{}, noLogs: true}
	for _, given := range urls {
		if !strings.Contains(given, "://") {
			given = "http://" + given
		}
		switch parsed, err := url.Parse(given); {
		case strings.Contains(given, "@"):
			return nil, fmt.Errorf("--agent: a login does not belong on the command line; use %s or --login-file", LoginVariable)
		case err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https":
			return nil, fmt.Errorf("--agent: %q is not like http://HOST:8008", given)
		default:
			a.given = append(a.given, parsed.Scheme+"://"+parsed.Host)
		}
	}
	a.target = "--agent " + strings.Join(a.given, ",")
	var err error
	if a.login, err = access.login(); err != nil {
		return nil, err
	}
	if a.transport, err = access.transport(a.given); err != nil {
		return nil, err
	}
	a.target += access.flags()
	return a, nil
}

func (a *agents) observe(ctx context.Context) (*health.View, error) {
	view := &health.View{Target: a.target, NoLogs: a.noLogs, Time: time.Now(), Agents: map[string]*report.Cluster{}, Silent: map[string]string{}}
	failures := map[string]error{}
	// The given agents name the others.
	asked := map[string]bool{}
	scheme, _, _ := strings.Cut(a.given[0], "://")
	urlOf := func(peer report.Peer) string { return scheme + "://" + peer.Address.API }
	for next := slices.AppendSeq(slices.Clone(a.given), maps.Values(a.urls)); len(next) > 0; {
		slices.Sort(next)
		next = slices.Compact(next)
		answers, failed := survey(ctx, next, urlOf, view.Agents, func(ctx context.Context, url string) ([]byte, error) { return a.read(ctx, url+"/status") })
		maps.Copy(failures, failed)
		for _, url := range next {
			if asked[url] = true; answers[url] != nil {
				view.Agents[answers[url].Self.Name], a.urls[answers[url].Self.Name] = answers[url], url
			}
		}
		next = nil
		for _, answer := range answers {
			for _, peer := range answer.Members {
				if other := urlOf(peer); view.Agents[peer.Name] == nil && peer.Address.API != "" {
					if a.urls[peer.Name] = other; !asked[other] {
						next = append(next, other)
					}
				}
			}
		}
	}
	if len(view.Agents) == 0 {
		return nil, fmt.Errorf("no agent answers: %w", failures[a.given[0]])
	}
	for name, url := range a.urls {
		if view.Agents[name] == nil && failures[url] != nil {
			view.Silent[name] = failures[url].Error()
		}
	}
	a.answering = view.Newest().Self.Name
	return view, a.identify(ctx, view)
}

// identify makes sure, once, that all agents are of the one cluster that was meant.
func (a *agents) identify(ctx context.Context, view *health.View) error {
	if view.Name = a.name; a.identified {
		return nil
	}
	members := slices.Sorted(maps.Keys(view.Agents))
	scopes, failures := each(members, func(member string) (string, error) {
		var answer struct{ Patroni struct{ Scope string } }
		data, err := a.get(ctx, member, "/patroni")
		if err == nil {
			err = json.Unmarshal(data, &answer)
		}
		return answer.Patroni.Scope, err
	})
	if len(scopes) == 0 {
		return fmt.Errorf("ask %s for its cluster's name: %w", members[0], failures[members[0]])
	}
	for member, scope := range scopes {
		if a.name = cmp.Or(a.name, scope); scope != a.name {
			return refuse("%s is a member of %s, and not of %s", member, scope, a.name)
		}
	}
	view.Name, a.identified = a.name, true
	return nil
}

func (a *agents) history(ctx context.Context, view *health.View) ([]report.Election, error) {
	return askHistory(ctx, a, view)
}

func (a *agents) changeLeader(ctx context.Context, status *health.Status, candidate string, force bool) error {
	type request struct {
		Leader    string `json:"leader,omitempty"`
		Candidate string `json:"candidate,omitempty"`
		Force     bool   `json:"force,omitempty"`
	}
	if force {
		return send(ctx, a, candidate, http.MethodPost, "/failover", request{Candidate: candidate, Force: true})
	}
	return send(ctx, a, a.answering, http.MethodPost, "/switchover", request{Leader: status.Leader, Candidate: candidate})
}

func (a *agents) pause(ctx context.Context, paused bool) error {
	return send(ctx, a, a.answering, http.MethodPatch, "/config", map[string]bool{"pause": paused})
}

func (a *agents) restart(ctx context.Context, members []string, await func(string) error) error {
	for i, member := range members {
		err := send(ctx, a, member, http.MethodPost, "/restart", struct{}{})
		if err == nil {
			err = await(member)
		}
		if err != nil && (i > 0 || len(members) > 1 && ctx.Err() != nil) {
			return fmt.Errorf("stopped at %s, and no later member is restarted: %s%w", member, err.Error(), CodeUnfinished)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// reinit accepts that commits may wait in strict mode, as the user has been told.
func (a *agents) reinit(ctx context.Context, member string) error {
	err := send(ctx, a, member, http.MethodPost, "/reinitialize", map[string]bool{"force": true})
	// Like Patroni's, this route refuses with 503.
	if answer, _ := errors.AsType[answerError](err); answer.code == http.StatusServiceUnavailable {
		return refuse("%w", err)
	}
	return err
}

// psql leaves the login to the user's own environment and arguments.
func (a *agents) psql(_ context.Context, _ *Terminal, view *health.View, member string, args []string) error {
	return becomePsql("psql", view.Peer(member).Address.Postgres, args)
}

func (a *agents) logs(context.Context, []string, LogOptions) ([]logSource, error) {
	return nil, refuse("an agent does not serve its log: read its standard error on its host, as with journalctl")
}

func (a *agents) collect(ctx context.Context, b *bundle) {
	data, err := a.get(ctx, a.answering, "/config")
	b.addObject("config.json", data, err)
}
