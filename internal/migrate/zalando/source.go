package zalando

import (
	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// oldServer logs in with the old Secret of one of a cluster's roles. Spilo's
// certificate is self-signed, so the connection is encrypted but not verified.
func oldServer(host, user, cluster string) *v1.Server {
	login := v1.ValueSource{SecretKeyRef: &v1.KeyReference{Name: oldSecret(user, cluster)}}
	return &v1.Server{Host: host, Username: login, Password: login, SSLMode: v1.SSLRequire}
}

// hostOf names the Service of a cluster in the same namespace.
func (c *converter) hostOf(cluster string) string {
	if c.out.Namespace == "" {
		return cluster
	}
	return cluster + "." + c.out.Namespace + ".svc"
}

// copiesRoles reports whether the cluster may get roles that it does not declare.
func (c *converter) copiesRoles() bool {
	hasSource := func(kind, key string) bool { return c.spec.get(kind).get(key).given() }
	return c.Move != MoveNothing || hasSource("standby", "standby_host") || hasSource("clone", "cluster")
}

func (c *converter) source() {
	standby, clone := c.spec.get("standby"), c.spec.get("clone")
	spec := &c.out.Spec
	switch c.Move {
	case MoveByFollowing:
		spec.Source = &v1.Source{Server: oldServer(c.hostOf(c.oldName), replicator, c.oldName), Standby: true}
		c.spec.note("the new cluster follows the old one, read-only, until you take spec.source out; " +
			"first check collations and extensions, and have the old one keep WAL (wal_keep_size)")
	case MoveByDump:
		server := oldServer(c.hostOf(c.oldName), desired.SuperuserName, c.oldName)
		spec.Source = &v1.Source{Server: server, Import: &v1.Import{}}
		for _, database := range spec.Databases {
			spec.Source.Import.Databases = append(spec.Source.Import.Databases, database.Name)
		}
		c.spec.note("the new cluster copies the databases in spec.source.import once, or all if none is listed; " +
			"add any that the manifest does not name, " +
			"drop the extensions that the image lacks, such as set_user and pg_stat_kcache, " +
			"and stop the writers before you apply it")
	default:
		if standby.is(mapping, "a mapping") && len(standby.children) > 0 {
			clone.skip("a standby cluster has one source")
			spec.Source, c.origins["spec.source"] = c.standby(standby), standby
		} else if clone.is(mapping, "a mapping") && len(clone.children) > 0 {
			spec.Source, c.origins["spec.source"] = c.clone(clone), clone
		}
		if spec.Source == nil {
			c.spec.note("the new cluster starts EMPTY; to move the data, import again with --follow or --dump")
		}
		return
	}
	clone.skip("nothing is needed, since the data comes from the old cluster itself")
	standby.skip("the data comes from the old cluster itself; to follow its source, change spec.source.server")
}

const unreadable = "Howdah cannot read Spilo's archives; " +
	"let the old operator restore this cluster, and import it with --follow"

func (c *converter) standby(given *value) *v1.Source {
	host := given.get("standby_host")
	if host.word() == "" {
		given.skip(unreadable)
		return nil
	}
	for _, key := range []string{"s3_wal_path", "gs_wal_path"} {
		given.get(key).skip("only standby_host is followed; have it keep enough WAL (wal_keep_size)")
	}
	given.get("standby_primary_slot_name").skip("no slot is used; have the source keep enough WAL (wal_keep_size), " +
		"and drop the slot once the old cluster is gone")
	server := oldServer(host.word(), replicator, c.oldName)
	server.Port = int32(given.get("standby_port").integer(1, 65535))
	host.note("it logs in over TLS with the Secret %s, which must outlast the old cluster",
		shown(server.Password.SecretKeyRef.Name))
	return &v1.Source{Server: server, Standby: true}
}

func (c *converter) clone(given *value) *v1.Source {
	cluster := given.get("cluster")
	switch {
	case given.get("timestamp").word() != "":
		given.skip(unreadable)
		return nil
	case cluster.name() == "":
		given.skip("it had no effect without cluster; see spec.source")
		return nil
	}
	archiveKeys := []string{
		"uid", "s3_wal_path", "s3_endpoint", "s3_access_key_id", "s3_secret_access_key", "s3_force_path_style",
	}
	for _, key := range archiveKeys {
		given.get(key).skip("nothing is needed, since without a timestamp the running cluster is copied")
	}
	cluster.note("the new cluster is a fresh copy of that Zalando cluster, which must be running; " +
		"for the data that this one holds now, use --follow")
	return &v1.Source{Server: oldServer(c.hostOf(cluster.name()), replicator, cluster.name())}
}
