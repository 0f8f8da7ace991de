// Package version says which Howdah a program is.
package version

import "runtime/debug"

// release is set by the linker in release builds.
var release string

// String is the release's name, or else the module's version as Go recorded it: a
// tag, or a commit's time and hash, with +dirty if files were changed.
func String() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
