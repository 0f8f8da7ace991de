package zalando

import (
	"cmp"
	"maps"
	"net/netip"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func (c *converter) services() {
	c.out.Spec.Services = v1.Services{
		Primary:  c.service("master", "", c.spec.either("enableMasterLoadBalancer", "useLoadBalancer")),
		Replicas: c.service("replica", "", c.spec.either("enableReplicaLoadBalancer", "replicaLoadBalancer")),
	}
}

// service exposes the role "master" or "replica". With pooler "Pooler" it exposes that role's
// pooler. Both words are parts of the manifest's keys, as in enableMasterPoolerNodePort.
func (c *converter) service(role, pooler string, balancer *value) (service v1.Service) {
	for _, given := range []*value{c.spec.get("serviceAnnotations"), c.spec.get(role + "ServiceAnnotations")} {
		pairs := given.pairs()
		checkAnnotations(given, pairs)
		for key := range pairs {
			claimsName := strings.HasPrefix(key, "external-dns.") && strings.HasSuffix(key, "hostname")
			if claimsName && c.out.Name != c.oldName {
				given.get(key).note("the old Service claims this name too; take it out of one of them until you switch")
			}
		}
		if len(pairs) > 0 {
			if service.Annotations == nil {
				service.Annotations = map[string]string{}
			}
			maps.Copy(service.Annotations, pairs)
		}
	}
	c.spec.get(role + pooler + "NodePort").skip("Kubernetes chooses the port; " +
		"for a fixed one, add a Service of your own or patch this one")
	nodePort := c.spec.get("enable" + strings.ToUpper(role[:1]) + role[1:] + pooler + "NodePort")
	if nodePort.on() {
		service.Type = corev1.ServiceTypeNodePort
		if balancer.on() {
			balancer.skip("the node port takes its place; for both, set the Service's type to LoadBalancer")
		}
	} else if balancer.on() {
		service.Type, service.AllowedSourceRanges = corev1.ServiceTypeLoadBalancer, c.sourceRanges(balancer)
	}
	return service
}

func (c *converter) sourceRanges(balancer *value) (ranges []string) {
	for _, item := range c.spec.get("allowedSourceRanges").items() {
		if _, err := netip.ParsePrefix(item.word()); err != nil {
			item.refuse("must be a CIDR such as 10.0.0.0/8")
		}
		ranges = append(ranges, item.word())
	}
	if len(ranges) == 0 {
		balancer.note("without allowedSourceRanges the old operator admits only 127.0.0.1/32, " +
			"and so does the new Service; list your clients' ranges there")
		return []string{"127.0.0.1/32"}
	}
	return ranges
}

func (c *converter) pooler() {
	given := c.spec.get("connectionPooler")
	enabled := c.spec.get("enableConnectionPooler")
	replicas := c.spec.get("enableReplicaConnectionPooler")
	// Without the switch, the mere presence of connectionPooler turns the pooler on.
	primary := enabled.on() || !enabled.given() && given.given()
	if primary || replicas.on() {
		c.out.Spec.Pooler, c.origins["spec.pooler"] = &v1.Pooler{Pool: c.pool(given)}, given
		given.get("dockerImage").skip("Howdah writes PgBouncer's configuration itself; " +
			"spec.pooler.image takes any image with pgbouncer in its PATH")
		for _, key := range []string{"schema", "user"} {
			given.get(key).skip("nothing is needed, since Howdah gives PgBouncer the passwords' verifiers itself")
		}
		given.note("only the roles in spec.users, and postgres, can log in through the new pooler; " +
			"declare any others that use it")
	} else {
		given.skip("the pooler is turned off; to have one, add spec.pooler")
	}
	if replicas.on() {
		c.out.Spec.Pooler.Replicas = new(c.pool(given))
		balancer := c.spec.get("enableReplicaPoolerLoadBalancer")
		c.out.Spec.Pooler.Replicas.Service = c.service("replica", "Pooler", balancer)
	} else {
		c.skipExposure("enableReplicaPoolerLoadBalancer", "enableReplicaPoolerNodePort", "replicaPoolerNodePort")
	}
	if primary {
		c.out.Spec.Pooler.Service = c.service("master", "Pooler", c.spec.get("enableMasterPoolerLoadBalancer"))
	} else {
		c.skipExposure("enableMasterPoolerLoadBalancer", "enableMasterPoolerNodePort", "masterPoolerNodePort")
		if replicas.on() {
			replicas.note("a pooler for the leader comes with it; it does no harm unused")
		}
	}
	// Each load balancer reads the ranges, so there is none if they are still unread.
	if ranges := c.spec.byKey["allowedSourceRanges"]; ranges != nil && !ranges.read && ranges.given() {
		ranges.skip("the manifest turns no load balancer on; " +
			"if the old operator's configuration does, set type and allowedSourceRanges in spec.services")
	}
	c.spec.get("allowedSourceRanges")
}

func (c *converter) skipExposure(balancer, nodePort, port string) {
	const why = "that pooler is turned off; to have it, add it to spec.pooler, with a service"
	c.spec.get(port).skip(why)
	for _, key := range []string{balancer, nodePort} {
		if flag := c.spec.get(key); flag.on() {
			flag.skip(why)
		}
	}
}

func (c *converter) pool(given *value) v1.Pool {
	pod := c.out.Spec.Pod
	pool := v1.Pool{
		Instances: int32(given.get("numberOfInstances").integer(1, 50)),
		Mode:      v1.PoolMode(strings.ToLower(given.get("mode").word())),
		Resources: requirements(given.get("resources")),
		Pod: v1.Placement{
			Labels:      pod.Labels,
			Annotations: pod.Annotations,
			Affinity:    pod.Affinity,
			Tolerations: pod.Tolerations,
		},
	}
	if pool.Mode != "" && pool.Mode != v1.PoolSession && pool.Mode != v1.PoolTransaction {
		given.get("mode").refuse("must be session or transaction")
	}
	// The old operator shares 60 connections, by default, among the pods.
	total := cmp.Or(given.get("maxDBConnections").integer(0, 1<<20), 60)
	each := max(total/int64(pool.WithDefaults().Instances), 1)
	number := func(count int64) v1.ParameterValue { return v1.ParameterValue(strconv.FormatInt(count, 10)) }
	pool.Parameters = v1.Parameters{
		"max_db_connections": number(each),
		"default_pool_size":  number(max(each/2, 1)),
		"reserve_pool_size":  number(each / 4),
		"max_client_conn":    number(10000),
	}
	return pool
}

func (c *converter) tls() {
	given := c.spec.get("tls")
	secret := given.get("secretName")
	ca, caSecret := given.get("caFile"), given.get("caSecretName")
	differs := func(key, usual string) bool { return cmp.Or(given.get(key).word(), usual) != usual }
	switch {
	case secret.name() == "":
		if len(given.children) > 0 {
			given.skip("it had no effect without secretName; the operator's own CA signs the certificate")
		}
		return
	case differs("certificateFile", "tls.crt") || differs("privateKeyFile", "tls.key"):
		given.skip("Howdah reads the keys tls.crt, tls.key and ca.crt; " +
			"make a Secret with those and name it in spec.tls.serverSecret, or else the operator's own CA is used")
		return
	}
	c.out.Spec.TLS.ServerSecret = secret.name()
	elsewhere := caSecret.word() != "" && caSecret.word() != secret.name()
	if elsewhere || ca.word() != "ca.crt" {
		secret.note("the new cluster waits until this Secret has the root certificate under ca.crt too")
		if elsewhere {
			caSecret.skip("copy its certificate into %s, under ca.crt", shown(secret.name()))
		}
		if ca.word() != "ca.crt" {
			ca.skip("the key must be ca.crt")
		}
	}
	if c.out.Name != c.oldName {
		secret.note("add the new Services' names to the certificate, for clients that verify them")
	}
}
