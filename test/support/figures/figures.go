// Package figures presents the results of benchmarks.
package figures

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Samples are durations, in order.
type Samples []time.Duration

// Add takes another.
func (s *Samples) Add(sample time.Duration) {
	*s = append(*s, sample)
	slices.Sort(*s)
}

// Median is the upper one, if there are two.
func (s Samples) Median() float64 { return s[len(s)/2].Seconds() }

// Summary gives the median and the worst.
func (s Samples) Summary() string {
	return fmt.Sprintf("%.2f s (%.2f s)", s.Median(), s[len(s)-1].Seconds())
}

// Row is one measurement, of Howdah and perhaps of Patroni.
type Row struct {
	Name            string
	Howdah, Patroni Samples
	// Target is how many times shorter Howdah's median should be.
	Target float64
}

// Table gives rows as Markdown.
func Table(rows []Row) string {
	text := "| | Howdah: median (worst) |\n|---|---|\n"
	if rows[0].Patroni != nil {
		text = "| | Howdah: median (worst) | Patroni: median (worst) | Times shorter | Target |\n" +
			"|---|---|---|---|---|\n"
	}
	for _, row := range rows {
		text += fmt.Sprintf("| %s | %s |", row.Name, row.Howdah.Summary())
		if row.Patroni != nil {
			text += fmt.Sprintf(" %s | %.1f | %g |", row.Patroni.Summary(), row.Patroni.Median()/row.Howdah.Median(),
				row.Target)
		}
		text += "\n"
	}
	return text
}

// DrawChart writes the medians as bars in an SVG file.
func DrawChart(path string, rows []Row) error {
	const left, width, step, top = 170, 440, 52, 40
	var longest float64
	for _, row := range rows {
		for _, samples := range []Samples{row.Howdah, row.Patroni} {
			if samples != nil {
				longest = max(longest, samples.Median())
			}
		}
	}
	var svg strings.Builder
	fmt.Fprintf(&svg,
		`<svg xmlns="http://www.w3.org/2000/svg" width="740" height="%d" font-family="sans-serif" font-size="13">`+"\n",
		top+step*len(rows))
	svg.WriteString(`<rect width="100%" height="100%" fill="white"/>` + "\n")
	fmt.Fprintf(&svg,
		`<text x="10" y="22" font-weight="bold">Longest gap between commits, median of %d runs</text>`+"\n",
		len(rows[0].Howdah))
	for i, row := range rows {
		y := top + i*step
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", left-10, y+24, row.Name)
		for j, samples := range []Samples{row.Howdah, row.Patroni} {
			if samples == nil {
				continue
			}
			length := samples.Median() / longest * width
			fmt.Fprintf(&svg,
				`<rect x="%d" y="%d" width="%.1f" height="18" fill="%s"/><text x="%.1f" y="%d">%s %.2f s</text>`+"\n",
				left, y+20*j, length, []string{"#1b6ca8", "#a0a0a0"}[j], left+length+6, y+20*j+14,
				[]string{"Howdah", "Patroni"}[j], samples.Median())
		}
	}
	return os.WriteFile(path, []byte(svg.String()+"</svg>\n"), 0o644)
}
