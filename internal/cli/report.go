package cli

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/cli/redact"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

// reportLines is how much of each log goes into a report.
const reportLines = 5000

// bundle is a report in the making. What cannot be had is named in it.
type bundle struct {
	members  []string
	redactor redact.Redactor
	files    map[string][]byte
	missing  []string
}

func (b *bundle) add(name string, data []byte, err error) {
	if err != nil {
		b.missing = append(b.missing, name+": "+oneLine(err.Error()))
	} else {
		b.files[name] = data
	}
}

func (b *bundle) addObject(name string, data []byte, err error) {
	if err == nil {
		data, err = b.redactor.Object(data)
	}
	b.add(name, data, err)
}

func addValue[T any](b *bundle, name string, value T, err error) {
	data, invalid := json.Marshal(value)
	b.addObject(name, data, errors.Join(err, invalid))
}

// Report writes a support bundle to a new file, or with "-" to the output. It never
// reads a Secret.
func Report(ctx context.Context, target Target, t *Terminal, path string) error {
	t.began = time.Now()
	b := &bundle{files: map[string][]byte{"howdah-version.txt": []byte(version.String() + "\n")}}
	cluster, err := b.addCluster(ctx, target)
	if err != nil {
		return err
	}
	t.progress("reading the objects")
	target.collect(ctx, b)
	t.progress("reading the logs")
	b.addLogs(ctx, target)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if len(b.missing) > 0 {
		slices.Sort(b.missing)
		b.files["missing.txt"] = []byte(strings.Join(b.missing, "\n") + "\n")
	}
	folder := "howdah-report-" + strings.Map(fileRune, cluster) + "-" + t.began.UTC().Format("20060102T150405Z")
	switch path {
	case "-":
		return b.write(t.Out, folder)
	case "":
		path = folder + ".tar.gz"
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(b.write(file, folder), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	if len(b.missing) > 0 {
		t.progress("not all could be had; missing.txt says what, and why")
	}
	return t.sayf("%s", path)
}

// fileRune keeps a name that an agent gave from becoming a path.
func fileRune(r rune) rune {
	if r == '/' || r == '\\' || r < ' ' {
		return '_'
	}
	return r
}

func (b *bundle) addCluster(ctx context.Context, target Target) (name string, err error) {
	view, status, err := look(ctx, target)
	if d, local := target.(*directory); err != nil && local {
		// The logs of one that has stopped are still of use.
		b.add("status.json", nil, err)
		b.members = d.members()
		return d.Name, nil
	} else if err != nil {
		return "", err
	}
	b.members = namesOf(status)
	addValue(b, "status.json", status, nil)
	if len(b.members) > 0 {
		history, err := elections(ctx, target, view)
		addValue(b, "history.json", history, err)
	}
	for member, why := range view.Silent {
		b.add("agents/"+member, nil, errors.New(why))
	}
	for member, answer := range view.Agents {
		folder := "agents/" + strings.Map(fileRune, member)
		addValue(b, folder+".json", answer, nil)
		metrics, err := target.get(ctx, member, "/metrics")
		b.add(folder+".prom", metrics, err)
	}
	return view.Name, nil
}

func (b *bundle) addLogs(ctx context.Context, target Target) {
	_, inPods := target.(*Kubernetes)
	for suffix, previous := range map[string]bool{".log": false, ".previous.log": true} {
		if previous && !inPods {
			continue
		}
		sources, err := target.logs(ctx, b.members, LogOptions{Tail: reportLines, Previous: previous})
		if err != nil {
			b.add("logs", nil, err)
		}
		byName := map[string]logSource{}
		for _, source := range sources {
			byName["logs/"+source.name+suffix] = source
		}
		logs, failures := each(slices.Collect(maps.Keys(byName)), func(name string) (log []byte, err error) {
			err = byName[name].read(func(line logLine) { log = append(append(log, line.text...), '\n') })
			return redact.Log(log), err
		})
		maps.Copy(b.files, logs)
		// Most containers have never been restarted.
		for name, err := range failures {
			if !previous {
				b.add(name, nil, err)
			}
		}
	}
}

func (b *bundle) write(w io.Writer, folder string) (err error) {
	zipper := gzip.NewWriter(w)
	archive := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		text := b.redactor.Text(string(b.files[name]))
		if err := archive.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, text); err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), zipper.Close())
}
