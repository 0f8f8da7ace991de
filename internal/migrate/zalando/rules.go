package zalando

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// rule is a line of pg_hba.conf for TCP.
type rule struct {
	kind, databases, users string
	// address may be followed by a mask.
	address, method string
	options         []string
	origin          *value
}

func (r rule) String() string {
	return strings.Join(append([]string{r.kind, r.databases, r.users, r.address, r.method}, r.options...), " ")
}

func (r rule) coversAll() bool { return r.databases == "all" && r.users == "all" && r.address == "all" }

func (r rule) loopback() bool {
	first, _, _ := strings.Cut(strings.Replace(r.address, " ", "/", 1), "/")
	address, _ := netip.ParseAddr(first)
	return address.IsLoopback() || first == "localhost" || first == "samehost"
}

// ruleField may be a list and hold quotes. A comment is one field.
var ruleField = regexp.MustCompile(`#.*|(?:"[^"]*"|,\s*|[^\s"#])+|"`)

var (
	tcpKinds = []string{"host", "hostssl", "hostnossl", "hostgssenc", "hostnogssenc"}
	// usableMethods work in the new pods. unusableMethods need something that is not set up there.
	usableMethods   = []string{"md5", "scram-sha-256", "password", "trust", "reject", "ldap", "radius", "oauth"}
	unusableMethods = []string{"pam", "ident", "peer", "gss", "sspi", "bsd"}
)

// checksCertificate tells whether the rule admits only clients that have a certificate.
func (r rule) checksCertificate() bool {
	isClientCert := func(option string) bool { return strings.HasPrefix(option, "clientcert=") }
	return r.method == "cert" || slices.ContainsFunc(r.options, isClientCert)
}

// admitsStandby tells whether the rule lets another host replicate over TLS.
func (r rule) admitsStandby() bool {
	return strings.Contains(r.databases, "replication") &&
		r.kind != "hostnossl" && r.method != "reject" && !r.loopback()
}

// readRule gives nothing for a line that is left out.
func readRule(line string, origin *value) (r rule, ok bool) {
	fields := slices.DeleteFunc(ruleField.FindAllString(line, -1), func(field string) bool { return field[0] == '#' })
	if len(fields) > 5 {
		if _, err := netip.ParseAddr(fields[3]); err == nil {
			fields = slices.Replace(fields, 3, 5, fields[3]+" "+fields[4])
		}
	}
	hasOpenQuote := slices.Contains(fields, `"`)
	switch {
	case len(fields) == 0:
		return r, false
	case fields[0] == "local":
		origin.skip("only the superuser uses the socket, from the postgres container; others connect to localhost")
		return r, false
	case len(fields) < 5 || len(line) > 4000 || hasOpenQuote || !slices.Contains(tcpKinds, fields[0]):
		origin.refuse("must be a rule with a type, a database, a user, an address and a method, " +
			"in at most 4000 characters")
		return r, false
	}
	r = rule{
		kind:      fields[0],
		databases: fields[1],
		users:     fields[2],
		address:   fields[3],
		method:    strings.Trim(fields[4], `"`),
		options:   fields[5:],
		origin:    origin,
	}
	switch {
	case strings.Contains(","+r.databases+","+r.users, ",@"):
		origin.refuse("it reads names from a file, which the new pods lack; write the names into the rule")
	case r.kind == "hostgssenc":
		origin.skip("GSSAPI encryption is not offered; use TLS")
	case r.method == "pam" && r.users == "+zalandos":
		origin.skip("there is no PAM, and no Teams API; declare the people in spec.users")
	case r.checksCertificate():
		r.method, r.options = "reject", nil
		origin.note("clients' certificates cannot be checked, so this rule now REJECTS them; " +
			"to admit them by password alone, change its method to scram-sha-256")
		return r, true
	case slices.Contains(unusableMethods, r.method):
		origin.note("the method %s is not set up in the new pods, so this rule now REJECTS its clients; "+
			"give it another, such as scram-sha-256 or ldap", r.method)
		r.method, r.options = "reject", nil
		return r, true
	case slices.Contains(usableMethods, r.method):
		return r, true
	default:
		origin.refuse("its method is not one of PostgreSQL's")
	}
	return r, false
}

