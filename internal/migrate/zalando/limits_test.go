package zalando

import (
	"strings"
	"testing"
)

func TestAHugeManifestIsRefusedBeforeItIsConverted(t *testing.T) {
	for name, addition := range map[string]string{
		"a text by alias": "  x: [&a " + strings.Repeat("x", 400_000) + strings.Repeat(",*a", 10) + "]",
		"many values":     "  x: [" + strings.Repeat("1,", 100_000) + "]",
	} {
		result := Import([]byte(small+addition), Options{})
		if faults := lines(result.Faults); !strings.Contains(faults, "line 1: one manifest may hold") {
			t.Errorf("%s: got %.200s", name, faults)
		}
	}
}
