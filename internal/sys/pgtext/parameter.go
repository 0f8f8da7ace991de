package pgtext

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A configuration file takes a word, or two words joined by a dot.
var parameterName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*(\.[A-Za-z_][A-Za-z0-9_]*)?$`)

var (
	directives = []string{"include", "include_dir", "include_if_exists"}
	managed    = []string{
		"listen_addresses", "port", "data_directory", "config_file", "hba_file", "ident_file",
		"external_pid_file", "hot_standby", "primary_conninfo", "primary_slot_name",
		"promote_trigger_file", "recovery_min_apply_delay", "synchronous_standby_names",
		"synchronized_standby_slots", "restart_after_crash", "wal_retrieve_retry_interval",
		"wal_receiver_status_interval",
	}
	managedPrefixes = []string{"recovery_target", "howdah."}
)

// CheckParameterName refuses what cannot be the name of a parameter.
func CheckParameterName(name string) error {
	if !parameterName.MatchString(name) {
		return fmt.Errorf("%q is not a parameter name: use letters, digits and underscores, with at most one dot", name)
	}
	if slices.Contains(directives, strings.ToLower(name)) {
		return fmt.Errorf("%s is a directive that reads other files, not a parameter", name)
	}
	return nil
}

// CheckParameter refuses a server setting that cannot be written or that Howdah
// manages. The error never holds the value, which may be a secret.
func CheckParameter(name, value string) error {
	if err := CheckParameterName(name); err != nil {
		return err
	}
	lower := strings.ToLower(name)
	switch {
	case strings.ContainsRune(value, 0):
		return fmt.Errorf("the value of %s holds a NUL byte", name)
	case Managed(name):
		return fmt.Errorf("%s is managed by Howdah and cannot be set", name)
	case lower == "wal_level" && strings.EqualFold(value, "minimal"):
		return fmt.Errorf("%s cannot be minimal: standbys need replica or logical", name)
	}
	return nil
}

// CheckSessionParameter refuses a setting of a role or a database that cannot be
// written. SQL, unlike a file, takes a name with several dots.
func CheckSessionParameter(name, value string) error {
	for word := range strings.SplitSeq(name, ".") {
		if !parameterName.MatchString(word) || len(name) > 63 {
			return fmt.Errorf("%q is not a parameter name: use at most 63 letters, digits, underscores and dots", name)
		}
	}
	if strings.ContainsRune(value, 0) {
		return fmt.Errorf("the value of %s holds a NUL byte", name)
	}
	return nil
}

// Managed reports whether a parameter is one that only Howdah may set.
func Managed(name string) bool {
	name = strings.ToLower(name)
	beginsName := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	return slices.Contains(managed, name) || slices.ContainsFunc(managedPrefixes, beginsName)
}
