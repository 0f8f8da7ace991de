package etcdstore

import (
	"github.com/sirupsen/logrus"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger adapts log for etcd's client and server. Their errors are logged as
// errors, their warnings at the given level, and the rest not at all.
func Logger(log *logrus.Entry, warnings logrus.Level) *zap.Logger {
	return zap.New(
		logCore{LevelEnabler: zapcore.WarnLevel, log: log.WithField("component", "etcd"), warnings: warnings},
	)
}

type logCore struct {
	zapcore.LevelEnabler
	log      *logrus.Entry
	warnings logrus.Level
}

func (c logCore) With(fields []zapcore.Field) zapcore.Core {
	c.log = c.entry(fields)
	return c
}

func (c logCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !c.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, c)
}

func (c logCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := logrus.ErrorLevel
	if entry.Level == zapcore.WarnLevel {
		level = c.warnings
	}
	c.entry(fields).Log(level, entry.Message)
	return nil
}

func (logCore) Sync() error { return nil }

func (c logCore) entry(fields []zapcore.Field) *logrus.Entry {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	return c.log.WithFields(encoder.Fields)
}
