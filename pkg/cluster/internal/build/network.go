package build

import (
	"cmp"
	"net"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const portName = "postgres"

// HostAnnotation holds the host that an ExternalName stands for, as the spec gave it.
const HostAnnotation = "howdah.dev/host"

// Host is the name by which clients in any namespace reach the leader.
func (c Cluster) Host() string { return c.host(c.Name) }

func (c Cluster) host(service string) string { return service + "." + c.Namespace + ".svc" }

// Endpoint is where clients connect, given the CA that they should trust.
func (c Cluster) Endpoint(ca string) compile.Endpoint {
	at := compile.Endpoint{Host: c.Host(), ReadHost: c.ReadHost(), Port: layout.PostgresPort, CA: ca}
	for _, pool := range c.Pools() {
		if pool.replicas {
			at.ReadPooler = c.host(pool.Name)
		} else {
			at.Pooler = c.host(pool.Name)
		}
	}
	return at
}

// ReadHost is the name of the standbys, if there are to be any.
func (c Cluster) ReadHost() string {
	if c.Spec.Instances == 1 {
		return ""
	}
	return c.host(layout.Replicas(c.Name))
}

// Hosts are the names for the server's certificate, Host first.
func (c Cluster) Hosts() []string {
	services := []string{c.Name, layout.Replicas(c.Name), "*." + layout.Headless(c.Name)}
	if c.Spec.Services.Members != nil {
		services = append(services, c.MemberNames()...)
	}
	if c.hasPreview() {
		services = append(services, layout.Preview(c.Name))
	}
	for _, pool := range c.Pools() {
		services = append(services, pool.Name)
	}
	var hosts []string
	for _, service := range services {
		inNamespace := service + "." + c.Namespace
		hosts = append(hosts, inNamespace+".svc", inNamespace+".svc.cluster.local", inNamespace, service)
	}
	return hosts
}

func (c Cluster) service(name string, settings v1.Service, selector map[string]string) *corev1.Service {
	meta := c.meta(name)
	meta.Annotations = merged(settings.Annotations, meta.Annotations)
	return &corev1.Service{ObjectMeta: meta, Spec: corev1.ServiceSpec{
		Type:                     cmp.Or(settings.Type, corev1.ServiceTypeClusterIP),
		Selector:                 selector,
		LoadBalancerSourceRanges: settings.AllowedSourceRanges,
		Ports:                    servicePorts(layout.PostgresPort),
	}}
}

func servicePorts(port int32) []corev1.ServicePort {
	return []corev1.ServicePort{
		{Name: portName, Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port)},
	}
}

// WriteService has no selector: the leader publishes itself, so that no label on
// a pod that is cut off can lead clients to it.
func (c Cluster) WriteService() *corev1.Service {
	return c.service(c.Name, c.Spec.Services.Primary, nil)
}

// OtherServices are those of the standbys, of all members, of each member, and of the arbiter.
func (c Cluster) OtherServices() []*corev1.Service {
	membersWith := func(label, value string) map[string]string {
		return merged(Selector(c.Name), map[string]string{label: value})
	}
	standbys := c.service(layout.Replicas(c.Name), c.Spec.Services.Replicas,
		membersWith(v1.LabelRole, string(report.Standby)))
	services := []*corev1.Service{standbys, c.headless(layout.Headless(c.Name), Selector(c.Name))}
	if c.Spec.Arbiter != nil {
		services = append(services, c.headless(layout.Arbiter(c.Name), c.component(layout.ArbiterComponent)))
	}
	if c.hasPreview() {
		services = append(services,
			c.service(layout.Preview(c.Name), v1.Service{}, membersWith(v1.LabelRole, layout.PreviewRole)))
	}
	if settings := c.Spec.Services.Members; settings != nil {
		for _, name := range c.MemberNames() {
			services = append(services, c.service(name, *settings, membersWith(appsv1.StatefulSetPodNameLabel, name)))
		}
	}
	return services
}

// headless names every port on which members call each other. A service mesh secures a call to
// a pod's address only if some Service has that pod and that port.
func (c Cluster) headless(name string, selector map[string]string) *corev1.Service {
	service := c.service(name, v1.Service{}, selector)
	service.Spec.ClusterIP = corev1.ClusterIPNone
	service.Spec.PublishNotReadyAddresses = true
	service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
		Name:     "agent",
		Protocol: corev1.ProtocolTCP,
		// The port takes both HTTP and TLS, so a mesh must not parse it.
		AppProtocol: new("tcp"),
		Port:        layout.AgentPort,
		TargetPort:  intstr.FromInt32(layout.AgentPort),
	})
	return service
}

