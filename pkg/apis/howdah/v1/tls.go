package v1

import (
	"net"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// TLS says where certificates come from: by default, from two CAs that the
// operator keeps.
//
// +kubebuilder:validation:XValidation:rule="!has(self.serverSecret) || !has(self.issuer)",message="must have only one of serverSecret and issuer"
type TLS struct {
	// ExtraNames are DNS names and IP addresses for the server's certificate,
	// beside those of the Services.
	// +kubebuilder:validation:MaxItems=100
	// +kubebuilder:validation:items:MaxLength=253
	// +listType=set
	ExtraNames []string `json:"extraNames,omitempty"`
	// Lifetime is that of a certificate, which is renewed after two thirds of it.
	// It defaults to 90d.
	Lifetime Period `json:"lifetime,omitempty"`
	// CALifetime is that of the operator's CAs. It defaults to 3650d.
	CALifetime Period `json:"caLifetime,omitempty"`
	// ServerSecret names a Secret with tls.crt, tls.key and ca.crt, for clients to see.
	ServerSecret string `json:"serverSecret,omitempty"`
	// Issuer has cert-manager issue the certificate that clients see.
	Issuer *Issuer `json:"issuer,omitempty"`
	// InternalSecret names a Secret with the same keys, by which members know each
	// other. Its certificate is for servers and clients, with the common name
	// howdah_replication and the DNS name peer.howdah.internal. Its CA must sign
	// nothing else.
	InternalSecret string `json:"internalSecret,omitempty"`
}

// Issuer names an issuer of cert-manager.
type Issuer struct {
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// Kind defaults to Issuer; ClusterIssuer is the other usual one.
	Kind string `json:"kind,omitempty"`
	// Group defaults to cert-manager.io.
	Group string `json:"group,omitempty"`
}

func (t TLS) validate(path *field.Path) field.ErrorList {
	errs := slices.Concat(
		validateReference(path.Child("serverSecret"), t.ServerSecret),
		validateReference(path.Child("internalSecret"), t.InternalSecret),
		t.Lifetime.validate(path.Child("lifetime"), "10s"),
		t.CALifetime.validate(path.Child("caLifetime"), "10s"))
	for i, name := range t.ExtraNames {
		errs = append(errs, validateHost(path.Child("extraNames").Index(i), strings.TrimPrefix(name, "*."))...)
	}
	switch {
	case t.ServerSecret != "" && t.Issuer != nil:
		errs = append(errs, field.Forbidden(path, "must have only one of serverSecret and issuer"))
	case t.ServerSecret != "" && len(t.ExtraNames) > 0:
		errs = append(errs, field.Forbidden(path.Child("extraNames"),
			"cannot be added to the certificate in serverSecret"))
	case t.ServerSecret != "" && t.ServerSecret == t.InternalSecret:
		errs = append(errs, field.Forbidden(path.Child("internalSecret"), "must not be serverSecret"))
	}
	return errs
}

func validateHost(path *field.Path, host string) field.ErrorList {
	if net.ParseIP(host) == nil && len(validation.IsDNS1123Subdomain(strings.ToLower(host))) > 0 {
		return field.ErrorList{field.Invalid(path, host, "must be a DNS name or an IP address, with no scheme or port")}
	}
	return nil
}
