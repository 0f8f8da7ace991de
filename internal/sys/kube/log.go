package kube

import (
	"fmt"
	"sync"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	"github.com/sirupsen/logrus"
	"k8s.io/klog/v2"
)

// LogToLogrus sends client-go's logs through logrus, and returns the adapter.
func LogToLogrus() logr.Logger { return install() }

// klog's logger cannot safely be set again once a client has used it.
var install = sync.OnceValue(func() logr.Logger {
	logger := logr.New(sink{funcr.New(nil, funcr.Options{}).GetSink(), logrus.NewEntry(logrus.StandardLogger())})
	klog.SetLogger(logger)
	return logger
})

type sink struct {
	logr.LogSink
	entry *logrus.Entry
}

func (s sink) Info(_ int, message string, pairs ...any) { s.with(pairs).Debug(message) }

func (s sink) Error(err error, message string, pairs ...any) {
	s.with(pairs).WithError(err).Error(message)
}

func (s sink) WithValues(pairs ...any) logr.LogSink { return sink{s.LogSink, s.with(pairs)} }

func (s sink) WithName(string) logr.LogSink { return s }

func (s sink) with(pairs []any) *logrus.Entry {
	fields := logrus.Fields{}
	for ; len(pairs) > 1; pairs = pairs[2:] {
		fields[fmt.Sprint(pairs[0])] = fmt.Sprint(pairs[1])
	}
	return s.entry.WithFields(fields)
}
