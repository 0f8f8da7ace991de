package zalando

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	oldestVersion, newestVersion = 15, 18
	// resourceLimit leaves room in what etcd stores for the status and the managed fields.
	resourceLimit = 512 << 10
)

// converter makes one resource.
type converter struct {
	Options
	metadata, spec, patroni *value
	oldName                 string
	out                     *v1.Postgresql
	// origins says which value each part of the resource came from, by path.
	origins map[string]*value
	// oldSecrets maps the names of the old Secrets of roles to those of the new.
	oldSecrets map[string]string
	// allowNoSSL is Spilo's variable of that name, if it is in force.
	allowNoSSL *value
}

func convert(manifest *value, options Options) *converter {
	c := &converter{
		Options:    options,
		metadata:   manifest.get("metadata"),
		spec:       manifest.get("spec").required(),
		out:        &v1.Postgresql{TypeMeta: metav1.TypeMeta{APIVersion: v1.GroupVersion.String(), Kind: v1.Kind}},
		origins:    map[string]*value{},
		oldSecrets: map[string]string{},
	}
	c.patroni = c.spec.get("patroni")
	manifest.get("status").skip("Howdah reports its own; wait for the condition Ready")
	c.identity()
	if c.spec.kind != mapping {
		return c
	}
	// Later steps read what earlier ones have made.
	c.version()
	c.instances()
	c.storage()
	c.resources()
	c.durability()
	c.users()
	c.databases()
	c.locale()
	c.environment()
	c.parameters()
	c.scheduling()
	c.containers()
	c.rules()
	c.services()
	c.pooler()
	c.tls()
	c.source()
	c.windows()
	c.remainder()
	noteUnread(manifest)
	return c
}

// render judges the very text that is printed, as the operator will.
func (c *converter) render() string {
	text, err := yaml.Marshal(c.out)
	var data []byte
	if err == nil {
		data, err = yaml.YAMLToJSON(text)
	}
	var decoded *v1.Postgresql
	if err == nil {
		decoded, err = v1.Decode(data)
	}
	switch {
	case err != nil:
		// The error could quote a secret.
		c.spec.refuse("it holds text that Kubernetes cannot read, such as a control character")
	case len(data) > resourceLimit:
		c.spec.refuse("the resource would be larger than %d KiB", resourceLimit>>10)
	default:
		for _, fault := range decoded.Validate() {
			origin := c.originOf(fault.Field)
			origin.handled = false
			origin.refuse("Howdah would refuse its %s: %s", fault.Field, cmp.Or(fault.Detail, fault.Type.String()))
		}
	}
	return string(text)
}

// originOf gives the value from which a field of the resource, or the nearest one around it, was made.
func (c *converter) originOf(path string) *value {
	for ; path != ""; path = path[:max(strings.LastIndexAny(path, ".["), 0)] {
		if origin := c.origins[path]; origin != nil {
			return origin
		}
	}
	return c.spec
}

// CheckVersion refuses a major version of PostgreSQL that Howdah does not run.
func CheckVersion(version int32) error {
	if version < oldestVersion || version > newestVersion {
		return fmt.Errorf("PostgreSQL %d is not supported, only %d to %d", version, oldestVersion, newestVersion)
	}
	return nil
}

var majorVersion = regexp.MustCompile(`^([0-9]{1,3})(\.[0-9]+){0,2}$`)

func (c *converter) version() {
	given := c.spec.get("postgresql").get("version")
	if c.Version == 0 || c.Move != MoveNothing {
		given.required()
	}
	var old int32
	if parts := majorVersion.FindStringSubmatch(given.word()); parts != nil {
		major, _ := strconv.ParseInt(parts[1], 10, 32)
		old = int32(major)
	} else if given.given() {
		given.refuse("must be a major version such as 17")
	}
	version := cmp.Or(c.Version, old)
	c.out.Spec.Version = version
	c.origins["spec.version"] = given
	switch {
	case !given.given() || given.handled:
	case CheckVersion(version) != nil:
		given.refuse("%v; choose one with --version, and move the data with --dump", CheckVersion(version))
	case version != old && c.Move == MoveByFollowing:
		given.refuse("PostgreSQL %d cannot follow %s; upgrade the old cluster first, or use --dump",
			version, given.word())
	case version < old && c.Move == MoveByDump:
		given.refuse("PostgreSQL %d cannot restore a dump of %s", version, given.word())
	case version != old:
		given.note("PostgreSQL %s becomes %d, as --version asks; "+
			"data moves only to a later version, and by dump and restore (--dump)", given.word(), version)
	case strings.Contains(given.word(), "."):
		given.note("only the major version is carried over; spec.image chooses the minor one")
	}
}

// remainder names the fields that have no counterpart, and what no manifest shows.
func (c *converter) remainder() {
	c.spec.get("dockerImage").skip("Howdah runs the stock postgres image and not Spilo; " +
		"if you need extensions beyond contrib, name an image that has them in spec.image")
	c.spec.get("schedulerName").skip("the default scheduler is used; steer it with spec.pod")
	c.spec.get("livenessProbe").skip("the agent watches PostgreSQL itself; tune spec.failover.failureTimeout")
	c.spec.get("streams").skip("set wal_level: logical in spec.parameters, and make the publications, " +
		"the slots and the FabricEventStream yourself")
	if shm := c.spec.get("enableShmVolume"); shm.given() && !shm.on() {
		shm.skip("/dev/shm is always in memory, and at most half of the memory limit")
	}
	for _, key := range []string{"ttl", "loop_wait", "retry_timeout"} {
		c.patroni.get(key).skip("Howdah's elections work differently; " +
			"tune spec.failover.failureTimeout and leaseDuration if their 2s and 10s do not suit")
	}
	c.patroni.get("maximum_lag_on_failover").skip("Howdah promotes the member with the most WAL; " +
		"spec.durability says what can be lost")
	c.patroni.get("failsafe_mode").skip("nothing is needed, " +
		"since a leader that reaches its standbys always outlasts an outage of the Kubernetes API")
	c.patroni.get("slots").skip("make the slots with SQL, after any promotion; " +
		"from PostgreSQL 17 on, a logical one with failover => true survives a failover")
	c.spec.note("the old operator's configuration is not in a manifest: look there for backups " +
		"(its WAL bucket, pod_environment_configmap and pod_environment_secret), " +
		"default resources, load balancers, sidecars, tolerations, and infrastructure and team roles, " +
		"and add them to the resource")
	if c.out.Spec.Backup == nil {
		c.spec.note("the new cluster has no backups until you add spec.backup")
	}
}
