package v1

import "strconv"

// Labels on the objects of a cluster.
const (
	// LabelInstance holds the cluster's name.
	LabelInstance = "app.kubernetes.io/instance"
	// LabelManagedBy holds ManagedBy.
	LabelManagedBy = "app.kubernetes.io/managed-by"
	// LabelComponent tells a cluster's kinds of pod apart.
	LabelComponent = "app.kubernetes.io/component"
	// LabelRole holds "primary" or "standby" on the pod of a member that serves, and "preview"
	// on that of a standby of the new version before the move of an online upgrade.
	LabelRole = "howdah.dev/role"
	// LabelPool holds "primary" or "replicas" on the pod of a pooler.
	LabelPool = "howdah.dev/pool"
	// LabelUser marks the Secret of a user.
	LabelUser = "howdah.dev/user"

	// ManagedBy is the value of LabelManagedBy.
	ManagedBy = "howdah"
)

// Annotations on a Postgresql that ask for one act. The value is a member's
// name, optionally followed by a slash and any text that makes it new. Each
// value is acted on once, even if it comes back after others, and one that the
// resource was created with, never.
const (
	// AnnotationSwitchover moves the leader to the member, or to AnyMember.
	AnnotationSwitchover = "howdah.dev/switchover"
	// AnnotationForcePromote makes the member leader even if it lacks
	// acknowledged commits.
	AnnotationForcePromote = "howdah.dev/force-promote"
	// AnnotationReplace discards the member's pod and volumes.
	AnnotationReplace = "howdah.dev/replace"
	// AnnotationRestart restarts PostgreSQL in place on the member, or on
	// AllMembers, standbys first.
	AnnotationRestart = "howdah.dev/restart"

	// AnnotationRotate replaces credentials. In place of a member it names a user,
	// or AllUsers.
	AnnotationRotate = "howdah.dev/rotate"

	// AllUsers asks for the rotation of every generated password.
	AllUsers = "*"
	// AnyMember leaves the choice of a switchover's target open.
	AnyMember = "any"
	// AllMembers asks for a rolling restart.
	AllMembers = "all"
)

// AnnotationAcceptSecretsFrom, on a Namespace, lists with commas between them the
// namespaces whose clusters may deliver Secrets to it.
const AnnotationAcceptSecretsFrom = "howdah.dev/accept-secrets-from"

// MemberName is the name of the member, and of its pod, with the given ordinal.
func (p *Postgresql) MemberName(ordinal int32) string {
	return p.Name + "-" + strconv.Itoa(int(ordinal))
}

// MemberNames lists the members that the spec asks for, in order.
func (p *Postgresql) MemberNames() []string {
	var names []string
	for ordinal := range p.Spec.Instances {
		names = append(names, p.MemberName(ordinal))
	}
	return names
}
