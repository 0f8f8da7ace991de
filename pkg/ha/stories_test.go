package ha_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var rewrite = flag.Bool("rewrite", false, "replace the output in each story whose expectations hold")

const (
	storyFolder = "testdata/stories"
	// outputPrefix begins each line of a story that the driver writes.
	outputPrefix = "  | "
)

// TestStories plays each story. The README beside them explains their language.
func TestStories(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(storyFolder, "*", "*.txt"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no stories in %s: %v", storyFolder, err)
	}
	for _, path := range paths {
		name := filepath.Base(filepath.Dir(path)) + "/" + strings.TrimSuffix(filepath.Base(path), ".txt")
		t.Run(name, func(t *testing.T) { checkStory(t, path) })
	}
}

func checkStory(t *testing.T, path string) {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	written := string(content)
	played, err := play(written)
	switch {
	case err != nil:
		t.Fatalf("%s: %v\n\n%s", path, err, played)
	case played == written:
	case *rewrite:
		if err := os.WriteFile(path, []byte(played), 0o644); err != nil {
			t.Fatal(err)
		}
	default:
		t.Fatalf("%s: the output has changed. If that is intended, run with -rewrite.\n%s",
			path, difference(written, played))
	}
}

// play carries out a story's commands, and returns the story with fresh output.
// After an error it returns as much as has been played.
func play(story string) (string, error) {
	w := newWorld()
	var played strings.Builder
	for index, line := range strings.Split(strings.TrimSuffix(story, "\n"), "\n") {
		if strings.HasPrefix(line, outputPrefix) {
			continue
		}
		played.WriteString(line + "\n")
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		err := w.perform(line)
		for _, output := range w.log.take() {
			played.WriteString(outputPrefix + output + "\n")
		}
		if err != nil {
			return played.String(), fmt.Errorf("line %d: %w", index+1, err)
		}
	}
	if w.expectations == 0 {
		return played.String(), errors.New("the story expects nothing, so -rewrite would accept any behaviour")
	}
	return played.String(), nil
}

// difference shows the lines from the first that differs to the last.
func difference(before, after string) string {
	removed, added := strings.Split(before, "\n"), strings.Split(after, "\n")
	first := 1
	for len(removed) > 0 && len(added) > 0 && removed[0] == added[0] {
		removed, added = removed[1:], added[1:]
		first++
	}
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	text := fmt.Sprintf("From line %d:\n", first)
	for _, line := range removed {
		text += "-" + line + "\n"
	}
	for _, line := range added {
		text += "+" + line + "\n"
	}
	return text
}

// storyError ends a story from anywhere in the driver. Only perform recovers it.
type storyError struct{ error }

func abort(format string, args ...any) { panic(storyError{fmt.Errorf(format, args...)}) }

func (w *world) perform(line string) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case storyError:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	w.command(strings.Fields(line))
	return nil
}

// match compares words with a pattern such as "NAME leads term N". A word in capitals
// stands for any word, and a last one that ends in "..." for all that are left.
func match(pattern string, words []string) (args []string, ok bool) {
	for _, part := range strings.Fields(pattern) {
		switch {
		case len(words) == 0:
			return nil, false
		case strings.HasSuffix(part, "..."):
			return slices.Concat(args, words), true
		case part == strings.ToUpper(part):
			args = append(args, words[0])
		case part != words[0]:
			return nil, false
		}
		words = words[1:]
	}
	return args, len(words) == 0
}

func TestStoriesFailWhenTheyShould(t *testing.T) {
	for story, want := range map[string]string{
		"cluster a b\nwait 1s":                                 "expects nothing",
		"cluster a b\nexpect b leads":                          "line 2: expected b leads",
		"cluster a b\nexpect not z leads":                      "no member z",
		"cluster a b\nexpect not a is asleep":                  `"asleep" is none of`,
		"cluster a b\nhold a breath":                           `"breath" is none of`,
		"cluster a b\nwait until b leads":                      "waited in vain",
		"cluster a b\ncrash a\nwait 9s while term 1":           "expected term 1",
		"cluster a b mode=async\ncut a from b\n" + losesCommit: "lacks T1:110",
	} {
		_, err := play(story)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q ended with %v, want %q", story, err, want)
		}
	}
}

const losesCommit = "commit a\ncrash a\nwait until b leads"

func TestStoriesReadmeGivesTheWholeLanguage(t *testing.T) {
	readme, err := os.ReadFile(filepath.Join(storyFolder, "README.md"))
	if err != nil {
		t.Fatal(err)
	}
	w := newWorld()
	var patterns []string
	for _, command := range w.commands() {
		patterns = append(patterns, command.pattern)
	}
	for _, condition := range w.conditions() {
		patterns = append(patterns, condition.pattern)
	}
	for _, pattern := range patterns {
		if !strings.Contains(string(readme), "`"+pattern+"`") {
			t.Errorf("the README lacks `%s`", pattern)
		}
	}
}
