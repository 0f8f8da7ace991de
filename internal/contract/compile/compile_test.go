package compile

import (
	"math/rand/v2"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestAnyNameGetsItsOwnSecretAndURIsThatParse(t *testing.T) {
	server, taken := pgtest.Start(t, pgtest.Newest(t)), map[string]bool{}
	for _, user := range []string{
		"app", "App", "a_b", "a-b", "a b", "a.b", "é", "ü", "-", "/a", "a=b&c", `"'/%@:?#+$$\`,
		strings.Repeat("x", 63), strings.Repeat("X", 63),
	} {
		name := SecretName("shop", user)
		problems := append(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(UserLabel(user))...)
		if taken[name] || len(problems) > 0 {
			t.Errorf("%q gives %s, which is taken or %v", user, name, problems)
		}
		taken[name] = true
		resource := &v1.Postgresql{}
		resource.Spec.Databases = []v1.Database{{Name: "first"}, {Name: user, Owner: user}}
		endpoint := Endpoint{Host: "127.0.0.1", Port: server.Port, Plain: true}
		data := SecretData(resource, v1.User{Name: user}, Credentials{Password: user}, endpoint)
		quoted := pgtext.Identifier(user)
		server.Exec(t, "postgres", "CREATE ROLE "+quoted+" LOGIN PASSWORD "+pgtext.Literal(user))
		server.Exec(t, "postgres", "CREATE DATABASE "+quoted)
		for key, readOnly := range map[string]string{"uri": "off", "read-only-uri": "on", "dsn": "off"} {
			config, err := pgx.ParseConfig(string(data[key]))
			if err != nil || config.User != user || config.Password != user || config.Database != user {
				t.Errorf("pgx reads %s as %+v, %v", data[key], config, err)
			}
			const query = "SELECT current_user, current_database(), current_setting('transaction_read_only')"
			out, err := server.Command("psql", "-XAtc", query, string(data[key])).CombinedOutput()
			if string(out) != user+"|"+user+"|"+readOnly+"\n" {
				t.Errorf("psql with %s gives %s, %v", data[key], out, err)
			}
		}
		// The JDBC driver decodes its path as it does a form, where a plus is a space.
		jdbc, err := url.Parse(strings.TrimPrefix(string(data["jdbc-url"]), "jdbc:"))
		if err != nil {
			t.Fatal(err)
		}
		database, _ := url.QueryUnescape(jdbc.EscapedPath()[1:])
		if database != user || jdbc.Query().Get("user") != user || jdbc.Query().Get("password") != user {
			t.Errorf("%q gives %s", user, jdbc)
		}
	}
}

func TestARotationKeepsEveryShownPasswordForTheOverlap(t *testing.T) {
	spec := &v1.Rotation{Every: "10h", Overlap: "2h60m"}
	random, now := rand.New(rand.NewPCG(1, 2)), time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	type login struct{ name, password string }
	c := Credentials{Password: "first"}
	request := "made with it"
	lastShown := map[login]time.Time{}
	var server []login
	for range 2000 {
		c.Advance(spec, request, now)
		own, twin := c.Passwords()
		wanted := []login{{"app", own}, {users.Twin("app"), twin}}
		if slices.Equal(server, wanted) {
			c.Promote(now)
		}
		if server == nil || random.IntN(3) == 0 {
			server = wanted
		}
		lastShown[login{c.Login("app"), c.Password}] = now
		for l, at := range lastShown {
			age := now.Sub(at)
			goneEarly := age <= 3*time.Hour && !slices.Contains(server, l)
			keptTooLong := age > 10*time.Hour && slices.Contains(wanted, l)
			if goneEarly || keptTooLong {
				t.Fatalf("%v was shown %s ago, and the server has %v", l, age, server)
			}
		}
		c, _ = ReadCredentials(SecretData(&v1.Postgresql{}, v1.User{Name: "app"}, c, Endpoint{}), c.String())
		now = now.Add(10 * time.Minute)
		if random.IntN(100) == 0 {
			request = now.String()
		}
	}
	if count := len(lastShown); count < 34 || count > 60 {
		t.Errorf("%d passwords were shown", count)
	}
}

func TestGivenRulesAreTheWholeListAndAskForTLSUnlessThatIsWaived(t *testing.T) {
	declared := users.Spec{Roles: []users.Role{{Name: "app"}}}
	for _, test := range []struct {
		given []string
		plain bool
		want  string
	}{
		{nil, false, "hostssl all,replication all all scram-sha-256"},
		{nil, true, "host all,replication all all scram-sha-256"},
		{[]string{" host\tall all all md5"}, false, "hostssl\tall all all md5"},
		{[]string{"host shop app 10.0.0.0/8 md5"}, true, `host shop app,"howdah_twin_app" 10.0.0.0/8 md5`},
	} {
		spec := &v1.PostgresqlSpec{HBA: test.given}
		spec.Unsafe.PlainConnections = test.plain
		if got := rules(spec, declared); !slices.Equal(got, []string{test.want}) {
			t.Errorf("%q gives %q", test.given, got)
		}
	}
}

func TestOnlyParametersThatNobodyDeclaredAreDerived(t *testing.T) {
	p := &v1.Postgresql{Spec: v1.PostgresqlSpec{Parameters: v1.Parameters{"Max_WAL_Size": "64MB"}}}
	p.Default()
	p.Spec.Storage.Size = resource.MustParse("1Gi")
	if state := State(p, Keys{}, users.Spec{}); !slices.Equal(state.Derived, []string{"min_wal_size"}) {
		t.Errorf("%q of %q are derived", state.Derived, state.Parameters)
	}
}

func TestARequestToRotateNamesTheLongestUserThatFits(t *testing.T) {
	p := &v1.Postgresql{Spec: v1.PostgresqlSpec{Users: []v1.User{{Name: "a"}, {Name: "a/b"}}}}
	for value, want := range map[string][2]bool{
		"a":     {true, false},
		"a/1":   {true, false},
		"a/b/1": {false, true},
		"*/1":   {true, true},
		"ab":    {false, false},
	} {
		p.Annotations = map[string]string{v1.AnnotationRotate: value}
		if got := [2]bool{RotationAsked(p, "a"), RotationAsked(p, "a/b")}; got != want {
			t.Errorf("%s: got %v", value, got)
		}
	}
}