// EndpointSlice is that of the write Service, less the leader's address.
func (c Cluster) EndpointSlice(family corev1.IPFamily) *discoveryv1.EndpointSlice {
	meta := c.meta(c.Name)
	meta.Labels[discoveryv1.LabelServiceName] = c.Name
	meta.Labels[discoveryv1.LabelManagedBy] = "howdah.dev"
	return &discoveryv1.EndpointSlice{
		ObjectMeta:  meta,
		AddressType: discoveryv1.AddressType(family),
		Ports: []discoveryv1.EndpointPort{
			{Name: new(portName), Protocol: new(corev1.ProtocolTCP), Port: new(int32(layout.PostgresPort))},
		},
	}
}

// Endpoints says the same as EndpointSlice, for the tools that still read it.
func (c Cluster) Endpoints() *kube.Endpoints {
	meta := c.meta(c.Name)
	meta.Labels[discoveryv1.LabelSkipMirror] = "true"
	return &kube.Endpoints{ObjectMeta: meta}
}

// ExternalService leads to a server that runs elsewhere. It has endpoints only if
// the host is an IP address.
func (c Cluster) ExternalService() (*corev1.Service, *discoveryv1.EndpointSlice, *kube.Endpoints) {
	server := c.Spec.External.WithDefaults()
	service := c.WriteService()
	service.Spec.Ports = servicePorts(server.Port)
	ip := net.ParseIP(server.Host)
	if ip == nil {
		service.Annotations[HostAnnotation] = server.Host
		service.Spec.Type = corev1.ServiceTypeExternalName
		service.Spec.ExternalName = strings.ToLower(server.Host)
		return service, nil, nil
	}

	family := corev1.IPv4Protocol
	if ip.To4() == nil {
		family = corev1.IPv6Protocol
	}
	service.Spec.IPFamilies = []corev1.IPFamily{family}
	slice := c.EndpointSlice(family)
	slice.Ports[0].Port = &server.Port
	slice.Endpoints = []discoveryv1.Endpoint{{
		Addresses:  []string{ip.String()},
		Conditions: discoveryv1.EndpointConditions{Ready: new(true)},
	}}
	endpoints := c.Endpoints()
	endpoints.Subsets = []kube.EndpointSubset{{
		Addresses: []corev1.EndpointAddress{{IP: ip.String()}},
		Ports:     []corev1.EndpointPort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: server.Port}},
	}}
	return service, slice, endpoints
}

// NetworkPolicy is nil unless the spec asks for one.
func (c Cluster) NetworkPolicy() *networkingv1.NetworkPolicy {
	policy := c.Spec.NetworkPolicy
	if policy == nil {
		return nil
	}
	monitored := []int32{layout.AgentPort}
	for _, sidecar := range c.Spec.Pod.Sidecars {
		for _, port := range sidecar.Ports {
			monitored = append(monitored, port.ContainerPort)
		}
	}
	members := c.selectComponents(layout.PostgresComponent, layout.ArbiterComponent)
	ownPods := c.selectComponents(layout.PostgresComponent, layout.ArbiterComponent, layout.PoolerComponent)
	checks := c.selectComponents(layout.CheckComponent)
	return c.policy(c.Name, members,
		admit([]networkingv1.NetworkPolicyPeer{{PodSelector: &ownPods}}, layout.PostgresPort, layout.AgentPort),
		admit(policy.Clients, layout.PostgresPort),
		admit(policy.Monitoring, monitored...),
		admit([]networkingv1.NetworkPolicyPeer{{PodSelector: &checks}}, layout.AgentPort))
}

func admit(peers []networkingv1.NetworkPolicyPeer, ports ...int32) networkingv1.NetworkPolicyIngressRule {
	rule := networkingv1.NetworkPolicyIngressRule{From: peers}
	for _, port := range ports {
		rule.Ports = append(rule.Ports, networkingv1.NetworkPolicyPort{Port: new(intstr.FromInt32(port))})
	}
	return rule
}

func (c Cluster) policy(
	name string, pods metav1.LabelSelector, ingress ...networkingv1.NetworkPolicyIngressRule,
) *networkingv1.NetworkPolicy {
	// A rule without peers would admit everyone.
	hasNoPeers := func(rule networkingv1.NetworkPolicyIngressRule) bool { return len(rule.From) == 0 }
	return &networkingv1.NetworkPolicy{ObjectMeta: c.meta(name), Spec: networkingv1.NetworkPolicySpec{
		PodSelector: pods,
		Ingress:     slices.DeleteFunc(ingress, hasNoPeers),
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
	}}
}
