package patroni

import (
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// health serves every path that has no route of its own.
func (api API) health(w http.ResponseWriter, r *http.Request) {
	s, code := api.look(), http.StatusServiceUnavailable
	if s.healthy(r.URL.Path, r.URL.Query()) {
		code = http.StatusOK
	}
	if route := firstSegment(r.URL.Path); r.Method != http.MethodGet || route == "liveness" || route == "readiness" {
		w.WriteHeader(code)
		return
	}
	writeJSON(w, code, s.describeMember())
}

func firstSegment(path string) string {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return first
}

// healthy matches some routes by a part of the path, because Patroni does.
func (s sight) healthy(path string, query url.Values) bool {
	holds := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(path, word) })
	}
	leads := s.Self.Role == report.Primary || s.standbyLeader()
	switch route := firstSegment(path); {
	case route == "patroni":
		return true
	case route == "liveness":
		return s.Self.Name != ""
	case route == "readiness":
		return leads || s.Self.Streaming && s.lag(s.own(), query.Get("mode") == "write") <= lagLimit(query, s.MaxLag)
	case holds("standby-leader", "standby_leader"):
		return s.standbyLeader()
	case holds("leader"):
		return leads
	case path == "/" || holds("master", "primary", "read-write"):
		return s.Self.Role == report.Primary
	case !s.hasTags(query):
		return false
	case holds("replica"):
		return s.servesReads(query)
	case holds("read-only") && !holds("sync", "quorum"):
		return leads || s.servesReads(query)
	case holds("health"):
		return s.Self.Serves()
	}
	kind, orLeader := strings.CutPrefix(path, "/read-only-")
	role, known := map[string]string{
		"sync": syncRole, "synchronous": syncRole, "quorum": quorumRole, "async": replicaRole, "asynchronous": replicaRole,
	}[strings.TrimPrefix(kind, "/")]
	if !known || orLeader && role == replicaRole {
		return false
	}
	return orLeader && leads || s.servesReads(query) && s.standbyRole(s.own()) == role
}

func (s sight) servesReads(query url.Values) bool {
	state := query.Get("replication_state")
	return s.Self.Role == report.Standby && !s.Self.Arbiter && !s.standbyLeader() && s.Notices[s.Self.Name].Tags["noloadbalance"] != true &&
		s.lag(s.own(), false) <= lagLimit(query, math.MaxUint64) && (state == "" || state == s.replicationState())
}

func (s sight) hasTags(query url.Values) bool {
	for key, values := range query {
		if name, isTag := strings.CutPrefix(key, "tag_"); isTag && values[0] != "" {
			if text, _ := scalarText(s.Notices[s.Self.Name].Tags[name]); text != values[0] {
				return false
			}
		}
	}
	return true
}

// lagLimit takes a value that does not parse for no limit.
func lagLimit(query url.Values, absent ha.LSN) ha.LSN {
	text := query.Get("lag")
	if text == "" {
		return absent
	}
	if limit, ok := parseBytes(text); ok {
		return limit
	}
	return math.MaxUint64
}

func parseBytes(text string) (ha.LSN, bool) {
	digits := strings.TrimRight(text, "kMGTB ")
	shift, known := map[string]int{"": 0, "B": 0, "kB": 10, "MB": 20, "GB": 30, "TB": 40}[strings.TrimSpace(text[len(digits):])]
	number, err := strconv.ParseFloat(digits, 64)
	size := math.Ldexp(number, shift)
	return ha.LSN(size), known && err == nil && size >= 0 && size < math.MaxInt64
}