// rules carries pg_hba over so that it admits whom it did.
func (c *converter) rules() {
	given, spec := c.patroni.get("pg_hba"), &c.out.Spec
	rules, custom := c.oldRules(given)
	plain := c.needsPlain(rules)
	spec.Unsafe.PlainConnections = plain != nil
	if plain != nil {
		plain.note("this admits clients without TLS, so spec.unsafe.plainConnections is set; " +
			"take that out once they all use TLS")
	}
	if !custom && plain == nil {
		// Otherwise Howdah's default would shut out a role whose password is still an MD5 hash.
		if c.copiesRoles() {
			spec.HBA = []string{"hostssl all all all md5"}
		}
		return
	}
	// These say whether a rule for everybody has decided on the clients with TLS, and on those without.
	tlsDecided, plainDecided := false, plain == nil
	for _, r := range rules {
		r.kind = strings.Replace(r.kind, "hostnogssenc", "host", 1)
		switch {
		case r.kind == "hostnossl" && plain == nil:
			r.origin.skip("nothing is needed, since every client must use TLS")
			continue
		case r.kind == "host" && plain == nil && r.method != "reject" && (r.loopback() || r.databases == "replication"):
			r.origin.note("this rule now asks for TLS; if its clients cannot, set spec.unsafe.plainConnections")
		}
		if r.method == "trust" {
			spec.Unsafe.TrustAuthentication = true
			r.origin.note("trust asks for no password, so spec.unsafe.trustAuthentication is set; " +
				"take both out unless you mean it")
		}
		if r.coversAll() {
			tlsDecided = tlsDecided || r.kind != "hostnossl"
			plainDecided = plainDecided || r.kind != "hostssl"
		}
		c.origins[fmt.Sprintf("spec.hba[%d]", len(spec.HBA))] = r.origin
		spec.HBA = append(spec.HBA, r.String())
	}
	c.origins["spec.hba"] = given
	if !tlsDecided || !plainDecided {
		spec.HBA = append(spec.HBA, "host all all all reject")
		given.note("a last rule rejects all others, as the end of the old list did; " +
			"without it Howdah would refuse a list that leaves out a declared user")
	}
	if custom && c.Move == MoveByFollowing && !slices.ContainsFunc(rules, rule.admitsStandby) {
		given.note("no rule lets the new cluster follow; " +
			"add \"hostssl replication standby all md5\" to the old manifest")
	}
}

// oldRules are the manifest's, or else those of Spilo's own that have a meaning here.
func (c *converter) oldRules(given *value) (rules []rule, custom bool) {
	items := given.items()
	for _, item := range items {
		for line := range strings.Lines(item.text()) {
			if r, ok := readRule(strings.TrimSpace(line), item); ok {
				rules = append(rules, r)
			}
		}
	}
	everyone := func(kind, address, method string, origin *value) rule {
		return rule{kind: kind, databases: "all", users: "all", address: address, method: method, origin: origin}
	}
	switch {
	case len(items) > 0 && c.allowNoSSL != nil:
		c.allowNoSSL.skip("it had no effect beside patroni.pg_hba, whose rules decide")
	case c.allowNoSSL != nil:
		rules = []rule{everyone("host", "all", "md5", c.allowNoSSL)}
	case len(items) == 0:
		sidecars := c.spec.get("sidecars")
		rules = []rule{
			everyone("host", "127.0.0.1/32", "md5", sidecars),
			everyone("host", "::1/128", "md5", sidecars),
			everyone("hostnossl", "all", "reject", given),
			everyone("hostssl", "all", "md5", given),
		}
	}
	return rules, len(items) > 0
}

// needsPlain gives the origin of the first rule that admits a client without TLS.
// One for the pod itself counts only if a sidecar turns TLS off.
func (c *converter) needsPlain(rules []rule) *value {
	sidecar := slices.ContainsFunc(c.out.Spec.Pod.Sidecars, func(container corev1.Container) bool {
		words := slices.Concat(container.Command, container.Args)
		for _, variable := range container.Env {
			words = append(words, variable.Name+"="+variable.Value)
		}
		return strings.Contains(strings.ToLower(strings.Join(words, " ")), "sslmode=disable")
	})
	for _, r := range rules {
		switch {
		case r.kind == "hostssl":
		case r.method == "reject" && r.coversAll():
			return nil
		case r.method != "reject" && r.databases != "replication" && (sidecar || !r.loopback()):
			return r.origin
		}
	}
	return nil
}
