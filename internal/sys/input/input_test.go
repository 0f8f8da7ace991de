package input

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func readYAML(limits Limits, text string) error {
	_, err := NewReader(limits).YAML([]byte(text))
	return err
}

func nested(opening, closing string, depth int) string {
	return strings.Repeat(opening, depth) + "1" + strings.Repeat(closing, depth)
}

func wantLimit(t *testing.T, name string, err error, want string) {
	t.Helper()
	limit, exceeded := errors.AsType[*LimitError](err)
	if !exceeded || !strings.Contains(limit.Error(), want) || strings.Contains(limit.Error(), "HUSH") {
		t.Errorf("%s: got %.200v, want a limit with %q", name, err, want)
	}
}

func TestYAMLBeyondALimitIsRefused(t *testing.T) {
	long := strings.Repeat("HUSH", 100_000)
	key := strings.Repeat("HUSH", KeyLimit/4)
	laughs := "a0: &a0 [1, 1]\n"
	for i := range 25 {
		laughs += fmt.Sprintf("a%d: &a%d [*a%d, *a%[3]d]\n", i+1, i+1, i)
	}
	aliases := func(count int) string { return "[" + strings.Repeat("*a,", count) + "]" }
	emptyLists := "[" + strings.Repeat("[],", markLimit/3) + strings.Repeat(",", markLimit/3)
	for name, c := range map[string]struct{ text, want string }{
		"a long text by alias":  {"a: &a " + long + "\nb: " + aliases(20_000), "line 2: the input expands"},
		"the same in a merge":   {"a: &a {x: " + long + "}\nb: {<<: " + aliases(99) + "}", "line 2: the input expands"},
		"the same in a key":     {"a: &a " + long + "\n? " + aliases(99) + "\n: 1", "line 2: the input expands"},
		"the same in documents": {"&a " + long + strings.Repeat("\n--- *a", 99), "the input expands"},
		"long keys above many":  {"? " + key + "\n: [" + strings.Repeat("1,", 20_000) + "]", "the input expands"},
		"a long key":            {"a:\n  ? x" + key + "\n  : 1", "line 2: a key is longer than 1024"},
		"a long key by alias":   {"a: &a " + long + "\n*a : 1", "line 2: a key is longer than 1024"},
		"aliases of aliases":    {laughs, "more than 100000 values"},
		"many documents":        {strings.Repeat("---\n", Member.Values+1), "more than 100000 values"},
		"an alias of itself":    {"a: &a [*a]", "nests more than 32 deep"},
		"deep lists":            {nested("[", "]", 33), "nests more than 32 deep"},
		"deep mappings":         {nested("{a: ", "}", 33), "nests more than 32 deep"},
		"too many nodes":        {emptyLists, "commas, colons"},
		"too many bytes":        {strings.Repeat("#", Member.Size+1), "larger than 4 MiB"},
	} {
		wantLimit(t, name, readYAML(Member, c.text), c.want)
	}
}

func TestJSONBeyondALimitIsRefused(t *testing.T) {
	key := strings.Repeat("HUSH", KeyLimit/4)
	for want, text := range map[string]string{
		"nests more than 32 deep":   nested(`{"a":`, "}", 9000),
		"a key is longer than 1024": `{"x` + key + `": 1}`,
		"the input expands":         `{"` + key + `": [` + strings.Repeat("1,", 20_000) + "1]}",
		"more than 100000 values":   "[" + strings.Repeat("1,", Body.Values) + "1]",
	} {
		wantLimit(t, want, NewReader(Body).CheckJSON([]byte(text)), want)
	}
}

func TestInputAtTheLimitsPasses(t *testing.T) {
	rules := strings.Repeat(`"hostssl shop app 10.0.0.0/8 scram-sha-256",`, 23_000)
	for name, text := range map[string]string{
		"deep":         nested(`{"a": `, "}", 32),
		"a long key":   `{"` + strings.Repeat("k", KeyLimit-2) + `": 1}`,
		"1 MiB":        `{"bootstrap": {"dcs": {"postgresql": {"pg_hba": [` + rules + `""]}}}}`,
		"many values":  "[" + strings.Repeat("1,", Body.Values-2) + "1]",
		"a big number": `{"a": 1e999999}`,
	} {
		if err := readYAML(Member, text); err != nil {
			t.Errorf("%s, as YAML: %v", name, err)
		}
		if err := NewReader(Body).CheckJSON([]byte(text)); err != nil {
			t.Errorf("%s, as JSON: %v", name, err)
		}
	}
}

func TestPiecesShareTheLimits(t *testing.T) {
	reader, piece := NewReader(Member), []byte("["+strings.Repeat("1,", Member.Values/2)+"]")
	if _, err := reader.YAML(piece); err != nil {
		t.Fatal(err)
	}
	_, err := reader.YAML(piece)
	wantLimit(t, "the second piece", err, "values")
}

func TestAPasswordThatLooksLikeAnAliasIsNotRepeated(t *testing.T) {
	said := fmt.Sprint(readYAML(Member, "# *HUSH\nname: a\npassword: *HUSH\n"))
	if !strings.Contains(said, "line 3: an alias has no anchor") || strings.Contains(said, "HUSH") {
		t.Errorf("got %s", said)
	}
}

func TestASlipOfPastingIsNamed(t *testing.T) {
	for want, text := range map[string]string{
		"line 1 is a Markdown fence":    "```yaml\na: 1\n```\n",
		"line 2 has a no-break space":   "a: 1\nb:\u00a02\nc: 3\n",
		"line 3 is indented with a tab": "a: 1\nb:\n\tc: 3\n",
	} {
		if said := fmt.Sprint(readYAML(Member, text)); !strings.Contains(said, want) {
			t.Errorf("got %s, want %q", said, want)
		}
	}
}

func TestAFileIsReadOnlyUpToItsLimit(t *testing.T) {
	name := filepath.Join(t.TempDir(), "sparse")
	if err := os.WriteFile(name, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(name, 1<<36); err != nil {
		t.Fatal(err)
	}
	_, err := ReadFile(name, 1<<20)
	wantLimit(t, name, err, "larger than 1 MiB")
}

func TestWorkThatNeverEndsIsGivenUp(t *testing.T) {
	forever := func() (int, error) {
		<-t.Context().Done()
		return 0, nil
	}
	_, err := Within(t.Context(), time.Millisecond, forever)
	wantLimit(t, "late", err, "within 1ms")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Within(ctx, time.Hour, forever); !errors.Is(err, context.Canceled) {
		t.Errorf("after the context has ended, got %v", err)
	}
}
