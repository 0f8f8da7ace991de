package build

import (
	"cmp"
	"net"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The entries of the Secret with the keys.
const (
	KeysKey   = "keys"
	LedgerKey = "requests"
	// SpecKey holds the last valid spec.
	SpecKey = "spec"
)

// Keys is the Secret with the CAs, with the ledger of operations, and with
// the last valid spec unless that is nil.
func (c Cluster) Keys(keys, ledger, spec []byte) *corev1.Secret {
	data := map[string][]byte{KeysKey: keys, LedgerKey: ledger}
	if spec != nil {
		data[SpecKey] = spec
	}
	return &corev1.Secret{ObjectMeta: c.keptMeta(layout.Keys(c.Name)), Data: data}
}

// Desired is the Secret that agents follow.
func (c Cluster) Desired(encoded []byte) *corev1.Secret {
	return c.stateSecret(layout.Desired(c.Name), encoded)
}

func (c Cluster) stateSecret(name string, encoded []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: c.meta(name), Data: map[string][]byte{layout.StateKey: encoded}}
}

// Annotations of users' Secrets.
const (
	// SuppliedAnnotation marks one that was there before the operator came to it,
	// and that is therefore never deleted.
	SuppliedAnnotation = "howdah.dev/supplied"
	// SourceAnnotation holds NAMESPACE/NAME of the resource that delivers a copy.
	SourceAnnotation = "howdah.dev/source"
)

const bindingType = "servicebinding.io/postgresql"

// UserSecret is the Secret of one user. It keeps the type that it has, which
// cannot be changed.
func (c Cluster) UserSecret(
	user string, data map[string][]byte, rotation compile.Rotation, have *corev1.Secret, supplied bool,
) *corev1.Secret {
	name := compile.SecretName(c.Name, user)
	meta := c.keptMeta(name)
	if supplied {
		// Its maker may have set the annotations that keptMeta would overwrite.
		meta = c.meta(name)
		meta.OwnerReferences = nil
		meta.Annotations[SuppliedAnnotation] = "true"
	}
	meta.Labels[v1.LabelUser] = compile.UserLabel(user)
	meta.Annotations[layout.RotationAnnotation] = rotation.String()
	return &corev1.Secret{ObjectMeta: meta, Type: cmp.Or(have.Type, bindingType), Data: data}
}

// Copy is a user's Secret for another namespace. Its name and labels keep it from
// being taken for one of a cluster there.
func (c Cluster) Copy(original *corev1.Secret, user, namespace string) *corev1.Secret {
	return &corev1.Secret{Type: bindingType, Data: compile.Shown(original.Data), ObjectMeta: metav1.ObjectMeta{
		Namespace: namespace, Name: c.Namespace + "." + compile.SecretName(c.Name, user),
		Labels:      map[string]string{v1.LabelManagedBy: v1.ManagedBy, v1.LabelUser: compile.UserLabel(user)},
		Annotations: map[string]string{SourceAnnotation: c.Namespace + "/" + c.Name},
	}}
}

// Certificate asks cert-manager for the server's certificate.
func (c Cluster) Certificate(wish pki.Wish) *unstructured.Unstructured {
	var names, addresses []any
	for _, host := range wish.Subject.Hosts {
		if net.ParseIP(host) != nil {
			addresses = append(addresses, host)
		} else {
			names = append(names, host)
		}
	}
	issuer := cmp.Or(c.Spec.TLS.Issuer, &v1.Issuer{})
	meta := c.meta(layout.Issued(c.Name))
	spec := map[string]any{
		"secretName": meta.Name,
		"commonName": wish.Subject.CommonName,
		"dnsNames":   names,
		"duration":   wish.Life.String(),
		"usages":     []any{"digital signature", "key encipherment", "server auth"},
		"issuerRef": map[string]any{
			"name":  issuer.Name,
			"kind":  cmp.Or(issuer.Kind, "Issuer"),
			"group": cmp.Or(issuer.Group, "cert-manager.io"),
		},
	}
	if len(addresses) > 0 {
		spec["ipAddresses"] = addresses
	}
	return untyped(schema.GroupVersionKind{Group: "cert-manager.io", Version: "v1", Kind: "Certificate"}, meta, spec)
}
