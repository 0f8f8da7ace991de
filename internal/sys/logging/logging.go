// Package logging sets logrus up in the same way for every program.
package logging

import "github.com/sirupsen/logrus"

// UseJSON writes one JSON object per line, with milliseconds.
func UseJSON() {
	logrus.SetFormatter(&logrus.JSONFormatter{
		TimestampFormat:   "2006-01-02T15:04:05.000Z07:00",
		DisableHTMLEscape: true,
	})
	logrus.AddHook(stamp(own.Load))
}

// Level is logrus's level as a command-line flag.
type Level struct{}

// LevelUsage describes a Level flag.
const LevelUsage = "least severe level to log: debug, info, warning or error"

func (Level) String() string { return logrus.GetLevel().String() }

// Type names the flag's value in help.
func (Level) Type() string { return "level" }

// Set changes the level.
func (Level) Set(name string) error {
	level, err := logrus.ParseLevel(name)
	if err == nil {
		logrus.SetLevel(level)
	}
	return err
}
