package patroni

import (
	"regexp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
)

// basebackup is the method that the agent has built in.
const basebackup = "basebackup"

// recoverySetting matches those that may steer the recovery of a restored copy.
var recoverySetting = regexp.MustCompile(
	`^(restore_command|recovery_target(_(name|time|xid|lsn|inclusive|timeline))?)$`)

// options spells the keys of a method as arguments, but for some.
func (s *section) options(except ...string) (args []string) {
	for _, key := range s.keys() {
		if slices.Contains(except, key) {
			continue
		}
		text := s.text(key)
		// Scripts are written for Python's spelling.
		switch s.tree[key].(type) {
		case bool, word:
			text = map[bool]string{true: "True", false: "False"}[s.boolean(key, false)]
		}
		args = append(args, "--"+key+"="+text)
	}
	return args
}

// readBootstrapMethod gives nil for initdb.
func readBootstrapMethod(bootstrap *section) *desired.Method {
	name := bootstrap.text("method")
	if name == "" || name == "initdb" {
		return nil
	}
	s := bootstrap.section(name)
	method := &desired.Method{
		Name:          name,
		Command:       s.command("command"),
		NoParameters:  s.boolean("no_params", false),
		KeepsRecovery: s.boolean("keep_existing_recovery_conf", false) && !s.has("recovery_conf"),
		Recovery:      map[string]string{},
	}
	if method.Command == nil {
		s.judge("command", Missing, "bootstrap.method names it")
	}
	method.Command = append(method.Command,
		s.options("command", "no_params", "keep_existing_recovery_conf", "recovery_conf")...)
	recovery := s.section("recovery_conf")
	for _, key := range recovery.keys() {
		switch {
		case recoverySetting.MatchString(key):
			method.Recovery[key] = recovery.text(key)
		case key == "recovery_target_action" && recovery.text(key) == "promote":
		default:
			recovery.judge(key, Meaningless, "the copy is always promoted at its target, in a server of its own")
		}
	}
	return method
}

// readReplicaMethods gives those that come before basebackup, which is always the last resort.
func readReplicaMethods(postgres *section) (methods []desired.Method) {
	key := "create_replica_methods"
	if postgres.has(key) {
		postgres.ignore(key+" counts", "create_replica_method")
	} else {
		key = "create_replica_method"
	}
	names := postgres.words(key)
	last := slices.Index(names, basebackup)
	if last < 0 && len(names) > 0 {
		postgres.judge(key, Honoured, "if every method fails, the copy is made by pg_basebackup")
		last = len(names)
	}
	for i, name := range names {
		switch {
		case name == basebackup:
		case i > last:
			postgres.ignore("it comes after basebackup, which is tried again instead", name)
		default:
			methods = append(methods, readReplicaMethod(postgres.section(name), name))
		}
	}
	return methods
}

func readReplicaMethod(s *section, name string) desired.Method {
	method := desired.Method{
		Name:         name,
		Command:      s.command("command"),
		NoParameters: s.boolean("no_params", false),
		KeepsData:    s.boolean("keep_data", false),
	}
	if method.Command == nil {
		method.Command = strings.Fields(name)
	}
	// As Patroni does, this passes its own keys on unless there are to be no parameters.
	except := []string{"command"}
	if method.NoParameters {
		except = append(except, "no_params", "keep_data", "no_leader", "no_master")
	}
	method.Command = append(method.Command, s.options(except...)...)
	s.ignore("a copy is made only while there is a healthy leader", "no_leader", "no_master")
	return method
}
