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
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

// bundleLines is how much of each log goes into a bundle.
const bundleLines = 5000

// bundle is what howdah report collects. What cannot be had is named in it.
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
	var data []byte
	if err == nil {
		data, err = json.Marshal(value)
	}
	b.addObject(name, data, err)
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
	if err := b.save(path, folder); err != nil {
		return err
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

// addCluster adds the status, the history and what each agent says, and gives the cluster's name.
func (b *bundle) addCluster(ctx context.Context, target Target) (name string, err error) {
	view, status, err := look(ctx, target)
	if d, local := target.(*directory); err != nil && local {
		// The logs of a local cluster that has stopped are still of use.
		b.add("status.json", nil, err)
		b.members = d.members()
		return d.Name, nil
	}
	if err != nil {
		return "", err
	}
	b.members = view.Names()
	addValue(b, "status.json", status, nil)
	if len(b.members) > 0 {
		history, err := elections(ctx, target, view)
		addValue(b, "history.json", history, err)
	}
	for member, why := range view.Silent {
		b.add("agents/"+member, nil, errors.New(why))
	}
	for member, answer := range view.Agents {
		file := "agents/" + strings.Map(fileRune, member)
		addValue(b, file+".json", answer, nil)
		// The results of the user's queries are the database's data.
		metrics, err := target.get(ctx, member, report.OwnMetricsRoute)
		b.add(file+".prom", metrics, err)
	}
	return view.Name, nil
}

func (b *bundle) addLogs(ctx context.Context, target Target) {
	for name, err := range b.readLogs(ctx, target, ".log", LogOptions{Tail: bundleLines}) {
		b.add(name, nil, err)
	}
	if _, inPods := target.(*Kubernetes); inPods {
		// Most containers have never been restarted, so a previous log that cannot be read is not missing.
		b.readLogs(ctx, target, ".previous.log", LogOptions{Tail: bundleLines, Previous: true})
	}
}

// readLogs adds the logs that can be read, and says by file name why the others cannot.
func (b *bundle) readLogs(ctx context.Context, target Target, suffix string, options LogOptions) map[string]error {
	sources, err := target.logs(ctx, b.members, options)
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
	return failures
}

// save writes the bundle to a file that does not exist yet, and leaves none behind if that fails.
func (b *bundle) save(path, folder string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	writeErr := b.write(file, folder)
	closeErr := file.Close()
	if writeErr == nil && closeErr == nil {
		return nil
	}
	removeErr := os.Remove(path)
	return errors.Join(writeErr, closeErr, removeErr)
}

// write gives a gzipped tar, with every file below one folder.
func (b *bundle) write(w io.Writer, folder string) error {
	zipper := gzip.NewWriter(w)
	archive := tar.NewWriter(zipper)
	for _, name := range slices.Sorted(maps.Keys(b.files)) {
		text := b.redactor.Text(string(b.files[name]))
		header := &tar.Header{Name: folder + "/" + name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.WriteString(archive, text); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return zipper.Close()
}
